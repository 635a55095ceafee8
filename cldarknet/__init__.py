"""Darknet/YOLO object detection on any OpenCL device."""

from importlib import import_module
from typing import TYPE_CHECKING

from cldarknet.base.errors import CldarknetError as CldarknetError

if TYPE_CHECKING:
    from cldarknet.analytics.tracker import Tracker as Tracker
    from cldarknet.compat.opencv.cascade import CascadeClassifier as CascadeClassifier
    from cldarknet.evaluation.evaluator import evaluate as evaluate
    from cldarknet.evaluation.result import Evaluation as Evaluation
    from cldarknet.network.gemm import gemm as gemm
    from cldarknet.network.network import Network as Network
    from cldarknet.results.classifications import Classifications as Classifications
    from cldarknet.results.detections import Detections as Detections, Frame as Frame
    from cldarknet.runtime.selection import devices as devices
    from cldarknet.tasks.classifier import Classifier as Classifier
    from cldarknet.tasks.detector import Detector as Detector
    from cldarknet.tasks.faces.detector import FaceDetector as FaceDetector
    from cldarknet.train.trainer import Progress as Progress, Trainer as Trainer

__version__ = "0.1.0"

# Loaded on first use, so that `import cldarknet` is quick and touches no driver.
_MODULES = {
    "CascadeClassifier": "compat.opencv.cascade",
    "Classifications": "results.classifications",
    "Classifier": "tasks.classifier",
    "Detections": "results.detections",
    "Detector": "tasks.detector",
    "Evaluation": "evaluation.result",
    "FaceDetector": "tasks.faces.detector",
    "Frame": "results.detections",
    "Network": "network.network",
    "Progress": "train.trainer",
    "Tracker": "analytics.tracker",
    "Trainer": "train.trainer",
    "devices": "runtime.selection",
    "evaluate": "evaluation.evaluator",
    "gemm": "network.gemm",
}
if not TYPE_CHECKING:  # type checkers go by each import's `as`
    __all__ = ["CldarknetError", *_MODULES]


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return ["CldarknetError", *_MODULES, "__version__"]
