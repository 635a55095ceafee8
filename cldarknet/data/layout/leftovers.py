"""The labelled pictures and the label files of a folder that none of its splits uses."""

from collections.abc import Iterable
from pathlib import Path

from cldarknet.data.labels.finder import Finder, read_own
from cldarknet.data.layout.folders import Contents, left_out
from cldarknet.data.layout.listing import Part
from cldarknet.formats.annotations.yolo import read_yolo
from cldarknet.formats.data import DataFile
from cldarknet.formats.labels import Problem


def leftovers(
    below: Contents, parts: Iterable[Part], data: DataFile, finder: Finder
) -> list[Problem]:
    pictures = [picture for part in parts for picture in part.pictures]
    finder.find(pictures)
    used = set(map(finder.identity, pictures))
    rest = [path for path in below.pictures if finder.identity(path) not in used]
    if rest:  # which may be what the others are links to
        targets = set(map(Path.resolve, pictures))
        rest = [path for path in rest if path.resolve() not in targets]
    texts = []
    if lost := [path for path, found in zip(rest, finder.find(rest), strict=True) if found]:
        place = data.train[0] if data.train else "the list train.txt"
        place = f"`train` in {data.path}" if data.train and data.path.exists() else place
        texts.append(f"{left_out(lost, 'labelled pictures')} To use them, add them to {place}.")
    everything = *below.pictures, *pictures
    stems = {name.casefold() for path in everything for name in (path.stem, path.name)}
    others = (path for path in below.others if path.stem.casefold() not in stems)
    others = (path for path in others if not finder.has_tried(path))
    if orphans := list(filter(_labels_a_picture, others)):
        what = left_out(orphans, "label files without a picture of a known kind")
        texts.append(f"{what} The first is {orphans[0].name}.")
    return [Problem(text, is_error=False) for text in texts]


def _labels_a_picture(path: Path) -> bool:
    labels = read_yolo(path, None) if path.suffix.lower() == ".txt" else read_own(path)
    return bool(labels and len(labels.objects))
