"""Time a training step on the ranks that mpiexec starts. See docs/performance.md."""

import statistics
import time
from collections.abc import Callable

import click
import numpy as np
from mpi4py import MPI

from cldarknet.base.errors import megabytes
from cldarknet.base.ranks import Ranks
from cldarknet.diagnostics.bench import training_steps
from cldarknet.models.darknet.architecture import Architecture
from cldarknet.runtime.selection import select_for_rank
from tools.benchmark import model_files


def median_seconds(call: Callable[[], object], times: int) -> float:
    """A fixed number of calls, because every rank must make as many."""
    call()
    seconds = []
    for _ in range(times):
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


@click.command(help=__doc__)
@click.argument("model", metavar="MODEL|CFG", default="yolov4-tiny")
@click.option("--batch", default=64, help="Over all ranks.")
@click.option("--steps", default=20)
@click.option("--device", "spec")
def main(model: str, batch: int, steps: int, spec: str | None) -> None:
    ranks, (cfg, real) = Ranks(MPI.COMM_WORLD), model_files(model)
    network, device = Architecture(cfg), select_for_rank(spec, ranks)
    with training_steps(network, real, batch, device, ranks=ranks) as (step, train_step):
        whole = median_seconds(step, steps)
    gradients = np.zeros(train_step.optimiser.gradients.size // 4, np.float32)
    adding = median_seconds(lambda: ranks.add_up(gradients), steps)
    if ranks.is_first:
        print(f"{ranks.count} x {device}, {device.compute_units} compute units each")
        print(f"  {1e3 * whole:9.1f} ms  a step of {train_step.config.batch} pictures")
        print(f"  {1e3 * adding:9.1f} ms  of it for adding {megabytes(gradients.nbytes)}")


if __name__ == "__main__":
    main()
