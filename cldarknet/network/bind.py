"""From a schedule to its launches, for inference, training and offload alike."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from cldarknet.graph.memory import Schedule, in_one_buffer
from cldarknet.kernels.dispatch import launches_for
from cldarknet.kernels.target import Target, View
from cldarknet.runtime.queue import Buffer, Launch


@dataclass(frozen=True)
class Binding:
    target: Target  # with a view of every tensor
    by_operation: Sequence[list[Launch]]  # in the schedule's order

    @property
    def launches(self) -> list[Launch]:
        return [launch for own in self.by_operation for launch in own]


def bind(schedule: Schedule, target: Target, buffers: list[Buffer], batch: int) -> Binding:
    placed = place(schedule, target, buffers, batch)
    return Binding(placed, [launches_for(op, placed) for op in schedule.operations])


def place(schedule: Schedule, target: Target, buffers: list[Buffer], batch: int) -> Target:
    """Say where each tensor lies in the caller's buffers, which grow in size and number to fit."""
    if target.chain_state:  # a chain takes all maps in one buffer
        joined = in_one_buffer(schedule, batch)
        is_addressable = joined.buffer_bytes[0] * batch <= target.queue.max_buffer // 2
        schedule = joined if is_addressable else schedule
        target = target if is_addressable else replace(target, chain_state=None)
    buffers += [Buffer(target.queue) for _ in schedule.buffer_bytes[len(buffers) :]]
    for buffer, size in zip(buffers, schedule.buffer_bytes, strict=False):
        buffer.reserve(size * batch)
    views = {
        tensor: View(buffers[at.buffer], at.offset, at.pixel_stride, batch, tensor.shape, at.dtype)
        for tensor, at in schedule.allocations.items()
    }
    return replace(target, views=views)
