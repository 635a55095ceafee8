"""Models by name: the built-in one, and published ones whose weights are downloaded once."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from cldarknet.base.downloads import fetch, model_folder
from cldarknet.base.errors import CldarknetError, StrPath, did_you_mean, file_errors
from cldarknet.base.resources import CFGS, WEIGHTS

COCO_NAMES = CFGS / "coco.names"

_ALEXEYAB = "https://github.com/AlexeyAB/darknet/releases/download"
_PJREDDIE = ("https://data.pjreddie.com/files", "https://pjreddie.com/media/files")
_HANK_AI = "https://github.com/hank-ai/darknet/releases/download/v2.0"
_DARKNET_ROS = "https://github.com/leggedrobotics/darknet_ros/releases/download/1.1.4"


@dataclass(frozen=True)
class CatalogueEntry:
    """One whose files all come with cldarknet."""

    name: str

    @property
    def cfg(self) -> Path:
        return CFGS / f"{self.name}.cfg"

    @property
    def names(self) -> Path:
        return WEIGHTS / f"{self.name}.names"

    @property
    def weights(self) -> Path:
        return WEIGHTS / f"{self.name}.weights"

    @property
    def is_at_hand(self) -> bool:
        with file_errors("read", self.weights):
            return self.weights.exists()

    def fetch(self) -> Path:
        return self.weights


@dataclass(frozen=True)
class Published(CatalogueEntry):
    sha256: str
    folders: tuple[str, ...]  # addresses that hold NAME.weights, to be tried in order

    @property
    def names(self) -> Path:
        return COCO_NAMES

    @property
    def weights(self) -> Path:
        return model_folder() / f"{self.name}.weights"

    def fetch(self) -> Path:
        return fetch(self.weights.name, self.sha256, self.folders, "--weights")


BUILT_IN = CatalogueEntry("resnet18-voc")
PUBLISHED = {
    model.name: model
    for model in (
        Published(
            "yolov2-tiny",
            "16f4e870f1aed83f0089cb69bfda6b53cb7b2a4a01721be56eaf5c899dfac45f",
            (*_PJREDDIE, _DARKNET_ROS),
        ),
        Published(
            "yolov3",
            "523e4e69e1d015393a1b0a441cef1d9c7659e3eb2d7e15f793f060a21b32f297",
            (*_PJREDDIE, _DARKNET_ROS),
        ),
        Published(
            "yolov3-tiny",
            "dccea06f59b781ec1234ddf8d1e94b9519a97f4245748a7d4db75d5b7080a42c",
            (*_PJREDDIE, _HANK_AI),
        ),
        Published(
            "yolov4",
            "e8a4f6c62188738d86dc6898d82724ec0964d0eb9d2ae0f0a9d53d65d108d562",
            (f"{_ALEXEYAB}/yolov4", f"{_ALEXEYAB}/darknet_yolo_v3_optimal"),
        ),
        Published(
            "yolov4-tiny",
            "cf9fbfd0f6d4869b35762f56100f50ed05268084078805f0e7989efe5bb8ca87",
            (f"{_ALEXEYAB}/yolov4", f"{_ALEXEYAB}/darknet_yolo_v4_pre"),
        ),
        Published(
            "yolov7-tiny",
            "06be302b1564f2e2c3e1db1f5ec02477ac05d0ae82405a8c1b2b8e4111101b66",
            (f"{_ALEXEYAB}/yolov4",),
        ),
    )
}
MODELS: dict[str, CatalogueEntry] = {BUILT_IN.name: BUILT_IN, **PUBLISHED}


def model_with_weights(path: StrPath) -> CatalogueEntry | None:
    """The model whose own weights this file holds, whatever it is called."""
    digest = _sha256(path)
    if digest == _sha256(BUILT_IN.weights):
        return BUILT_IN
    return next((model for model in PUBLISHED.values() if model.sha256 == digest), None)


def _sha256(path: StrPath) -> str:
    with file_errors("read", path):
        return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def find_model(name: object) -> CatalogueEntry:
    key = str(name).strip().lower()
    if key in MODELS:
        return MODELS[key]
    if Path(key).suffix in (".cfg", ".weights"):
        raise CldarknetError(f"'{name}' is a file, not a model's name. Give a cfg and its weights.")
    hint = did_you_mean(key, MODELS)
    raise CldarknetError(f"no model is called '{name}'.{hint} There are: {', '.join(MODELS)}.")
