"""Labels in a format or a place that is not read, whose pictures would pass for background."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from cldarknet.base.errors import CldarknetError
from cldarknet.base.limits import LARGEST_XML
from cldarknet.base.text import read_text
from cldarknet.data.labels.nearby import TABLES, Nearby
from cldarknet.formats.annotations.coco import CocoFile, read_coco
from cldarknet.formats.data import is_coco
from cldarknet.formats.json_results import read_origin
from cldarknet.formats.labels import Problem
from cldarknet.media.images.reader import SUFFIXES

_FORMATS = "YOLO text, COCO JSON or PASCAL VOC XML"
_USUAL_BACKGROUND = 0.05  # COCO has 1% without labels, beside a JSON too large to look into
# How VOC, CVAT, LabelMe, VIA, CreateML, Label Studio, Supervisely and BDD begin a box.
_BOX = re.compile(
    r'(?i)<(object|bndbox|box|polygon)\b|"(b_?box|box2d|bndbox|bounding_?box|x_?min|points'
    r'|coordinates|shape_attributes|rectanglelabels)"|"(shapes|objects|boxes|bboxes)"\s*:\s*\[\s*[{\[]'
)
_BOX_COLUMN = re.compile(r"(?i)box|x_?min|x_?cent|cent\w\w_?x|region|\b(x|x1|cx|left)\b")
_NUMBER = re.compile(r"(?<![\w.])(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?(?![\w.])")
_SUFFIX = re.compile(rf"(?i)({'|'.join(map(re.escape, sorted(SUFFIXES)))})\b")
_BEFORE_NAME = re.compile(r"""["'<>/\\,;\t\n]""")


def missing_labels(missing: Sequence[Path], total: int, source: str) -> Problem:
    """What to say of these pictures, of `total` in a set, which have no label file."""
    if problem := other_labels(missing):
        return problem
    first, some = missing[0], f"{len(missing):,} of {total:,} pictures in {source}"
    if len(missing) == total:
        places = f"{first.stem}.txt, .xml or .json beside {first}, or in a `labels` folder"
        other = _possible_labels(first)
        advice = f" If {other} holds labels, {_remedy(other)}." if other else ""
        return Problem(f"no picture of {source} has labels, such as {places}.{advice}")
    is_many = len(missing) > _USUAL_BACKGROUND * total
    if is_many and (other := _possible_labels(first, LARGEST_XML + 1)):
        advice = f"If so, {_remedy(other)}. Give each background picture an empty file."
        return Problem(f"{some} may have labels only in {other}. {advice}")
    text = f"{some} have no label file, and count as background. The first is {first}."
    return Problem(text, is_error=False)


def other_labels(unlabelled: Sequence[Path]) -> Problem | None:
    """An error if any of these pictures has boxes that are not read."""
    if not (unread := unread_labels(unlabelled)):
        return None
    image, file = next(iter(unread.items()))
    more = f", and {len(unread) - 1:,} more pictures have such labels" if len(unread) > 1 else ""
    if _as_coco(file):
        advice = "Give that file as DATA, or the folder that holds both it and its pictures."
        return Problem(f"{image} has labels in {file}, which is not used for it{more}. {advice}")
    if re.search("<(imagesize|pt)>", _text(file)):
        kind = "the XML of MIT's LabelMe, which CVAT exports as `LabelMe`"
        advice = f"That is not read. Export the set as {_FORMATS}."
        return Problem(f"{image} has labels in {file}{more}. They are in {kind}. {advice}")
    kind = "" if file.suffix.lower() == ".txt" else f" {file.suffix[1:].upper()}"
    return Problem(
        f"{image} has{kind} labels in {file}, which is not read{more}. Export them as "
        f"{_FORMATS}. An empty {image.stem}.txt beside the picture means background."
    )


def unread_labels(pictures: Sequence[Path]) -> dict[Path, Path]:
    """For those of these pictures that have boxes in some file nearby, that file."""
    by_folder: dict[Path, list[Path]] = defaultdict(list)
    for picture in pictures:
        by_folder[picture.parent].append(picture)
    nearby, boxed_in = Nearby(), cache(_boxed_in)
    found: dict[Path, Path] = {}
    for folder, own in by_folder.items():
        for place in nearby.places(folder):
            if place.resolve() not in folder.resolve().parents:
                for picture in own:
                    for file in filter(_holds_boxes, nearby.folder(place).files_of(picture)):
                        found.setdefault(picture, file)
            for file in nearby.folder(place).set_files():
                for picture in own:
                    if not boxed_in(file).isdisjoint((picture.name, picture.stem)):
                        found.setdefault(picture, file)
    return found


def _remedy(file: Path) -> str:
    export = f"export them as {_FORMATS}"
    return f"give it as DATA if it is a COCO file, or else {export}" if is_coco(file) else export


def _possible_labels(picture: Path, least_bytes: int = 0) -> Path | None:
    """Any file nearby whose kind may hold labels."""
    nearby = Nearby()
    folders = map(nearby.folder, nearby.places(picture.parent))
    files = (path for folder in folders for own in folder.files.values() for path in own)
    tables = (path for path in files if path.suffix.lower() in (".xml", ".json", ".csv"))
    return next((path for path in tables if path.stat().st_size >= least_bytes), None)


def _text(file: Path) -> str:
    with suppress(CldarknetError, OSError):
        if not read_origin(file):  # a detector's results are no labels
            return read_text(file, "replace", LARGEST_XML)
    return ""


def _holds_boxes(file: Path) -> bool:
    """A camera's notes do not, nor does the XML of a picture without objects."""
    text = _text(file)
    if file.suffix.lower() in TABLES:
        return any(len(_NUMBER.findall(line)) >= 4 for line in text.split("\n"))
    return bool(_BOX.search(text))


def _boxed_in(file: Path) -> set[str]:
    """The names or stems of the pictures to which it gives boxes."""
    text = _text(file)
    if file.suffix.lower() in TABLES:
        return set(_boxed_in_table(text))
    if text and (coco := _as_coco(file)):
        boxed = (
            name for name, own in coco.pictures if own.objects.is_ordinary.any() or own.problems
        )
        return {_BEFORE_NAME.split(name)[-1] for name in boxed}
    # Elsewhere a picture's boxes follow its name.
    names = list(_names_in(text))
    ends = [*(start for _, start in names[1:]), len(text)]
    pairs = zip(names, ends, strict=False)
    return {name for (name, start), end in pairs if _BOX.search(text, start, end)}


def _as_coco(file: Path) -> CocoFile | None:
    with suppress(CldarknetError):
        return read_coco(file) if is_coco(file) else None
    return None


def _boxed_in_table(text: str) -> Iterator[str]:
    lines = text.strip().split("\n")
    has_box_columns = bool(_BOX_COLUMN.search(lines[0])) and not _NUMBER.search(lines[0])
    if has_box_columns or _SUFFIX.search(lines[0]):  # or it has no heading
        for line in lines:
            if len(_NUMBER.findall(line)) >= 4:
                names = [name for name, _ in _names_in(line)]
                yield from names or [re.split("[,;\t]", line)[0].strip('"')]


def _names_in(text: str) -> Iterator[tuple[str, int]]:
    """Each picture's name, and where it ends."""
    for suffix in _SUFFIX.finditer(text):
        before = text[max(suffix.end() - 255, 0) : suffix.end()]
        yield _BEFORE_NAME.split(before)[-1].strip(), suffix.end()
