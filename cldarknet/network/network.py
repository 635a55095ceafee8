"""The bare network, for those who do their own preprocessing and decoding."""

from numpy.typing import ArrayLike

from cldarknet import models
from cldarknet.base.arguments import Size, as_floats, check_precision
from cldarknet.base.errors import CldarknetError, StrPath
from cldarknet.graph.tensors import Floats
from cldarknet.network.executor import Executor, Options
from cldarknet.runtime.device import Device
from cldarknet.runtime.selection import DeviceSpec, select_device


class Network:
    """A Darknet cfg and its weights on one OpenCL device. Threads may share it."""

    def __init__(
        self,
        cfg: StrPath,
        weights: StrPath | None = None,  # to tell whoever gives one file what is missing
        *,
        device: DeviceSpec = None,
        precision: str = "fp32",
        size: Size = None,
    ) -> None:
        check_precision(precision)
        graph = models.load(cfg=cfg, weights=weights, size=size).graph
        self._executor = Executor(graph, select_device(device), Options(precision=precision))

    @property
    def device(self) -> Device:
        return self._executor.queue.device

    @property
    def size(self) -> tuple[int, int]:
        """The input's width and height."""
        shape = self._executor.graph.input.shape
        return shape.width, shape.height

    def forward(self, x: ArrayLike) -> list[Floats]:
        """From NCHW floats to each head's NCHW output, or the last layer's if there is no head."""
        values, shape = as_floats(x, "the input"), self._executor.graph.input.shape
        if values.shape[1:] != (shape.channels, shape.height, shape.width):
            raise CldarknetError(
                f"the input has shape {values.shape}, but this network takes NCHW: "
                f"(N, {shape.channels}, {shape.height}, {shape.width})."
            )
        return self._executor.checked_forward(values)
