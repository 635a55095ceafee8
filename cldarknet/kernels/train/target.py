"""What training's launches are made for, beyond what inference's are."""

import struct
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from cldarknet.graph.tensors import DType, Parameter, divide_up
from cldarknet.kernels.ops.common import launch
from cldarknet.kernels.target import Pack, Target, View
from cldarknet.kernels.train.optimiser import ParameterBuffer
from cldarknet.profiles.profile import Profile
from cldarknet.runtime.program import Program
from cldarknet.runtime.queue import Argument, Buffer, Launch, Queue

TRUTH = np.dtype([("xywh", "f4", 4), ("class_id", "i4")])  # Truth in cl/train/step.cl
LEAVE, START, FOLLOW, ADOPT = range(4)

_FOLDED_PARTS = 32
_LONGEST_FOLD = 128  # parts that one work-item adds
_ITEMS_PER_UNIT = 1024  # enough to keep a compute unit's loads in flight
_LONGEST_RUN = 512  # pixels; longer ones leave a CPU's cache and lose digits

Parts = tuple[Buffer, int]  # of cl/common/channel_sums.cl, and their count


@dataclass(frozen=True)
class Step:
    """Step in cl/train/step.cl."""

    seed: int = 0
    is_early: bool = False
    step: int = 1
    average: int = LEAVE
    rate: float = 0.0
    adam_mean_gain: float = 1.0
    adam_square_gain: float = 1.0

    def __bytes__(self) -> bytes:
        return struct.pack("I3i3f", *astuple(self))


@dataclass(frozen=True, kw_only=True)
class TrainingTarget(Target):
    parameters: ParameterBuffer
    truth_arguments: tuple[Buffer, Buffer, Buffer]  # the step, the starts and the truths
    cost: Buffer  # one float, to which every loss adds
    costs: Buffer  # scratch, like `folded`
    folded: Buffer
    supplied: Sequence[Buffer] = ()  # NCHW floats, for each Supplied gradient

    @classmethod
    def on(cls, queue: Queue, profile: Profile, scratch: Buffer, **fields: Any) -> "TrainingTarget":
        cost, costs, folded = queue.constant(np.zeros(1, np.float32)), Buffer(queue), Buffer(queue)
        return cls(queue, profile, scratch, cost=cost, costs=costs, folded=folded, **fields)

    def packed(self, parameter: Parameter, layout: str, pack: Pack, dtype: DType) -> Buffer:
        packer = self.parameters.packed if parameter.is_live else super().packed
        return packer(parameter, layout, pack, dtype)

    def channel_sums(
        self, program: Program, kernel: str, views: list[View], *extra: Argument
    ) -> tuple[list[Launch], Parts]:
        """Launch a first kernel of channel_sums.cl's kind. Also return its parts and count."""
        x, width = views[-1], int(dict(program.constants)["WIDTH"])
        channels = x.shape.padded_channels
        wanted = divide_up(self.queue.device.compute_units * _ITEMS_PER_UNIT, channels // width)
        run_length = min(max(divide_up(x.pixels, wanted), 16), _LONGEST_RUN)
        count = divide_up(x.pixels, run_length)
        items = count * channels // width
        first = launch(self, program, kernel, items, views, self.scratch, run_length, *extra)
        folding, parts = self.fold(program, (self.scratch, count), x)
        return [first, *folding], parts

    def fold(self, program: Program, parts: Parts, x: View) -> tuple[list[Launch], Parts]:
        """Make room for some parts of x's sums, and shrink them to a few."""
        (source, count), launches = parts, []
        size, width = 2 * x.shape.padded_channels, int(dict(program.constants)["WIDTH"])
        source.reserve(4 * count * size)
        while count > _FOLDED_PARTS:
            fewer = max(divide_up(count, _LONGEST_FOLD), _FOLDED_PARTS)
            folded = self.scratch if source is self.folded else self.folded
            arguments = source, count, folded.reserve(4 * fewer * size), fewer, size
            items = (fewer * size // width,)
            launches.append(Launch(program, "fold_parts", items, self.profile.group, arguments))
            source, count = folded, fewer
        return launches, (source, count)

    def per_channel(
        self, program: Program, kernel: str, channels: int, *arguments: Argument
    ) -> Launch:
        return Launch(program, kernel, (channels,), min(self.profile.group, 32), arguments)
