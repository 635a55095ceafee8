"""Driving a TrainStep with given inputs, in place of the loader."""

import numpy as np

from cldarknet.formats.darknet.weights import read_weights
from cldarknet.graph.training import Loss
from cldarknet.kernels.ops.rearrange import from_planes, to_planes
from cldarknet.kernels.train.target import TRUTH
from cldarknet.models.darknet.architecture import Architecture
from cldarknet.network.executor import Options
from cldarknet.runtime.queue import Buffer, Plan
from cldarknet.runtime.transfers import AsyncWrite
from cldarknet.train.config import TrainConfig
from cldarknet.train.step import MiniBatch, TrainStep
from tests.support.profiles import PROFILES


class Lesson:
    """Every step sees the same NCHW `x`, and `truths`: for each picture, rows of box and class."""

    def __init__(self, device, cfg, weights, x, truths, profile=None, reuse=True, precision="fp32"):
        self.architecture = Architecture(cfg)
        self.start = read_weights(weights, self.architecture.specs).arrays
        options = Options(PROFILES.get(profile, profile), reuse=reuse, precision=precision)
        self.train_step = TrainStep(TrainConfig(self.architecture), self.start, device, options)
        self.mailbox = AsyncWrite(self.train_step.queue, self.train_step.depth)
        size = self.train_step.config.mini_batch
        self.batches = [
            self.mini_batch(x[first : first + size], truths[first : first + size])
            for first in range(0, len(x), size)
        ]

    def mini_batch(self, x, truths):
        rows = np.concatenate([np.reshape(rows, (-1, 5)) for rows in truths])
        records = np.zeros(len(rows), TRUTH)
        records["xywh"], records["class_id"] = rows[:, :4], rows[:, 4]
        starts = np.cumsum([0, *map(len, truths)]).astype(np.int32)
        return MiniBatch(starts, records, lambda: self.mailbox.post(x.astype("f4").tobytes()))

    def step(self, number):
        """Buffers are filled with NaN first, so that anything left unwritten shows."""
        shape, target = self.architecture.input, self.train_step.target
        self.bound = bound = self.train_step.bind(
            (shape.width, shape.height),
            number,
            lambda x: [from_planes(self.mailbox.buffer, x, target)],
        )
        for buffer in {target.scratch, *(view.buffer for view in bound.target.views.values())}:
            buffer.fill(0xFF)
        return self.train_step.learn(bound, number, 0, self.batches)()

    def values(self):
        return self.train_step.optimiser.read()["values"]

    def deltas(self):
        """The last mini-batch's, of the only loss. Buffers must not be reused."""
        (loss,) = (op for op in self.bound.graph.operations if isinstance(op, Loss))
        view, queue = self.bound.target.views[loss.output], self.train_step.queue
        shape = view.shape
        result = np.empty((view.batch, shape.channels, shape.height, shape.width), np.float32)
        planes = Buffer(queue, result.nbytes)
        Plan(queue, [to_planes(view, planes, self.bound.target)]).run()
        planes.read(result)
        return result


def flat(arrays):
    return np.concatenate([array.ravel() for array in arrays.values()])
