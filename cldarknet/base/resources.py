"""Where the kernels, cfgs, built-in model and sample photo lie."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
# The wheel holds these folders inside the package; a checkout holds them beside it.
_ROOT = _PACKAGE if (_PACKAGE / "cl").is_dir() else _PACKAGE.parent

KERNELS = _ROOT / "cl"
CFGS = _ROOT / "cfg"
WEIGHTS = _ROOT / "weights"
SAMPLE_PHOTO = _ROOT / "samples" / "astronaut.jpg"
