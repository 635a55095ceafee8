"""Which pictures are copies or versions of one another."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import combinations
from pathlib import Path

import numpy as np
from PIL import Image

from cldarknet.base.errors import CldarknetError
from cldarknet.formats.labels import Boxes
from cldarknet.media.images.reader import read_image
from cldarknet.results.overlap import Array

_Keyed = tuple[int, Hashable]

_ROBOFLOW = re.compile(r"(.+?)\.rf\.[0-9a-f]{32}")
_MOST_COMPARED = 10  # more pictures than this with the same boxes were labelled by a rule
_SIDE, _LEAST_EDGES, _AGREEMENT = 64, 0.2, 0.9


def originals(pictures: Sequence[Path], boxes: Sequence[Boxes]) -> list[int]:
    """For each picture, the index of the first one that shows the same."""
    firsts = list(range(len(pictures)))

    def first(index: int) -> int:
        while firsts[index] != index:
            index = firsts[index]
        return index

    def join(group: Iterable[int]) -> None:
        members = set(map(first, group))
        lowest = min(members)
        for member in members:
            firsts[member] = lowest

    for group in (*_same_bytes(pictures), *_versions(pictures)):
        join(group)
    # One that was saved again, resized or darkened has other bytes, but the same boxes.
    places = (np.sort(own[:, 1:], axis=0).round(4).tobytes() or None for own in boxes)
    for group in _sharing(enumerate(places)):
        if 1 < len(distinct := set(map(first, group))) <= _MOST_COMPARED:
            edges = {index: _edges(pictures[index]) for index in distinct}
            for one, other in combinations(distinct, 2):
                if _are_alike(edges[one], edges[other]):
                    join((one, other))
    return list(map(first, range(len(pictures))))


def _sharing(keys: Iterable[_Keyed]) -> list[list[int]]:
    """The groups of indices that have one key, unless that is None."""
    groups = defaultdict(list)
    for index, key in keys:
        groups[key].append(index)
    return [group for key, group in groups.items() if key is not None and len(group) > 1]


def _same_bytes(pictures: Sequence[Path]) -> Iterator[list[int]]:
    def keyed(indices: Iterable[int], key: Callable[[Path], Hashable]) -> Iterator[_Keyed]:
        for index in indices:
            with suppress(OSError):
                yield index, key(pictures[index])

    for group in _sharing(keyed(range(len(pictures)), lambda path: path.stat().st_size or None)):
        yield from _sharing(keyed(group, lambda path: hashlib.sha256(path.read_bytes()).digest()))


def _versions(pictures: Sequence[Path]) -> list[list[int]]:
    """Roboflow calls each version of a.jpg a_jpg.rf.HASH.jpg."""
    sources = [match[1] if (match := _ROBOFLOW.match(path.name)) else None for path in pictures]
    known, plain = set(sources), (path.name.replace(".", "_") for path in pictures)
    pairs = zip(sources, plain, strict=True)
    return _sharing(enumerate(one or (name if name in known else None) for one, name in pairs))


def _edges(picture: Path) -> Array:
    """By how much a small grey copy brightens from each pixel to the next."""
    with suppress(CldarknetError):
        grey = Image.fromarray(read_image(picture)).convert("F")
        return np.diff(np.asarray(grey.resize((_SIDE, _SIDE), Image.Resampling.LANCZOS)))
    return np.zeros((_SIDE, _SIDE - 1))


def _are_alike(one: Array, other: Array) -> bool:
    is_edge = np.maximum(np.abs(one), np.abs(other)) > 2
    return bool(is_edge.mean() > _LEAST_EDGES and (one * other > 0)[is_edge].mean() > _AGREEMENT)
