"""Models by name: the built-in one, and published ones whose weights are downloaded once."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cldarknet.base.arguments import Size, check_size
from cldarknet.base.downloads import checksum, fetch, model_folder
from cldarknet.base.errors import CldarknetError, StrPath, did_you_mean, file_errors
from cldarknet.base.resources import CFGS, WEIGHTS, read_table
from cldarknet.formats.kinds import export_command, needs_darknet, refuse_other_formats
from cldarknet.graph.model import Task

COCO_NAMES, COCO_CLASSES = CFGS / "coco.names", 80

_ULTRALYTICS = re.compile(r"yolo-?v?(5|8|9|10|11|12|26)(?:-?([nsmlxtbce]6?u?)(-[a-z]+)?)?")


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
    folders: Sequence[str]

    @property
    def names(self) -> Path:
        return COCO_NAMES

    @property
    def weights(self) -> Path:
        return model_folder() / f"{self.name}.weights"

    def fetch(self) -> Path:
        return fetch(self.weights.name, self.sha256, self.folders, "--weights")


@dataclass(frozen=True)
class PublishedOnnx(Published):
    """A detector in one file. The rest describes it before it is downloaded."""

    file: str
    file_size: int
    side: int
    gflop: float

    @property
    def cfg(self) -> Path:
        raise needs_darknet(self.name)

    @property
    def weights(self) -> Path:
        return model_folder() / self.file

    def fetch(self) -> Path:
        return fetch(self.file, self.sha256, self.folders, "--model")

    def check(self, task: Task | None, size: Size, weights: StrPath | None) -> None:
        """Refuse now what the reader would refuse after the download."""
        if weights is not None:
            raise CldarknetError(f"{self.name} holds its own weights, and takes no others.")
        if task == "classify":
            raise CldarknetError(f"{self.name} is a detector, not a classifier.")
        if size is not None and check_size("size", size) != (self.side, self.side):
            raise CldarknetError(f"{self.name} takes only {self.side}x{self.side}.")


BUILT_IN = CatalogueEntry("resnet18-voc")
_TABLE = read_table(Path(__file__).with_name("published.toml"))
PUBLISHED = {name: Published(name, **row) for name, row in _TABLE["darknet"].items()}
PUBLISHED_ONNX = {name: PublishedOnnx(name, **row) for name, row in _TABLE["onnx"].items()}
MODELS: dict[str, CatalogueEntry] = {BUILT_IN.name: BUILT_IN, **PUBLISHED, **PUBLISHED_ONNX}


def model_with_weights(path: StrPath) -> CatalogueEntry | None:
    """The model whose own weights this file holds, whatever it is called."""
    digest = checksum(path)
    if digest == checksum(BUILT_IN.weights):
        return BUILT_IN
    return next((model for model in PUBLISHED.values() if model.sha256 == digest), None)


def published_names(path: StrPath) -> Path | None:
    """The class names of a published ONNX file, whatever it is called. It holds none itself."""
    with file_errors("read", path):
        size = Path(path).stat().st_size
    alike = (model for model in PUBLISHED_ONNX.values() if model.file_size == size)
    return next((model.names for model in alike if model.sha256 == checksum(path)), None)


def find_model(name: object) -> CatalogueEntry:
    key = str(name).strip().lower()
    if key in MODELS:
        return MODELS[key]
    refuse_other_formats(name)
    if theirs := _ULTRALYTICS.fullmatch(key):
        version, scale, task = theirs.groups("")
        family = f"yolov{version}" if int(version) < 11 else f"yolo{version}"
        command = export_command(f"{family}{scale or ('t' if version == '9' else 'n')}{task}.pt")
        raise CldarknetError(
            f"no model is called '{name}'. cldarknet does not download Ultralytics' models. Export "
            f"it with their command, and give the .onnx file:\n  {command}"
        )
    if Path(key).suffix in (".cfg", ".weights"):
        raise CldarknetError(f"'{name}' is a file, not a model's name. Give a cfg and its weights.")
    hint = did_you_mean(key, MODELS)
    raise CldarknetError(f"no model is called '{name}'.{hint} There are: {', '.join(MODELS)}.")
