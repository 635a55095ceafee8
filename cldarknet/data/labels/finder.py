"""Which files label each picture: YOLO text, or else a file of its own, or else a COCO file."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path

from cldarknet.base.errors import CldarknetError
from cldarknet.data.labels.coco_pictures import locate_pictures
from cldarknet.data.labels.nearby import Nearby, whole_path
from cldarknet.data.layout.parts import part_in
from cldarknet.formats.annotations.coco import CocoFile, read_coco
from cldarknet.formats.annotations.labelme import read_labelme
from cldarknet.formats.annotations.objects import NO_OBJECTS, Objects
from cldarknet.formats.annotations.shapes import Labels
from cldarknet.formats.annotations.voc import read_labelmap, read_voc
from cldarknet.formats.annotations.yolo import read_yolo
from cldarknet.formats.labels import Problem, label_files

# Text files are read later, once it is known what their lines hold.
Found = Sequence[Path] | Sequence[Labels]

_READERS = {".xml": read_voc, ".json": read_labelme}
_OTHER_TASKS = "captions_", "panoptic_", "stuff_", "image_info_"
_LIKE_LABELS = re.compile(rb'<annotation[\s>]|"(annotations|images|categories|shapes|imagePath)"')


class Finder:
    """`root` is the set's folder, and `task` chooses between COCO's boxes and its keypoints."""

    def __init__(self, root: Path | None = None, task: str | None = None) -> None:
        self.problems: list[Problem] = []  # of COCO files as a whole
        self.coco_pictures: dict[Path, list[Path]] = {}  # of each file
        self.has_broken_file = False  # which may be why pictures have no labels
        self.given_files: list[Path] = []  # the COCO files that the user has named
        self.categories: dict[Path, dict[str, int]] = {}
        self.listed_names: dict[str, None] = {}  # in CVAT's labelmap.txt
        self.found: dict[Path, Found] = {}
        self._root, self._task, self._nearby = root, task, Nearby(root)
        self._real = cache(os.path.realpath)
        self._given: dict[str, list[Labels]] = defaultdict(list)  # by the picture's real place
        self._listed: dict[str, list[Labels]] = defaultdict(list)
        self._seen: set[str] = set()
        self._own_files = cache(read_own)

    @property
    def named(self) -> list[Labels]:
        """The labels so far whose classes are names, not numbers."""
        return [own[0] for own in self.found.values() if own and isinstance(own[0], Labels)]

    def add_coco(self, path: Path) -> list[Path]:
        """A file that the user has named counts before any other labels. Return its pictures."""
        if path not in self.given_files:
            if (file := read_coco(path)) is None:
                raise CldarknetError(
                    f"{path} is not a COCO file, with `images`, `annotations` and `categories`. "
                    "If it holds one picture's labels, give the set's folder."
                )
            self._take(file, self._given)
            self.given_files.append(path)
        return self.coco_pictures[path]

    def find(self, pictures: Sequence[Path]) -> list[Found]:
        """A picture may have several files, which must then agree."""
        without_text = defaultdict(list)
        for picture in pictures:
            if picture not in self.found:
                given = self._given.get(self.identity(picture)) if self._given else None
                self.found[picture] = given or label_files(picture)
                if not self.found[picture]:
                    without_text[picture.parent].append(picture)
        for folder, own in without_text.items():
            self._look_near(folder, own)
        return [self.found[picture] for picture in pictures]

    def rivals(self, pictures: Sequence[Path]) -> tuple[list[list[Labels]], list[Problem]]:
        """Each picture's labels in the formats that gave way, and a warning if some are broken."""
        by_folder = defaultdict(list)
        for picture, own in zip(pictures, self.find(pictures), strict=True):
            if own and (isinstance(own[0], Path) or own[0].image_id is None):
                by_folder[picture.parent].append(picture)
        spare, found, faults = self._spare, {}, []
        for folder, some in by_folder.items():
            places = self._nearby.places(folder)
            texts = [picture for picture in some if isinstance(self.found[picture][0], Path)]
            own_files, exported = spare._own_labels(folder, texts), self.exported_texts(folder)
            spare._try_coco_in(places)
            for picture in some:
                every = [
                    *own_files.get(picture, ()),
                    *spare._listed.get(self.identity(picture), ()),
                ]
                every += [read_yolo(f, None) for f in exported.get(picture.stem, ())]
                faults += [p for labels in every for p in labels.problems if p.is_error]
                found[picture] = [one for one in every if not any(p.is_error for p in one.problems)]
        faults += [problem for problem in spare.problems if problem.is_error]
        advice = "That file is not used, and is not compared with the labels that are."
        problems = [replace(p, text=f"{p.text} {advice}", is_error=False) for p in faults[:1]]
        return [found.get(picture, []) for picture in pictures], problems

    @property
    def files(self) -> list[Path]:
        """Those that it has read or found so far: pictures, and their labels."""
        texts = (one for own in self.found.values() for one in own if isinstance(one, Path))
        every = (one for own in self.found.values() for one in own if isinstance(one, Labels))
        named = filter(None, {labels.objects.file for labels in every})
        return [*self.found, *texts, *named, *self.coco_pictures, *self._spare.coco_pictures]

    @cached_property
    def _spare(self) -> "Finder":
        """It reads the rivals, whose classes and problems are not the set's."""
        spare = Finder(self._root, self._task)
        spare._nearby = self._nearby
        return spare

    def exported_texts(self, folder: Path) -> dict[str, list[Path]]:
        """CVAT's YOLO export, if it was made without pictures and unpacked among these."""
        by_stem: dict[str, list[Path]] = defaultdict(list)
        for place in map(self._nearby.folder, folder.glob("obj_*_data")):
            for stem in place.files.keys() - place.picture_stems:
                for file in place.files[stem]:
                    by_stem[file.stem] += [file] if file.suffix == ".txt" else []
        return by_stem

    def has_tried(self, path: Path) -> bool:
        """As a COCO file."""
        return os.path.realpath(path) in self._seen

    def identity(self, picture: Path) -> str:
        """The same text, however the path to its folder is spelt."""
        folder, name = os.path.split(picture)
        return os.path.join(self._real(folder), name)  # noqa: PTH118 (text is faster)

    def _look_near(self, folder: Path, pictures: Sequence[Path]) -> None:
        places = self._nearby.places(folder)
        self.found.update(self._own_labels(folder, pictures))
        for place in places:
            for file in self._nearby.folder(place).files.get("labelmap", ()):
                self.listed_names |= dict.fromkeys(read_labelmap(file))
        if rest := [picture for picture in pictures if not self.found[picture]]:
            self._try_coco_in(places)
            for picture in rest:
                self.found[picture] = self._listed.get(self.identity(picture), ())

    def _own_labels(self, folder: Path, pictures: Sequence[Path]) -> dict[Path, list[Labels]]:
        places = _for_own_files(self._nearby.places(folder), folder)
        own_places, found = list(map(self._nearby.folder, places)), {}
        beside = own_places[0] if own_places else None
        for picture in pictures:
            stem = picture.stem.casefold()
            theirs = (one for one in own_places if one is beside or stem not in one.picture_stems)
            files = (file for place in theirs for file in place.files_of(picture))
            found[picture] = list(filter(None, map(self._own_files, files)))
        return found

    def _try_coco_in(self, places: Sequence[Path]) -> None:
        for place in places:
            for file in self._coco_files(self._nearby.folder(place).set_files()):
                self._try_coco(file)

    def _coco_files(self, files: Sequence[Path]) -> list[Path]:
        """COCO has a file for each task, all about the same pictures."""
        wanted, other = "instances_", "person_keypoints_"
        if self._task == "pose":
            wanted, other = other, wanted
        twins = {f.name.replace(wanted, other, 1) for f in files if f.name.startswith(wanted)}
        files = [f for f in files if f.suffix.lower() == ".json" and f.name not in twins]
        return [file for file in files if not file.name.startswith(_OTHER_TASKS)]

    def _try_coco(self, path: Path) -> None:
        if self.has_tried(path):
            return
        self._seen.add(os.path.realpath(path))
        try:
            if file := read_coco(path):
                self._take(file, self._listed)
        except CldarknetError as error:
            if _looks_like_labels(path):
                self.problems.append(Problem(str(error)))
                self.has_broken_file = True

    def _take(self, file: CocoFile, into: dict[str, list[Labels]]) -> None:
        self._seen.add(os.path.realpath(file.path))
        located = locate_pictures(file.path, [name for name, _ in file.pictures], self._root)
        pictures, missing = [], []
        for (name, labels), candidates in zip(file.pictures, located, strict=True):
            if len(candidates) == 1:
                pictures += candidates
                into[self.identity(candidates[0])].append(labels)
            elif candidates:
                either = f"{name} may be {candidates[0]} or {candidates[1]}"
                self.problems.append(Problem(f"{file.path}: {either}. Give it with its folder."))
            else:
                missing.append(name)
        if missing:
            some = f"{len(missing):,} of the {len(located):,} pictures of {file.path}"
            advice = "Pictures lie beside the file, or in an `images` folder near it."
            text = f"{some} are not there. The first is {missing[0]}. {advice}"
            self.problems.append(Problem(text, is_error=into is self._given))
        self.coco_pictures[file.path] = list(dict.fromkeys(pictures))
        if pictures:
            self.categories[file.path] = file.categories
            self.problems += file.problems


