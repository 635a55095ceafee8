"""Where the pictures of a COCO file are. Each tool names them from another folder."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

from cldarknet.data.labels.nearby import is_label_folder, whole_path
from cldarknet.data.layout.folders import contents

_SAMPLE = 200


def locate_pictures(file: Path, names: Sequence[str], root: Path | None) -> list[list[Path]]:
    """For each name, the pictures that it may mean. `root` is the set's folder, if it is known."""
    entries = [_packed(name.replace("\\", "/"), file.parent) for name in names]
    sample = entries[:: len(entries) // _SAMPLE + 1]
    counts = {
        base: sum(os.path.isfile(base / entry) for entry in sample)  # noqa: PTH113
        for base in _usual_folders(file)
    }
    base = max(counts, key=counts.__getitem__)
    found = [[path] if os.path.isfile(path := base / entry) else [] for entry in entries]  # noqa: PTH113
    if all(found):
        return found
    # Once the pictures' folder is known, a namesake elsewhere is another picture.
    pictures = contents(base if counts[base] else file.parent).pictures
    if not pictures and (root or is_label_folder(whole_path(file).parent)):
        pictures = contents(root or _above(file)).pictures
    by_name = defaultdict(list)
    for picture in pictures:
        by_name[_plain(picture.name)].append(picture)
    return [own or _best(entry, by_name, file) for own, entry in zip(found, entries, strict=True)]


def _packed(entry: str, folder: Path) -> str:
    """Label Studio names its server's own files, and packs copies of them into `images`."""
    leads_out = entry.startswith(("../", "/")) or entry[1:3] == ":/"
    if not leads_out or whole_path(folder / entry).is_relative_to(whole_path(folder)):
        return entry
    copy = f"images/{entry.rpartition('/')[2]}"
    return copy if os.path.isfile(folder / copy) else entry  # noqa: PTH113


def _usual_folders(file: Path) -> list[Path]:
    """The pictures of instances_val2017.json may be in val2017, or in images/val2017."""
    own, subset = file.parent, re.sub(r"^(instances|person_keypoints)_", "", file.stem)
    inner = f"images/{subset}", f"{subset}/images", subset, "", "images", "JPEGImages", "data"
    folders = list(
        filter(os.path.isdir, (top / one for top in (own, _above(file)) for one in inner))
    )
    return folders if (own / subset).is_dir() else [own, *folders]


def _above(file: Path) -> Path:
    return Path(os.path.normpath(file.parent / ".."))


def _best(entry: str, by_name: dict[str, list[Path]], file: Path) -> list[Path]:
    """Label Studio's paths start on its server. The more of a path's end agrees, the better."""
    for spelling in (entry, unquote(entry.rpartition("?d=")[2].partition("?")[0])):
        parts = _plain(spelling).split("/")[::-1]
        if namesakes := by_name.get(parts[0]):
            break
    else:
        return []
    words = set(re.split(r"[\W_]+", _plain(f"{whole_path(file).parent.name} {file.stem}")))

    def nearness(picture: Path) -> tuple[int, int]:
        own = _plain(picture.as_posix()).split("/")[::-1]
        pairs = enumerate(zip(own, parts, strict=False))
        shared = next((k for k, (a, b) in pairs if a != b), min(len(own), len(parts)))
        return shared, len(words.intersection(own))

    best = max(map(nearness, namesakes))
    return [picture for picture in namesakes if nearness(picture) == best]


def _plain(name: str) -> str:
    """Windows and macOS ignore letter case, and macOS splits accents from their letters."""
    return unicodedata.normalize("NFC", name).casefold()
