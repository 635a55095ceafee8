"""Running a command on several ranks: under mpiexec or srun, or started by `--device 0,1`."""

import os
import shutil
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

import click

from cldarknet.cli import console
from cldarknet.errors import CldarknetError
from cldarknet.ranks import SharedError
from cldarknet.runtime.devices import device_list

_INSTALL = 'Install the mpi extra, as in: pip install ".[mpi]"'


@contextmanager
def joined(device: str | None) -> Iterator[Any]:
    """Yield the job's communicator, or None for a process on its own.

    Only the first rank speaks. A rank that fails by itself ends the job, which would wait for it.
    """
    count = _started()
    if not count and (listed := device_list(device)):
        _start(len(listed))
    if count <= 1:
        yield None
        return
    world = _world(count)
    from mpi4py.run import set_abort_status

    try:
        with console.quiet(world.rank > 0):
            yield world
    except (SharedError, click.UsageError) as error:  # the same for all
        if world.rank > 0:
            raise SystemExit(getattr(error, "exit_code", 1)) from None
        raise
    except SystemExit:  # after the last exchange
        raise
    except CldarknetError as error:
        set_abort_status(1)
        raise CldarknetError(f"rank {world.rank}: {error}") from error
    except BaseException:
        set_abort_status(1)
        raise


def _started() -> int:
    """How many ranks a launcher has started, without the cost of starting MPI to ask."""
    names = ["PMI_SIZE", "OMPI_COMM_WORLD_SIZE"]
    if "PMIX_RANK" in os.environ:  # without it, srun's tasks are separate jobs
        names.append("SLURM_STEP_NUM_TASKS")
    return next((int(os.environ[name]) for name in names if name in os.environ), 0)


def _world(count: int) -> Any:
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:  # the second if it finds no MPI library
        raise CldarknetError(f"{count} ranks need mpi4py and an MPI. {_INSTALL}") from error
    if MPI.COMM_WORLD.size != count:  # each would do the whole job, into the same files
        raise CldarknetError(
            f"{count} processes were started, but they cannot find each other. Use the mpiexec of "
            f"mpi4py's own library, {MPI.get_vendor()[0]}, or srun's --mpi option for it."
        )
    return MPI.COMM_WORLD


def _start(count: int) -> None:
    """Become the mpiexec that runs this command again."""
    folders = sysconfig.get_path("scripts"), os.environ.get("PATH", "")
    mpiexec = shutil.which("mpiexec", path=os.pathsep.join(folders))
    if not (mpiexec and find_spec("mpi4py")):
        raise CldarknetError(f"several devices need mpi4py and mpiexec. {_INSTALL}")
    command = sys.executable, "-m", "cldarknet", *sys.argv[1:]
    os.execv(mpiexec, [mpiexec, "-n", str(count), *command])
