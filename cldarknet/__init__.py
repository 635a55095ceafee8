"""Darknet/YOLO object detection on any OpenCL device."""

from importlib import import_module
from typing import TYPE_CHECKING

from cldarknet.base.errors import CldarknetError

if TYPE_CHECKING:
    from cldarknet.compat.opencv.cascade import CascadeClassifier
    from cldarknet.network.gemm import gemm
    from cldarknet.network.network import Network
    from cldarknet.results.classifications import Classifications
    from cldarknet.results.detections import Detections, Frame
    from cldarknet.runtime.selection import devices
    from cldarknet.tasks.classifier import Classifier
    from cldarknet.tasks.detector import Detector
    from cldarknet.tasks.faces.detector import FaceDetector
    from cldarknet.train.trainer import Progress, Trainer

__version__ = "0.1.0"
__all__ = [
    "CascadeClassifier",
    "Classifications",
    "Classifier",
    "CldarknetError",
    "Detections",
    "Detector",
    "FaceDetector",
    "Frame",
    "Network",
    "Progress",
    "Trainer",
    "devices",
    "gemm",
]

# Loaded on first use, so that `import cldarknet` is quick and touches no driver.
_MODULES = {
    "CascadeClassifier": "compat.opencv.cascade",
    "Classifications": "results.classifications",
    "Classifier": "tasks.classifier",
    "Detections": "results.detections",
    "Detector": "tasks.detector",
    "FaceDetector": "tasks.faces.detector",
    "Frame": "results.detections",
    "Network": "network.network",
    "Progress": "train.trainer",
    "Trainer": "train.trainer",
    "devices": "runtime.selection",
    "gemm": "network.gemm",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
