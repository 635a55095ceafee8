# ruff: noqa: N802, N803 (the names are OpenCV's)
"""In place of cv2.dnn.Net, and of the functions that read one from Darknet's files."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cldarknet.base.arguments import as_floats
from cldarknet.base.errors import CldarknetError, StrPath, did_you_mean
from cldarknet.compat.opencv.functions import TICKS_A_SECOND
from cldarknet.compat.opencv.model import Content, OpenCvModel
from cldarknet.formats.kinds import refuse_pytorch
from cldarknet.graph.tensors import Floats
from cldarknet.runtime.selection import DeviceSpec, select_device

Scalar = float | Sequence[float]  # one number for each channel

_SIZED = str, bytes, bytearray, memoryview, np.ndarray
_HALF_TARGETS = (2, 7, 10)  # OPENCL_FP16, CUDA_FP16 and CPU_FP16
_OTHER_FORMATS = (".onnx", ".pb", ".caffemodel", ".prototxt", ".tflite", ".t7", ".net", ".xml")


@dataclass(frozen=True)
class Layer:
    name: str
    type: str

    def outputNameToIndex(self, outputName: str) -> int:
        """OpenCV's samples ask this of the input. A Darknet model names none of its values."""
        return -1


class Net:
    """A Darknet model on an OpenCL device. `readNet` makes one."""

    def __init__(self) -> None:
        self._model: OpenCvModel | None = None
        self._blob: Floats | None = None
        self._precision = "fp32"
        self._seconds: float | None = None

    def empty(self) -> bool:
        return self._model is None

    def getLayerNames(self) -> tuple[str, ...]:
        return tuple(step.name for step in self._model.steps) if self._model else ()

    def getUnconnectedOutLayers(self) -> NDArray[np.int32]:
        """Places in getLayerNames, counted from 1."""
        return np.array(self._loaded().ends, np.int32) + 1

    def getUnconnectedOutLayersNames(self) -> tuple[str, ...]:
        model = self._loaded()
        return tuple(model.steps[place].name for place in model.ends)

    def getLayerId(self, layer: str) -> int:
        names = ("_input", *self.getLayerNames())
        return names.index(layer) if layer in names else -1

    def getLayer(self, layerId: int | str) -> Layer:
        layers = [Layer("_input", ""), *(Layer(s.name, s.type) for s in self._loaded().steps)]
        number = self.getLayerId(layerId) if isinstance(layerId, str) else layerId
        if not 0 <= number < len(layers):
            raise CldarknetError(f"there is no layer {layerId!r}.")
        return layers[number]

    def setPreferableBackend(self, backendId: int) -> None:
        """Every backend means the OpenCL device."""

    def setPreferableTarget(self, targetId: int) -> None:
        """The FP16 targets choose that precision. None of them chooses the device."""
        self._precision = "fp16" if targetId in _HALF_TARGETS else "fp32"

    def enableWinograd(self, useWinograd: bool) -> None:
        """The device's own choice of kernels stands."""

    def setInput(
        self, blob: ArrayLike, name: str = "", scalefactor: float = 1.0, mean: Scalar = 0.0
    ) -> None:
        """An NCHW blob, whose size replaces the cfg's."""
        values = np.array(as_floats(blob, "the blob"), order="C")
        if values.ndim == 4 and np.any(mean):
            means = np.pad(as_floats(mean, "mean").ravel(), (0, values.shape[1]))
            values -= means[: values.shape[1], None, None]
        if scalefactor != 1:
            values *= scalefactor
        self._blob = values

    @overload
    def forward(self, outputName: str | None = None) -> Floats: ...  # type: ignore[overload-overlap]
    @overload
    def forward(self, outputName: Sequence[str]) -> tuple[Floats, ...]: ...
    @overload
    def forward(self, *, outBlobNames: Sequence[str]) -> tuple[Floats, ...]: ...
    def forward(self, outputName: Any = None, *, outBlobNames: Any = None) -> Any:
        """The last layer's output, a named one's, or a tuple for several names."""
        names = outputName if outBlobNames is None else outBlobNames
        if names is None or isinstance(names, str):
            return self.forward([names] if names else self.getLayerNames()[-1:])[0]
        return self.run(self._blob, names, suppress=True)

    def getPerfProfile(self) -> tuple[int, NDArray[np.float64]]:
        """The last forward's ticks. Layers are not timed apart, so the last one has them all."""
        if self._seconds is None:
            raise CldarknetError("call forward() before getPerfProfile().")
        ticks = np.zeros(len(self._loaded().steps))
        ticks[-1] = round(self._seconds * TICKS_A_SECOND)
        return int(ticks[-1]), ticks

    def run(self, blob: Floats | None, names: Sequence[str], suppress: bool) -> tuple[Floats, ...]:
        """Not OpenCV's. It keeps no input, so the threads of a DetectionModel may share it."""
        model, known = self._loaded(), self.getLayerNames()
        if blob is None:
            raise CldarknetError("call setInput() before forward().")
        for name in names:
            if name not in known:
                raise CldarknetError(f"there is no layer '{name}'.{did_you_mean(str(name), known)}")
        start = time.perf_counter()
        outputs = model.run(blob, [known.index(name) for name in names], self._precision, suppress)
        self._seconds = time.perf_counter() - start
        return tuple(outputs)

    def _loaded(self) -> OpenCvModel:
        if self._model is None:
            raise CldarknetError("this Net is empty. Make one with readNet(cfg, weights).")
        return self._model


def readNetFromDarknet(
    cfgFile: StrPath | Content | None = None,
    darknetModel: StrPath | Content | None = None,
    *,
    bufferCfg: Content | None = None,
    bufferModel: Content | None = None,
    device: DeviceSpec = None,
) -> Net:
    """From two files, or from their contents."""
    cfg = cfgFile if bufferCfg is None else bufferCfg
    weights = darknetModel if bufferModel is None else bufferModel
    net = Net()
    net._model = OpenCvModel(_given(cfg), _given(weights), select_device(device))
    return net


def readNet(
    model: StrPath | Content | None = None,
    config: StrPath | Content | None = None,
    framework: str | Content = "",
    *,
    bufferModel: Content | None = None,
    bufferConfig: Content | None = None,
    device: DeviceSpec = None,
) -> Net:
    """From the weights and the cfg in either order, or as ("darknet", weights, cfg) for buffers."""
    if isinstance(framework, str) and bufferModel is None:
        is_swapped = _suffix(model) == ".cfg" or _suffix(config) == ".weights"
        cfg, weights = (model, config) if is_swapped else (config, model)
    else:
        cfg = framework if bufferConfig is None else bufferConfig
        weights = config if bufferModel is None else bufferModel
        framework = str(framework if model is None else model)
    if _suffix(weights):
        refuse_pytorch(weights)
    if framework.lower() not in ("", "darknet") or _suffix(weights) in _OTHER_FORMATS:
        raise CldarknetError(
            "cldarknet.dnn reads only Darknet models. cldarknet.Detector runs a YOLO in ONNX, and "
            "other models are for cv2.dnn."
        )
    return readNetFromDarknet(cfg, weights, device=device)


def _suffix(source: object) -> str:
    return Path(source).suffix.lower() if isinstance(source, str | os.PathLike) else ""


def _given(source: Any) -> Any:
    if not isinstance(source, os.PathLike) and not (isinstance(source, _SIZED) and len(source)):
        raise CldarknetError("a Net needs both a cfg and its weights, as files or as buffers.")
    return source
