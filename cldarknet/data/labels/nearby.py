"""The folders in which a picture's labels may lie."""

import os
import re
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from cldarknet.formats.labels import IMAGE_FOLDERS
from cldarknet.media.discovery import is_picture

TABLES = ".csv", ".tsv", ".txt"

_KINDS = (*TABLES, ".xml", ".json", ".jsonl", ".ndjson")
_MOST_SET_FILES = 50  # a folder with more has one for each picture
_FOLDER = re.compile(r"(?i)^ann|annot|label|xml|json|^(gt|voc|outputs|txts?|yolo)$")


class Folder:
    """What one holds, listed once. Stems are in lower case."""

    def __init__(self, path: Path) -> None:
        self.files: dict[str, list[Path]] = defaultdict(list)  # that may hold labels, by stem
        self.picture_stems: set[str] = set()
        self.label_folders: list[Path] = []
        with suppress(OSError):
            for entry in sorted(path.iterdir()):
                if entry.name.startswith("."):
                    continue
                if is_picture(entry):
                    self.picture_stems.add(entry.stem.casefold())
                elif entry.suffix.lower() in _KINDS and os.path.isfile(entry):  # noqa: PTH113
                    self.files[entry.stem.casefold()].append(entry)
                elif is_label_folder(entry):
                    self.label_folders.append(entry)

    def files_of(self, picture: Path) -> list[Path]:
        """Those called a.xml or a.jpg.xml, for a.jpg."""
        keys = picture.stem.casefold(), picture.name.casefold()
        return [file for key in keys for file in self.files.get(key, ())]

    def set_files(self) -> list[Path]:
        """Those that may describe many pictures."""
        by_kind = defaultdict(list)
        for stem in sorted(self.files.keys() - self.picture_stems):
            for path in self.files[stem]:
                by_kind[path.suffix].append(path)
        return [p for paths in by_kind.values() if len(paths) <= _MOST_SET_FILES for p in paths]


class Nearby:
    """`root` is the set's own folder. Without it, or outside it, the set's top is guessed."""

    def __init__(self, root: Path | None = None) -> None:
        self._root = root and whole_path(root)
        self._folders: dict[Path, Folder] = {}

    def folder(self, path: Path) -> Folder:
        if path not in self._folders:
            self._folders[path] = Folder(path)
        return self._folders[path]

    def places(self, folder: Path) -> list[Path]:
        """The folder, those above it that belong to the set, and their folders of labels."""
        whole = whole_path(folder)
        places = roots = self._roots(whole)
        for root in roots:
            below = whole.relative_to(root).parts
            for named in self.folder(self._spelt(root, folder)).label_folders:
                own = whole_path(named)
                places = [*places, own.joinpath(*below[1:]), own / whole.name, own]
        spelt = dict.fromkeys(self._spelt(place, folder) for place in places)
        return list(filter(os.path.isdir, spelt))

    def _roots(self, whole: Path) -> list[Path]:
        chain = [whole, *whole.parents]
        if self._root in chain:
            return chain[: chain.index(self._root) + 1]
        inner = [depth for depth, one in enumerate(chain) if one.name.lower() in IMAGE_FOLDERS]
        # At least two above `images`, as in set/train/images.
        return chain[: max(inner[0] + 1, 2) + 1] if inner else chain[:2]

    @staticmethod
    def _spelt(place: Path, like: Path) -> Path:
        return place if like.is_absolute() else Path(os.path.relpath(place))


def is_label_folder(path: Path) -> bool:
    return bool(_FOLDER.search(path.name))


def whole_path(path: Path) -> Path:
    """Links are not followed: a link's target is not where its set is."""
    return Path(os.path.abspath(path))  # noqa: PTH100
