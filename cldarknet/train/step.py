"""A network that learns on one device. Within a step, only an exchange waits for the device."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cldarknet.base.errors import CldarknetError, megabytes
from cldarknet.formats.darknet.weights import ArraySpec
from cldarknet.graph.backward import losses_in_fp32, with_gradients
from cldarknet.graph.memory import Schedule, schedule
from cldarknet.graph.operations import Graph
from cldarknet.graph.tensors import DType, Floats
from cldarknet.graph.training import Loss
from cldarknet.kernels.target import Target, View, profile_for
from cldarknet.kernels.train.optimiser import Optimiser, live_parameters, split
from cldarknet.kernels.train.target import Step, TrainingTarget
from cldarknet.kernels.trial import tried
from cldarknet.models.darknet.layers.layer import Training
from cldarknet.network.bind import bind
from cldarknet.network.executor import DEFAULTS, Options
from cldarknet.runtime.device import Device
from cldarknet.runtime.queue import Buffer, Launch, Plan, Queue
from cldarknet.runtime.transfers import AsyncRead, AsyncWrite
from cldarknet.train.config import Phase, TrainConfig
from cldarknet.train.exchange import Exchange

STEPS_AHEAD = 2  # that the host may have queued

_EARLY_PICTURES = 12800
_COPIES_OF_PARAMETERS = 9  # the fp32 one, its gradient, momentum, and packed ones with their places
_USABLE_MEMORY = 0.9

Size = tuple[int, int]
FillInput = Callable[[View], list[Launch]]


@dataclass(frozen=True)
class MiniBatch:
    starts: NDArray[np.int32]  # [picture + 1]: where each one's truths start
    truths: NDArray[Any]  # of TRUTH
    send_input: Callable[[], None]  # queues the copy of whatever the input's launch reads


@dataclass(frozen=True)
class Pass:
    """Forward and backward, for one size and one set of frozen layers."""

    graph: Graph
    target: Target
    plan: Plan


@dataclass(frozen=True)
class Room:
    pictures: int  # of the largest mini-batch that fits
    shortage: str | None  # a sentence, if the run's is larger


class TrainStep:
    def __init__(
        self,
        config: TrainConfig,
        arrays: Mapping[ArraySpec, Floats],
        device: Device,
        options: Options = DEFAULTS,
    ) -> None:
        self.config, self._options = config, options
        self.queue = queue = Queue(device, options.profiling)
        self._specs = list(arrays)
        if not self._specs:
            raise CldarknetError(f"{config.architecture.cfg} has no weights to train.")
        self.depth = STEPS_AHEAD * len(config.own_parts) + 1
        self._step, self._starts, self._truths = (AsyncWrite(queue, self.depth) for _ in range(3))
        values = np.concatenate([array.ravel() for array in arrays.values()])
        live = live_parameters([spec.shape for spec in arrays])
        self._parameters, self.dtype = (
            dict(zip(arrays, live, strict=True)),
            DType(options.precision),
        )
        self.optimiser = Optimiser(
            queue, values, config.spans(), config.optimiser, self._step.buffer, self.dtype
        )
        profile = tried(options.profile or profile_for(device), device, self.dtype, trains=True)
        truths = self._step.buffer, self._starts.buffer, self._truths.buffer
        self.target = TrainingTarget.on(
            queue, profile, Buffer(queue), parameters=self.optimiser, truth_arguments=truths
        )
        self._exchange = Exchange(queue, self.optimiser, config) if config.ranks.count > 1 else None
        self._buffers: list[Buffer] = []  # shared by every pass
        self._passes: dict[tuple[Size, Phase], Pass] = {}

    def arrays(self, values: Floats | None = None) -> dict[ArraySpec, Floats]:
        """The parameters as they are after every step so far, or these values in their shapes."""
        flat = self.optimiser.read()["values"] if values is None else values
        return dict(zip(self._specs, split(flat, [s.shape for s in self._specs]), strict=True))

    def room(self, size: Size, reserved: int = 0) -> Room:
        """At this size, and beside `reserved` bytes. There is room for one picture at least."""
        device, config = self.queue.device, self.config
        _, scheduled = self._schedule(size, config.phase(config.steps))
        slab = self.target.profile.winograd.slab_bytes
        scratch = min(slab, self.queue.max_buffer, device.memory // 32)  # as Winograd cuts it
        fixed = _COPIES_OF_PARAMETERS * self.optimiser.values.size + scratch + reserved
        room = int(_USABLE_MEMORY * device.memory) - fixed
        picture = sum(scheduled.buffer_bytes)
        most = min(room // picture, self.queue.max_buffer // (4 * scheduled.largest_tensor))
        needed = megabytes(fixed + picture * config.mini_batch)
        limits = (
            f"{megabytes(device.memory)}, in buffers of up to {megabytes(self.queue.max_buffer)}"
        )
        shortage = (
            f"a mini-batch of {config.mini_batch} at {size[0]}x{size[1]} needs {needed}, but "
            f"{device} has {limits}."
        )
        if most < 1:
            advice = "Not even one picture fits, so use a smaller width and height."
            raise config.architecture.net.error(f"{shortage} {advice}", "width")
        return Room(pictures=most, shortage=shortage if most < config.mini_batch else None)

    def bind(self, size: Size, step: int, fill_input: FillInput) -> Pass:
        key = size, self.config.phase(step)
        if key not in self._passes:
            graph, scheduled = self._schedule(*key)
            binding = bind(scheduled, self.target, self._buffers, self.config.mini_batch)
            launches = [*fill_input(binding.target.views[graph.input]), *binding.launches]
            self._passes[key] = Pass(graph, binding.target, Plan(self.queue, launches))
        return self._passes[key]

    def learn(
        self, bound: Pass, step: int, seed: int, batches: Sequence[MiniBatch]
    ) -> Callable[[], float]:
        """Queue one update, and return the call that waits for it and gives its loss."""
        config, rule = self.config, self.config.optimiser
        rate, average = self.rate(step, seed), config.averaging(step)
        gains = 1 / (1 - rule.b1**step), 1 / (1 - rule.b2**step)
        if self._exchange:
            self._exchange.begin()
        for part, batch in enumerate(batches, config.own_parts.start):
            seen = (step - 1) * config.batch + (part + 1) * config.mini_batch
            own_seed = zlib.crc32(f"{seed} {step} {part}".encode())
            is_early = seen < _EARLY_PICTURES
            self._step.post(bytes(Step(own_seed, is_early, step, average, rate, *gains)))
            self._starts.post(batch.starts)
            self._truths.post(batch.truths.tobytes())
            batch.send_input()
            bound.plan.run()
        if self._exchange:
            self._exchange.finish()
        self.optimiser.update()
        cost = AsyncRead(self.queue, self.target.cost)
        losses = sum(isinstance(op, Loss) for op in bound.graph.operations)
        return lambda: sum(config.ranks.gather(cost.wait())) / losses / config.batch

    def rate(self, step: int, seed: int) -> float:
        return self.config.rate.at(step, zlib.crc32(f"{seed} {step}".encode()) / 2**32)

    def _schedule(self, size: Size, phase: Phase) -> tuple[Graph, Schedule]:
        architecture = self.config.architecture.resized(size)
        cfg = architecture.cfg
        if architecture.specs != self._specs:
            raise CldarknetError(f"{cfg} has a fixed size, so random= cannot change it.")
        training = Training(phase.frozen_below, self.config.label_smooth_eps)
        graph = architecture.lower(self._parameters, training)
        if not any(isinstance(op, Loss) for op in graph.operations):
            raise CldarknetError(f"{cfg} has no head, [softmax] or [cost] to learn from.")
        graph = with_gradients(
            graph, {x for x, layer in graph.layer_of.items() if layer in phase.stopped}
        )
        graph = losses_in_fp32(graph) if self.dtype is DType.FP16 else graph
        return graph, schedule(graph, self.dtype, self._options.views, self._options.reuse)
