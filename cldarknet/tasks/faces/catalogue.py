"""OpenCV's cascades by name: from the system if it has them, and otherwise downloaded."""

import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from cldarknet.base.downloads import fetch
from cldarknet.base.errors import CldarknetError, StrPath, did_you_mean
from cldarknet.base.resources import read_table

DEFAULT = "frontalface_default"

_DATA = "https://raw.githubusercontent.com/opencv/opencv/4.6.0/data"
_PREFIXES = (sys.prefix, "/usr", "/usr/local", "/opt/homebrew")


@dataclass(frozen=True)
class Published:
    stem: str
    label: str
    sha256: str

    @property
    def name(self) -> str:
        return self.stem.removeprefix("haarcascade_").replace("lbpcascade_", "lbp_")

    def find(self) -> Path:
        file, kind = f"{self.stem}.xml", self.stem.partition("_")[0] + "s"
        spellings = file, file.replace("licence", "license")  # OpenCV has used both
        installed = (folder / name for folder in system_folders(kind) for name in spellings)
        found = next(filter(os.path.isfile, installed), None)
        return found or fetch(file, self.sha256, [f"{_DATA}/{kind}"], "--cascade")


def system_folders(kind: str) -> Iterator[Path]:
    """Of OpenCV 4's Python package, which is not imported for this, and of the system's."""
    spec = find_spec("cv2")
    yield from (Path(folder, "data") for folder in (spec and spec.submodule_search_locations) or ())
    yield from (Path(prefix, "share", "opencv4", kind) for prefix in _PREFIXES)


def is_system_folder(folder: Path) -> bool:
    known = (one for kind in ("haarcascades", "lbpcascades") for one in system_folders(kind))
    return os.path.realpath(folder) in map(os.path.realpath, known)


def find_cascade(wanted: StrPath | None) -> tuple[Path, str]:
    """Return the file that a path or a name stands for, and the label of what it finds."""
    if not isinstance(wanted, str | os.PathLike | None):
        raise CldarknetError(f"a cascade is a file or a name, not {type(wanted).__name__}.")
    if wanted is None:
        return PUBLISHED[DEFAULT].find(), PUBLISHED[DEFAULT].label
    path = Path(os.path.expanduser(wanted))  # noqa: PTH111 (pathlib's raises for unknown users)
    has_folder = bool(os.path.dirname(wanted))  # noqa: PTH120 (Path drops ./)
    key = path.name.strip().lower().replace("license", "licence")
    known = _BY_ANY_NAME.get(key)
    if known and not (has_folder or os.path.isfile(path)):  # noqa: PTH113
        return known.find(), known.label
    if has_folder or path.suffix or os.path.exists(wanted):  # noqa: PTH110
        return path, known.label if known else path.stem
    raise CldarknetError(
        f"no cascade is called '{wanted}'.{did_you_mean(key, PUBLISHED)} Give an XML file, or one "
        f"of: {', '.join(PUBLISHED)}."
    )


_TABLE = read_table(Path(__file__).with_name("published.toml"))
PUBLISHED = {one.name: one for one in (Published(stem, **row) for stem, row in _TABLE.items())}
_BY_ANY_NAME = {"face": PUBLISHED[DEFAULT]} | {
    name: one for one in PUBLISHED.values() for name in (one.name, one.stem, f"{one.stem}.xml")
}
