"""Models by name: the built-in one, and published ones whose weights are downloaded once."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cldarknet.base.downloads import checksum, fetch, model_folder
from cldarknet.base.errors import CldarknetError, StrPath, did_you_mean, file_errors
from cldarknet.base.resources import CFGS, WEIGHTS, read_table

COCO_NAMES = CFGS / "coco.names"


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


BUILT_IN = CatalogueEntry("resnet18-voc")
_TABLE = read_table(Path(__file__).with_name("published.toml"))
PUBLISHED = {name: Published(name, **row) for name, row in _TABLE.items()}
MODELS: dict[str, CatalogueEntry] = {BUILT_IN.name: BUILT_IN, **PUBLISHED}


def model_with_weights(path: StrPath) -> CatalogueEntry | None:
    """The model whose own weights this file holds, whatever it is called."""
    digest = checksum(path)
    if digest == checksum(BUILT_IN.weights):
        return BUILT_IN
    return next((model for model in PUBLISHED.values() if model.sha256 == digest), None)


def find_model(name: object) -> CatalogueEntry:
    key = str(name).strip().lower()
    if key in MODELS:
        return MODELS[key]
    if Path(key).suffix in (".cfg", ".weights"):
        raise CldarknetError(f"'{name}' is a file, not a model's name. Give a cfg and its weights.")
    hint = did_you_mean(key, MODELS)
    raise CldarknetError(f"no model is called '{name}'.{hint} There are: {', '.join(MODELS)}.")
