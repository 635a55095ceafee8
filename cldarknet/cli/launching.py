"""Running a command on several ranks: under mpiexec or srun, or started by `--device 0,1`."""

import logging
import os
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

import click

from cldarknet.base.errors import CldarknetError
from cldarknet.base.ranks import SharedError
from cldarknet.cli import console
from cldarknet.cli.signals import on_ending_signals
from cldarknet.runtime.selection import device_list

_INSTALL = 'Install the mpi extra, as in: pip install ".[mpi]"'

# Open MPI would confine each of two ranks, with all its threads, to one core, and refuse more ranks
# than it has slots. Version 4 reads the first two names, and version 5 the others.
_OPEN_MPI_DEFAULTS = {
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_hwloc_default_binding_policy": "none",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}


@contextmanager
def joined(device: str | None) -> Iterator[Any]:
    """Yield the job's communicator, or None for a process on its own.

    Only the first rank speaks. A rank that fails by itself ends the job, which would wait for it.
    """
    count = _started()
    if count <= 1 and (listed := device_list(device)):
        if count:
            raise CldarknetError(
                f"{len(listed)} devices need as many ranks, but mpiexec or srun has started one. "
                f"Give it -n {len(listed)}."
            )
        _start(len(listed))
    if count <= 1:
        yield None
        return
    world = _world(count)
    from mpi4py.run import set_abort_status

    if world.rank > 0:  # even while it prints its own results, it repeats none of the log's notes
        logging.getLogger("cldarknet").setLevel(logging.WARNING)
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
    """How many ranks a launcher has started, if possible without the cost of starting MPI."""
    names = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE"]  # Open MPI passes on an outer srun's PMI_SIZE
    if "PMIX_RANK" in os.environ:  # without it, srun's tasks are separate jobs
        names.append("SLURM_STEP_NUM_TASKS")
    for name in names:
        if name in os.environ:
            return int(os.environ[name])
    # Other PMIx launchers, and MPICH's with -pmi-port, state only the rank.
    least = int(os.environ.get("PMIX_RANK", os.environ.get("PMI_ID", "-1"))) + 1
    return int(_world(least).size) if least > 1 or (least and find_spec("mpi4py")) else least


def _world(least: int) -> Any:
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:  # the second if it finds no MPI library
        raise CldarknetError(f"several ranks need mpi4py and an MPI. {_INSTALL}") from error
    if MPI.COMM_WORLD.size < least:  # each would do the whole job, into the same files
        raise CldarknetError(
            "several processes were started, but they cannot find each other. Use the mpiexec of "
            f"mpi4py's own library, {MPI.get_vendor()[0]}, or srun's --mpi option for it."
        )
    return MPI.COMM_WORLD


def _start(count: int) -> None:
    """Become the mpiexec that runs this command again."""
    folders = sysconfig.get_path("scripts"), os.environ.get("PATH", "")
    mpiexec = shutil.which("mpiexec", path=os.pathsep.join(folders))
    if not (mpiexec and find_spec("mpi4py")):
        raise CldarknetError(f"several devices need mpi4py and mpiexec. {_INSTALL}")
    command = [mpiexec, "-n", str(count), sys.executable, "-m", "cldarknet", *sys.argv[1:]]
    if sys.platform == "win32":  # its exec neither quotes arguments nor keeps the shell waiting
        with on_ending_signals(lambda *_: None):
            raise SystemExit(subprocess.call(command))
    os.execve(mpiexec, command, {**_OPEN_MPI_DEFAULTS, **os.environ})
