"""A Darknet model that computes what OpenCV 4 computes from it, at any size of input."""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from cldarknet.base.errors import CldarknetError, StrPath, file_errors
from cldarknet.compat.opencv.layers import PERMUTE, REGION, HeadRules, Step, head_rules, steps_of
from cldarknet.compat.runner import executor_for
from cldarknet.compat.suppression import suppress_by_class
from cldarknet.formats.darknet.cfg import read_cfg
from cldarknet.formats.darknet.weights import ArraySpec, read_weights
from cldarknet.graph.operations import BATCH_NORM_EPSILON
from cldarknet.graph.tensors import Floats
from cldarknet.models.darknet.architecture import Architecture
from cldarknet.network.executor import Executor
from cldarknet.runtime.device import Device

Content = bytes | bytearray | memoryview | NDArray[np.uint8]
_Read = TypeVar("_Read")

_OPENCV_EPSILON = 1e-6
_KEPT_EXECUTORS = 4  # each holds the weights on the device


class OpenCvModel:
    def __init__(self, cfg: StrPath | Content, weights: StrPath | Content, device: Device) -> None:
        architecture = _read(cfg, "the cfg buffer", _architecture)
        stored = _read(
            weights, "the weights buffer", lambda path, _: read_weights(path, architecture.specs)
        )
        change = np.float32(_OPENCV_EPSILON - BATCH_NORM_EPSILON)
        arrays = {
            spec: values + change if spec.name == "rolling_variance" else values
            for spec, values in stored.arrays.items()
        }
        self.channels, self.steps = architecture.input.channels, steps_of(architecture, arrays)[1]
        heads = [place for place, step in enumerate(self.steps) if step.type == REGION]
        self.ends = heads or [len(self.steps) - 1]  # places in `steps`
        self._executor = lru_cache(_KEPT_EXECUTORS)(
            partial(_executor, architecture, arrays, device)
        )

    def run(
        self, blob: Floats, places: Sequence[int], precision: str, suppress: bool = True
    ) -> list[Floats]:
        if blob.ndim != 4 or blob.shape[1] != self.channels or not blob.size:
            raise CldarknetError(
                f"the blob has shape {blob.shape}, but this network takes (N, {self.channels}, "
                "height, width), as blobFromImage gives it."
            )
        every = tuple(sorted({*places, *self.ends}))  # so that any choice of heads is one executor
        executor = self._executor((blob.shape[3], blob.shape[2]), every, precision)
        results = dict(zip(every, executor.checked_forward(blob), strict=True))
        return [_as_opencv(results[place], self.steps[place], suppress) for place in places]


def _executor(
    architecture: Architecture,
    arrays: Mapping[ArraySpec, Floats],
    device: Device,
    size: tuple[int, int],
    places: tuple[int, ...],
    precision: str,
) -> Executor:
    resized, own = architecture.resized(size), architecture.input
    if resized.specs != architecture.specs:
        sizes = f"{own.width}x{own.height}, not {size[0]}x{size[1]}"
        raise CldarknetError(f"the weights of {architecture.cfg} fit only an input of {sizes}.")
    graph, steps = steps_of(resized, arrays)
    return executor_for(graph, [steps[place].value for place in places], device, precision)


def _as_opencv(y: Floats, step: Step, suppress: bool) -> Floats:
    if step.rules:
        for rows in y:
            _apply(step.rules, rows, suppress)
        return y[0] if len(y) == 1 else y
    if step.type == PERMUTE:
        return np.ascontiguousarray(y.transpose(0, 2, 3, 1))
    return y.reshape(len(y), -1) if step.is_flat else y


def _apply(rules: HeadRules, rows: Floats, suppress: bool) -> None:
    if rules.least_objectness:
        rows[rows[:, 4] < rules.least_objectness, 5:] = 0
    if suppress and rules.overlap > 0:
        suppress_by_class(rows[:, :4], rows[:, 5:], rules.overlap)


def _architecture(path: StrPath, name: str) -> Architecture:
    sections = read_cfg(path)
    for section in sections:
        section.path = name
        head_rules(section)  # asks for OpenCV's own options, which are then not warned of
    return Architecture(name, None, sections)


def _read(source: Any, name: str, read: Callable[[StrPath, str], _Read]) -> _Read:
    """A buffer goes through a file, so that it gets the same checks."""
    if not isinstance(source, bytes | bytearray | memoryview | np.ndarray):
        return read(source, str(source))
    with file_errors("store", name), tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "buffer")
        path.write_bytes(source.tobytes() if isinstance(source, np.ndarray) else source)
        try:
            return read(path, name)
        except CldarknetError as error:
            raise CldarknetError(str(error).replace(str(path), name)) from None
