# ruff: noqa: N802, N803 (the names are OpenCV's)
"""In place of cv2.CascadeClassifier."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cldarknet.base.arguments import check_size
from cldarknet.base.errors import CldarknetError, StrPath, logger
from cldarknet.kernels.cascade.scanner import HIT
from cldarknet.kernels.cascade.tables import fixed_point_unit
from cldarknet.media.images.origin import as_picture
from cldarknet.media.images.reader import Pixels
from cldarknet.runtime.selection import DeviceSpec
from cldarknet.tasks.faces.catalogue import find_cascade, is_system_folder
from cldarknet.tasks.faces.detector import FaceDetector
from cldarknet.tasks.faces.grouping import Groups, group_hits
from cldarknet.tasks.faces.predictor import CascadePredictor

log = logger(__name__)

Result = NDArray[Any] | tuple[()]  # OpenCV gives an empty tuple for an empty array
Sides = Sequence[int] | None


class CascadeClassifier:
    """OpenCV 4's class of that name, on an OpenCL device. Threads may share it."""

    def __init__(self, filename: StrPath | None = None, *, device: DeviceSpec = None) -> None:
        self._device = device
        self._detector: FaceDetector | None = None
        self._why_empty = "call load() first."
        if filename is not None:
            self.load(filename)

    def load(self, filename: StrPath) -> bool:
        """A file that is not there leaves the classifier empty. A faulty one is an error."""
        self._detector, self._why_empty = None, f"{filename} did not load."
        try:
            path = _existing_file(filename)
        except CldarknetError as error:
            self._why_empty = str(error)
            log.warning(self._why_empty)
            return False
        self._detector = FaceDetector(path, device=self._device)
        return True

    def empty(self) -> bool:
        return self._detector is None

    def getOriginalWindowSize(self) -> tuple[int, int]:
        return self._loaded().size

    def detectMultiScale(
        self,
        image: Pixels | None,
        scaleFactor: float = 1.1,
        minNeighbors: int = 3,
        flags: int = 0,
        minSize: Sides = None,
        maxSize: Sides = None,
    ) -> Result:
        """From a grey or BGR picture to int32 rows of x, y, width and height."""
        return self.detectMultiScale2(image, scaleFactor, minNeighbors, flags, minSize, maxSize)[0]

    def detectMultiScale2(
        self,
        image: Pixels | None,
        scaleFactor: float = 1.1,
        minNeighbors: int = 3,
        flags: int = 0,
        minSize: Sides = None,
        maxSize: Sides = None,
    ) -> tuple[Result, Result]:
        """The boxes, and the hits that each stands for."""
        groups = _find(self._predictor(scaleFactor, minNeighbors, minSize, maxSize), image)
        order = _opencv_order(groups)
        if not order.size:
            return (), ()
        return groups.xywh[order].astype(np.int32), groups.counts[order].astype(np.int32)

    def detectMultiScale3(
        self,
        image: Pixels | None,
        scaleFactor: float = 1.1,
        minNeighbors: int = 3,
        flags: int = 0,
        minSize: Sides = None,
        maxSize: Sides = None,
        outputRejectLevels: bool = False,
    ) -> tuple[Result, Result, Result]:
        """The boxes, the stages that they passed, and each one's best sum in the last stage."""
        predictor = self._predictor(scaleFactor, minNeighbors, minSize, maxSize)
        groups, stages = _find(predictor, image), predictor.code.cascade.stages
        order = _opencv_order(groups)
        if not order.size:
            return (), (), ()
        scores = groups.largest(groups.hits["sum"] / fixed_point_unit(stages[-1]))
        passed = np.full(order.size, len(stages), np.int32)
        return groups.xywh[order].astype(np.int32), passed, scores[order]

    def _loaded(self) -> FaceDetector:
        if self._detector is None:
            raise CldarknetError(f"this CascadeClassifier is empty: {self._why_empty}")
        return self._detector

    def _predictor(
        self, factor: float, neighbors: int, least: Sides, most: Sides
    ) -> CascadePredictor:
        detector = self._loaded()
        min_size = _sides("minSize", least)
        predictor = detector.predictor(factor, neighbors, min_size, None, track=False)
        # OpenCV lets the largest size be below the smallest.
        scales = replace(predictor.scales, max_size=_sides("maxSize", most))
        return replace(predictor, scales=scales)


def _find(predictor: CascadePredictor, image: Pixels | None) -> Groups:
    if image is None or (isinstance(image, np.ndarray) and not image.size):
        return group_hits(np.zeros(0, HIT), 0)
    return predictor.find(as_picture(image, bgr=True))


def _existing_file(filename: StrPath) -> Path:
    """OpenCV 5 still has `cv2.data.haarcascades`, but not the files that were in it."""
    path, _ = find_cascade(filename)
    if not os.path.exists(path) and is_system_folder(path.parent):  # noqa: PTH110
        path, _ = find_cascade(path.name)
    if not os.path.isfile(path):  # noqa: PTH113 (pathlib's raises for names that are too long)
        raise CldarknetError(f"there is no file {filename}.")
    return path


def _sides(name: str, size: Any) -> tuple[int, int]:
    sides = size.tolist() if isinstance(size, np.ndarray) else size
    return check_size(name, sides or 0, least=0)


def _opencv_order(groups: Groups) -> NDArray[np.intp]:
    """By first hit, as one thread meets them: small scales first, then down, then across."""
    x, y = groups.hits["xywh"].T[:2]
    turns = np.lexsort((x, y, groups.hits["scale"])).argsort()
    return (-groups.largest(-turns)).argsort()
