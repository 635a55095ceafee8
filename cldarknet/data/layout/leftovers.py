"""The labelled pictures and the label files of a folder that none of its splits uses."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from cldarknet.data.labels.finder import Finder, read_own
from cldarknet.data.layout.folders import Contents, left_out
from cldarknet.data.layout.listing import Part
from cldarknet.formats.annotations.cvat_index import has_index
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
    lost = [path for path, found in zip(rest, finder.find(rest), strict=True) if found]
    exported = {folder: finder.exported_texts(folder) for folder in {p.parent for p in lost}}
    corrected = {path: own[0] for path in lost if (own := exported[path.parent].get(path.stem))}
    for picture, labels in list(corrected.items())[:1]:
        advice = f"Move the pictures into {labels.parent}, without the .txt files beside them."
        texts.append(f"{labels} was exported without its picture, {picture}. {advice}")
    lost = [path for path in lost if path not in corrected]
    twins = _exported_drafts([*pictures, *lost])
    if drafts := [path for path in lost if path in twins]:
        what = left_out(drafts, "a model's drafts")
        texts.append(f"{what} They have been exported again, as {twins[drafts[0]]} has.")
    if lost := [path for path in lost if path not in twins]:
        place = data.train[0] if data.train else "the list train.txt"
        place = f"`train` in {data.path}" if data.train and not data.is_implied else place
        texts.append(f"{left_out(lost, 'labelled pictures')} To use them, add them to {place}.")
    everything = *below.pictures, *pictures
    stems = {name.casefold() for path in everything for name in (path.stem, path.name)}
    others = (path for path in below.others if path.stem.casefold() not in stems)
    others = (path for path in others if not finder.has_tried(path))
    if orphans := list(filter(_labels_a_picture, others)):
        what = left_out(orphans, "label files without a picture of a known kind")
        texts.append(f"{what} The first is {orphans[0].name}.")
    problems = [Problem(text, is_error=False) for text in texts]
    if draft := next((path for path in pictures if path in twins), None):
        advice = "Move the draft's pictures and .txt files out, or unpack the export elsewhere."
        both = f"{draft} is a model's draft, and {twins[draft]} is its export"
        problems.append(Problem(f"{both}, so the set has it twice. {advice}"))
    return problems


def _exported_drafts(pictures: Iterable[Path]) -> dict[Path, Path]:
    """The pictures of `--save-labels` that have a namesake in an export below their folder."""
    by_folder = defaultdict(list)
    for picture in pictures:
        by_folder[picture.parent].append(picture)
    drafts = set(filter(has_index, by_folder))
    twins: dict[Path, Path] = {}
    for folder in by_folder.keys() - drafts if drafts else ():
        exported = {picture.name: picture for picture in by_folder[folder]}
        for above in drafts.intersection(folder.parents):
            twins |= {one: exported[one.name] for one in by_folder[above] if one.name in exported}
    return twins


def _labels_a_picture(path: Path) -> bool:
    labels = read_yolo(path, None) if path.suffix.lower() == ".txt" else read_own(path)
    return bool(labels and len(labels.objects))
