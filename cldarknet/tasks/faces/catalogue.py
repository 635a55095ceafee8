"""OpenCV's cascades by name: from the system if it has them, and otherwise downloaded."""

import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from cldarknet.base.downloads import fetch
from cldarknet.base.errors import CldarknetError, StrPath, did_you_mean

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


PUBLISHED = {
    cascade.name: cascade
    for cascade in (
        Published(
            "haarcascade_eye",
            "eye",
            "71cc64fc305a355dc60067880f6fbbd43dd155bd63ee3844661a1bda34b2fd8c",
        ),
        Published(
            "haarcascade_eye_tree_eyeglasses",
            "eye",
            "e32f9c67935c33e9d1331eb14fa58554ff17835c03742663bcb97a892e936a57",
        ),
        Published(
            "haarcascade_frontalcatface",
            "cat face",
            "ac2bac934ef24284ef8a2b2e9d8e57eef84ac1d6943b4d11e5c9e8584dc069c8",
        ),
        Published(
            "haarcascade_frontalcatface_extended",
            "cat face",
            "ffd0d1d28f07d0376c89db4c9845009c2855cc76c8cff763d5331dc9361da854",
        ),
        Published(
            "haarcascade_frontalface_alt",
            "face",
            "6281df13459cc218ff047d02b2ae3859b12ff14a93ffe8952f7b33fad7b9697b",
        ),
        Published(
            "haarcascade_frontalface_alt2",
            "face",
            "7b0c967d9abbdfbde025eb9c786947d151b6426040d07a8f9562ed8fd90724b4",
        ),
        Published(
            "haarcascade_frontalface_alt_tree",
            "face",
            "0e5ee47ecc13269d54dd7a55f8b53752167c52587720877732388fb078a0480a",
        ),
        Published(
            "haarcascade_frontalface_default",
            "face",
            "0f7d4527844eb514d4a4948e822da90fbb16a34a0bbbbc6adc6498747a5aafb0",
        ),
        Published(
            "haarcascade_fullbody",
            "body",
            "041745c71eef1b5c86aef224f17ce75b042d33314cc8f6757424f8bd8cd30aa1",
        ),
        Published(
            "haarcascade_lefteye_2splits",
            "left eye",
            "74c323c78c81475fc9158facbfb866bb0cca06be41f571df47d4ac8d01f9ce4c",
        ),
        Published(
            "haarcascade_licence_plate_rus_16stages",
            "number plate",
            "4d1c44bf7a1bc4e204fa25b046ed0acffd7f713cc13fe2958b6977125c60ddea",
        ),
        Published(
            "haarcascade_lowerbody",
            "lower body",
            "1e696e1c7c66c439ae229cfff8871f42037c357e9e1e090a2b59ebc1f8ff5cbb",
        ),
        Published(
            "haarcascade_profileface",
            "face",
            "b39a4a3be45539db146a7fc1d3e761a292c196eb88421185e6a615b3055e612d",
        ),
        Published(
            "haarcascade_righteye_2splits",
            "right eye",
            "4cf0d72bea7307e9af7eb99d4acbe15d7101a67c22fcdcfbeefd692ad37cf776",
        ),
        Published(
            "haarcascade_russian_plate_number",
            "number plate",
            "814cb5954682af570e58361f9e5f8b5b513a4112776bb9ecacef9f0e4ca6c2d7",
        ),
        Published(
            "haarcascade_smile",
            "smile",
            "4ca1f304eabd0b5ae30180c81acb53e166a5867e5be17b316bd3f32cfdf87d8a",
        ),
        Published(
            "haarcascade_upperbody",
            "upper body",
            "7328ab4fdb1592f53d98d7ea5b1b9d90e01af5d95f212af378c7eb579048bb5f",
        ),
        Published(
            "lbpcascade_frontalcatface",
            "cat face",
            "392c289fece5ceef6a2050431e5fee399d38c6d2dd3d2f5030760b1047f242b1",
        ),
        Published(
            "lbpcascade_frontalface",
            "face",
            "6f5f20091b0d20311c929bcd8c927074e50bd0ac6424321016c679f43cf5ebcf",
        ),
        Published(
            "lbpcascade_frontalface_improved",
            "face",
            "7c31331d494f20e216b397ad99d824d92ab91ebb15db3bcda6a2f8e684d238d3",
        ),
        Published(
            "lbpcascade_profileface",
            "face",
            "076359afc4ede57e4507f6a6bb5e5c0cbaabaaa41ef514b5f98d01c1bd1d2fff",
        ),
        Published(
            "lbpcascade_silverware",
            "silverware",
            "ed9b294b8d7cce1c7114e99c15e1496908ab7e8f5f1f4141f393a70e31998fd9",
        ),
    )
}
_BY_ANY_NAME = {"face": PUBLISHED[DEFAULT]} | {
    name: one for one in PUBLISHED.values() for name in (one.name, one.stem, f"{one.stem}.xml")
}
