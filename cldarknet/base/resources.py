"""Where the kernels, cfgs, built-in model and sample photo lie, and reading our own tables."""

import sys
from pathlib import Path
from typing import Any

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_PACKAGE = Path(__file__).parents[1]
# The wheel holds these folders inside the package; a checkout holds them beside it.
_ROOT = _PACKAGE if (_PACKAGE / "cl").is_dir() else _PACKAGE.parent

KERNELS = _ROOT / "cl"
CFGS = _ROOT / "cfg"
WEIGHTS = _ROOT / "weights"
SAMPLE_PHOTO = _ROOT / "samples" / "astronaut.jpg"


def read_table(path: Path) -> dict[str, Any]:
    return tomllib.loads(path.read_text("utf-8"))
