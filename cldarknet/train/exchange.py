"""What ranks exchange before each update: one array, with the gradients and batch norm's news."""

import numpy as np

from cldarknet.kernels.train.optimiser import Optimiser
from cldarknet.runtime.queue import Queue
from cldarknet.runtime.transfers import Upload
from cldarknet.train.config import TrainConfig

_KEPT = 0.99  # of a rolling statistic at each mini-batch; see cl/train/batch_norm.cl


class Exchange:
    """Leaves every rank as one process would be after all their mini-batches, in the ranks' order.

    A rolling statistic has no gradient, so its place in the array carries this rank's change to it,
    faded as the later ranks' mini-batches would have faded it.
    """

    def __init__(self, queue: Queue, optimiser: Optimiser, config: TrainConfig) -> None:
        self._optimiser, self._ranks = optimiser, config.ranks
        self._upload, specs = Upload(queue, optimiser.gradients), config.architecture.specs
        is_rolling = np.repeat(["rolling" in s.name for s in specs], [s.size for s in specs])
        later = config.subdivisions - config.own_parts.stop
        places = np.flatnonzero(is_rolling).astype(np.int32)
        self._remember, self._offer, self._adopt = optimiser.statistics_plans(places, _KEPT**later)

    def begin(self) -> None:
        self._remember.run()

    def finish(self) -> None:
        gradients = self._optimiser.gradients
        self._offer.run()
        on_host = self._upload.stage(gradients.size).view(np.float32)
        gradients.read(on_host)
        self._ranks.add_up(on_host)
        self._upload.send()
        self._adopt.run()
