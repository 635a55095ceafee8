"""The files below a data set's folder. No labelled picture is passed over without a word."""

import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from cldarknet.base.errors import file_errors
from cldarknet.formats.labels import Problem, label_files
from cldarknet.formats.marks import CROPS_FOLDER, DRAWN_FOLDER, read_mark
from cldarknet.media.discovery import is_picture, natural_order

_NOT_PHOTOS = "predictions", "backup", "lost+found", "SegmentationClass", "SegmentationObject"
_MOST_NAMED = 10


@dataclass(frozen=True)
class Contents:
    pictures: list[Path]
    others: list[Path]
    problems: list[Problem]


def contents(folder: Path, names: Collection[str] = ()) -> Contents:
    """Without what is hidden and earlier results, unless a class has that folder's name."""
    pictures: list[Path] = []
    others: list[Path] = []
    skipped: list[Path] = []
    with file_errors("read", folder):
        for parent, folders, files in _walk(folder):
            unwanted = [n for n in folders if (n[0] == "." or n in _NOT_PHOTOS) and n not in names]
            unwanted += [name for name in folders if _holds_only_results(parent / name)]
            folders[:] = [name for name in folders if name not in unwanted]
            skipped += [path for name in unwanted for path in _labelled_below(parent / name)]
            for path in (parent / name for name in files):
                if not path.name.startswith("."):
                    (pictures if is_picture(path) else others).append(path)
                elif _is_labelled(path):
                    skipped.append(path)
    problems = []
    if skipped:
        reason = "Hidden ones, and those in `backup` or `predictions`, are used only once renamed."
        problems.append(Problem(f"{left_out(skipped, 'labelled pictures')} {reason}", False))
    return Contents(sorted(pictures, key=natural_order), sorted(others), problems)


def left_out(paths: Iterable[Path], what: str) -> str:
    """A sentence that names their folders."""
    counts = Counter(path.parent for path in paths)
    places = [f"{count:,} in {folder}" for folder, count in counts.items()]
    if len(places) > _MOST_NAMED:
        places[_MOST_NAMED:] = [f"and those of {len(places) - _MOST_NAMED:,} more folders"]
    return f"{what} are left out: {', '.join(places)}."


def _walk(folder: Path, is_strict: bool = True) -> Iterator[tuple[Path, list[str], list[str]]]:
    def fail(error: OSError) -> None:
        if is_strict:
            raise error

    visited = set()
    for parent, folders, files in os.walk(folder, onerror=fail, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:  # a link leads back
            folders.clear()
            continue
        visited.add(real)
        folders.sort()
        yield Path(parent), folders, files


def _holds_only_results(folder: Path) -> bool:
    """`detect --save-labels` puts them there. A set's own folder may have such a name too."""
    if folder.name not in (DRAWN_FOLDER, CROPS_FOLDER):
        return False
    pictures = filter(is_picture, folder.rglob("*"))
    return all(read_mark(path) and not label_files(path) for path in pictures)


def _labelled_below(folder: Path) -> Iterator[Path]:
    """By labels of their own: a drawn result finds those of the picture that it shows."""
    for parent, _, files in _walk(folder, is_strict=False):
        for path in filter(is_picture, (parent / name for name in files)):
            if any(folder.name in label.parts for label in label_files(path)):
                yield path


def _is_labelled(path: Path) -> bool:
    """macOS leaves a `._` file beside every file that it copies, label files too."""
    return is_picture(path) and not path.name.startswith("._") and bool(label_files(path))