def _for_own_files(places: Sequence[Path], folder: Path) -> list[Path]:
    """Not a folder above, nor one for another split, nor one that has this folder's twin inside."""
    whole = whole_path(folder)
    kept: list[Path] = []
    for place in places:
        own = whole_path(place)
        shared = len(Path(os.path.commonpath([own, whole])).parts)
        ours, theirs = ({part_in(name) for name in p.parts[shared:]} - {""} for p in (whole, own))
        is_above = own in whole.parents or any(
            own in whole_path(other).parents for other in kept if whole_path(other) != whole
        )
        if not is_above and not (ours and theirs and ours.isdisjoint(theirs)):
            kept.append(place)
    return kept


def read_own(file: Path) -> Labels | None:
    """None if it is some other kind of file."""
    try:
        read = _READERS.get(file.suffix.lower())
        return read(file) if read else None
    except CldarknetError as error:
        broken = Labels(
            objects=Objects(rows=NO_OBJECTS.rows, file=file), problems=[Problem(str(error))]
        )
        return broken if _looks_like_labels(file) else None


def _looks_like_labels(file: Path) -> bool:
    """By its start. One that is empty or cannot be opened may have held some."""
    with suppress(OSError), file.open("rb") as opened:
        start = opened.read(2**20)
        return not start or bool(_LIKE_LABELS.search(start.replace(b"\0", b"")))
    return True
