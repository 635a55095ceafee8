# ruff: noqa: N802, N803 (the names are OpenCV's)
"""In place of cv2.dnn.DetectionModel."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cldarknet.base.arguments import check_size
from cldarknet.base.errors import CldarknetError, StrPath
from cldarknet.compat.opencv.functions import Image2BlobParams, NMSBoxes, blobFromImageWithParams
from cldarknet.compat.opencv.layers import REGION
from cldarknet.compat.opencv.net import Net, Scalar, readNet
from cldarknet.graph.tensors import Floats

_LARGEST_FRACTION = 1000  # of the picture; an untrained network's boxes may not fit an int32


class DetectionModel:
    """Preprocessing, a Net and NMS in one call. Threads may share it."""

    def __init__(
        self,
        model: Net | StrPath | None = None,
        config: StrPath | None = None,
        *,
        network: Net | None = None,
    ) -> None:
        if not isinstance(network or model, Net | str | os.PathLike):
            raise CldarknetError("give a Net from cldarknet's dnn.readNet, or a cfg and weights.")
        self._net = network or (model if isinstance(model, Net) else readNet(model, config))
        self._outputs = self._net.getUnconnectedOutLayersNames()
        self._across_classes = False
        self.setInputParams()

    def setInputParams(
        self,
        scale: Scalar = 1.0,
        size: Sequence[int] = (0, 0),
        mean: Scalar = 0.0,
        swapRB: bool = False,
        crop: bool = False,
    ) -> None:
        self.setInputScale(scale).setInputSize(size).setInputMean(mean)
        self.setInputSwapRB(swapRB).setInputCrop(crop)

    def setInputSize(
        self, width: Any = None, height: int | None = None, *, size: Any = None
    ) -> "DetectionModel":
        """A width and a height, or one pair."""
        pair = size if size is not None else width if height is None else (width, height)
        self._size = check_size("size", pair.tolist() if isinstance(pair, np.ndarray) else pair, 0)
        return self

    def setInputScale(self, scale: Scalar) -> "DetectionModel":
        factors = np.array(scale, float).ravel()  # OpenCV takes (s, 0, 0) for the number s
        self._scale = tuple(np.resize(factors if factors[1:].any() else factors[:1], 4))
        return self

    def setInputMean(self, mean: Scalar) -> "DetectionModel":
        self._mean = mean
        return self

    def setInputSwapRB(self, swapRB: bool) -> "DetectionModel":
        self._swaps = bool(swapRB)
        return self

    def setInputCrop(self, crop: bool) -> "DetectionModel":
        self._crops = bool(crop)
        return self

    def setNmsAcrossClasses(self, value: bool) -> "DetectionModel":
        self._across_classes = bool(value)
        return self

    def getNmsAcrossClasses(self) -> bool:
        return self._across_classes

    def setPreferableBackend(self, backendId: int) -> "DetectionModel":
        self._net.setPreferableBackend(backendId)
        return self

    def setPreferableTarget(self, targetId: int) -> "DetectionModel":
        self._net.setPreferableTarget(targetId)
        return self

    def enableWinograd(self, useWinograd: bool) -> "DetectionModel":
        self._net.enableWinograd(useWinograd)
        return self

    def predict(self, frame: NDArray[Any]) -> tuple[Floats, ...]:
        """Each head's rows."""
        if not all(self._size):
            raise CldarknetError("set the input's size first, with setInputSize or setInputParams.")
        if not isinstance(frame, np.ndarray) or not frame.size:
            raise CldarknetError("there is no picture as a NumPy array. Did reading it fail?")
        params = Image2BlobParams()
        params.scalefactor, params.size, params.mean = self._scale, self._size, self._mean
        params.swapRB, params.paddingmode = self._swaps, int(self._crops)
        return self._net.run(blobFromImageWithParams(frame, params), self._outputs, suppress=False)

    def detect(
        self, frame: NDArray[Any], confThreshold: float = 0.5, nmsThreshold: float = 0.0
    ) -> tuple[NDArray[np.int32], Floats, NDArray[np.int32]] | tuple[tuple[()], ...]:
        """Class numbers, scores, and rows of left, top, width and height in pixels."""
        if self._net.getLayer(self._outputs[0]).type != REGION:
            raise CldarknetError("this network has no [yolo] or [region] layer to find boxes.")
        rows = np.concatenate(self.predict(frame))
        scores = rows[:, 5:].max(axis=1)
        is_sure = scores >= np.float32(confThreshold)
        rows, scores = rows[is_sure], scores[is_sure]
        class_ids, boxes = rows[:, 5:].argmax(axis=1).astype(np.int32), _pixels(rows, frame)
        kept = np.arange(len(rows))
        if nmsThreshold and len(rows):
            groups = np.zeros_like(class_ids) if self._across_classes else class_ids
            kept = np.concatenate(
                [
                    own[list(NMSBoxes(boxes[own], scores[own], confThreshold, nmsThreshold))]
                    for own in (kept[groups == group] for group in np.unique(groups))
                ]
            )
        return (class_ids[kept], scores[kept], boxes[kept]) if kept.size else ((), (), ())


def _pixels(rows: Floats, frame: NDArray[Any]) -> NDArray[np.int32]:
    """Centres and sizes are truncated first. A box is then moved into the picture, and cut."""
    sides = np.array(frame.shape[1::-1], np.int32)
    fractions = np.nan_to_num(rows[:, :4]).clip(-_LARGEST_FRACTION, _LARGEST_FRACTION)
    scaled = fractions * np.tile(sides, 2).astype(np.float32)
    centres, sizes = np.hsplit(scaled.astype(np.int32), 2)
    corners = (centres - sizes // 2).clip(0, sides - 1)
    return np.hstack((corners, sizes.clip(1, sides - corners)))
