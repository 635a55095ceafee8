"""Training and detecting under a real mpiexec."""

import json
import os
import signal
import subprocess
import sys
import sysconfig
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from cldarknet import CldarknetError, Network
from cldarknet.cli.launching import joined
from cldarknet.formats.darknet.weights import read_weights
from cldarknet.models.darknet.architecture import Architecture
from cldarknet.train.config import TrainConfig
from tests.support.commands import MODEL, names_in, records, run
from tests.support.learning import flat
from tests.support.shapes import BODY, HEAD, write_cfg, write_pictures, write_set
from tests.support.sweeps import sweep

FILES = "set/shapes.data", "shapes.cfg"
MPIEXEC = Path(sysconfig.get_path("scripts"), "mpiexec")
CLDARKNET = sys.executable, "-m", "cldarknet"
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


@pytest.fixture(autouse=True)
def data(workplace):
    write_set()


def finished(*command, fails=False, **options):
    result = subprocess.run(command, timeout=200, **PIPES, **options)
    assert bool(result.returncode) == fails, result.stderr
    assert "Traceback" not in result.stderr
    return result


def on_ranks(count, *arguments, fails=False, program=CLDARKNET):
    return finished(MPIEXEC, "-n", str(count), *program, *arguments, fails=fails)


def with_first(code):
    """The command, after `code`, which may use `rank`."""
    start = "import os; rank = int(os.environ['PMI_RANK'])"
    return sys.executable, "-c", f"{start}\n{code}\nfrom cldarknet.cli import main; main()"


def assert_same_run(folder, expected):
    specs = Architecture(FILES[1]).specs
    ours, theirs = (read_weights(f"{f}/shapes_final.weights", specs) for f in (folder, expected))
    assert ours.seen == theirs.seen
    np.testing.assert_allclose(flat(ours.arrays), flat(theirs.arrays), rtol=1e-4, atol=1e-5)
    tables = (np.genfromtxt(f"{f}/metrics.csv", delimiter=",") for f in (folder, expected))
    np.testing.assert_allclose(*tables, rtol=1e-3, atol=1e-5)
    assert names_in(folder) == names_in(expected)


@pytest.mark.parametrize(
    ("net", "in_cfg", "alone"), [("mosaic=1", 1, 2), sweep("adam=1 learning_rate=.001", 3, 4)]
)
def test_ranks_give_the_weights_of_subdivisions(net, in_cfg, alone):
    """With dropout, and a batch norm that is frozen at first."""
    layers = f"{BODY} | dropout | {HEAD}".replace("filters=16", "filters=16 stopbackward=200")
    write_cfg(f"{net} subdivisions={in_cfg}", layers=layers)
    result = on_ranks(2, "train", *FILES, "--steps", "8")
    assert result.stderr.count("Training on 2 ranks with") == result.stdout.count("Done in") == 1
    write_cfg(f"{net} subdivisions={alone}", layers=layers)
    run("train", *FILES, "--steps", "8", "--output", "alone")
    assert_same_run("backup", "alone")


ONE_IS_SMALL = f"""
from mpi4py.MPI import COMM_WORLD as comm
import cldarknet
from cldarknet.runtime.selection import select_device
device = select_device(None)
if comm.rank == 1:
    device.max_buffer = 700_000
cldarknet.Trainer(*{FILES}, epochs=8, batch=32, device=device, comm=comm).run()
"""


@pytest.mark.sweep
def test_all_ranks_raise_subdivisions_for_the_smallest_device():
    finished(MPIEXEC, "-n", "2", sys.executable, "-c", ONE_IS_SMALL)
    write_cfg("batch=32 subdivisions=4")
    run("train", *FILES, "--steps", "3", "--output", "alone")
    assert_same_run("backup", "alone")


DIES_AFTER_A_SAVE = """
import time
from mpi4py import MPI
from cldarknet import CldarknetError
os.fsync = lambda _: time.sleep(0.3)  # a slow disk
step, clock = 0, time.monotonic
time.monotonic = lambda: clock() + (1000 if step >= 4 else 0)  # so that step 4 is saved
class Dying(MPI.Intracomm):
    def Allreduce(self, *buffers):
        global step
        step += 1
        if (rank, step) == ({rank}, 7):
            {death}
        super().Allreduce(*buffers)
MPI.COMM_WORLD = Dying(MPI.COMM_WORLD)
"""


@pytest.mark.parametrize(
    ("rank", "death", "again"),
    [(1, "os.kill(os.getpid(), 9)", 3), sweep(0, "raise CldarknetError('device lost')", 1)],
)
@pytest.mark.sweep
def test_a_dead_rank_ends_the_job_and_other_ranks_resume(rank, death, again):
    write_cfg("batch=12 subdivisions=6")
    program = with_first(DIES_AFTER_A_SAVE.format(rank=rank, death=death))
    said = on_ranks(2, "train", *FILES, "--steps", "9", program=program, fails=True).stderr
    assert rank or "Error: rank 0: device lost" in said
    assert Network(FILES[1], "backup/shapes_last.weights")
    assert "Resuming after step 4" in on_ranks(again, "train", *FILES, "--resume").stderr
    run("train", *FILES, "--steps", "9", "--output", "alone")
    assert_same_run("backup", "alone")


def test_a_callback_may_use_the_communicator():
    write_cfg("batch=2")
    code = (
        "import cldarknet; from mpi4py.MPI import COMM_WORLD as comm\n"
        f"trainer, steps = cldarknet.Trainer(*{FILES}, steps=120, comm=comm), []\n"
        "trainer.run(lambda now: steps.append(comm.allgather(now.step)))\n"
        "assert steps == [[step, step] for step in range(1, 121)]"
    )
    on_ranks(2, program=(sys.executable, "-m", "mpi4py", "-c", code))


def test_a_list_of_devices_starts_ranks_and_ctrl_c_saves(device):
    write_cfg("max_batches=2500 batch=4")  # the first line comes with the score at step 100
    command = *CLDARKNET, "train", *FILES, "--device", f"{device.index},{device.index}"
    with subprocess.Popen(command, **PIPES, start_new_session=True) as process:
        assert process.stdout.readline().startswith("Step")
        os.killpg(process.pid, signal.SIGINT)  # as a terminal does
        _, said = process.communicate(timeout=100)
    assert "2 ranks with" in said
    assert said.count("stopped and saved after step") == 1
    assert Path("backup/shapes_resume.npz").exists()


@pytest.mark.sweep
def test_errors_are_said_once():
    said = on_ranks(2, "train", *FILES, "--resume", fails=True).stderr
    assert said.count("Error: there is nothing to resume") == 1
    elsewhere = with_first("rank and os.chdir('set')")
    said = on_ranks(2, "train", *FILES, program=elsewhere, fails=True).stderr
    assert said.count("Error: rank 1: cannot read set/shapes.data") == 1
    other_seed = with_first("import sys; sys.argv += '--seed', str(rank)")
    assert "not all see" in on_ranks(2, "train", *FILES, program=other_seed, fails=True).stderr
    said = on_ranks(2, "detect", *MODEL, "set/images", "--classes", "zebra", fails=True).stderr
    assert said.count("no class 'zebra'") == 1
    write_cfg("batch=2")
    assert "batch of at least 3" in on_ranks(3, "train", *FILES, fails=True).stderr


def test_another_mpis_launcher_is_noticed():
    environment = os.environ | {"OMPI_COMM_WORLD_SIZE": "2"}
    said = finished(*CLDARKNET, "train", *FILES, env=environment, fails=True).stderr
    assert "cannot find each other" in said


def test_a_launcher_that_states_no_size_starts_one_job():
    write_pictures("photos", 2)
    said = on_ranks(2, "detect", *MODEL, "photos", program=("-pmi-port", *CLDARKNET)).stderr
    assert said.count("Using 2 ranks") == 1


@pytest.mark.parametrize(
    ("variables", "count"),
    [
        ("SLURM_STEP_NUM_TASKS=4", None),  # srun --mpi=none
        ("SLURM_STEP_NUM_TASKS=4 PMI_SIZE=4", 4),  # pmi2
        ("SLURM_STEP_NUM_TASKS=4 PMIX_RANK=0", 4),  # pmix
        ("SLURM_STEP_NUM_TASKS=1 PMI_SIZE=1 PMIX_RANK=0 OMPI_COMM_WORLD_SIZE=2", 2),  # in its shell
        ("PMIX_RANK=0", 7),  # prterun
    ],
)
def test_each_launchers_variables(monkeypatch, variables, count):
    world = SimpleNamespace(size=count, rank=0)
    mpi = SimpleNamespace(COMM_WORLD=world, get_vendor=lambda: ["a made-up MPI"])
    monkeypatch.setitem(sys.modules, "mpi4py.MPI", mpi)
    monkeypatch.setattr("mpi4py.MPI", mpi, raising=False)
    for setting in variables.split():
        monkeypatch.setenv(*setting.split("="))
    with joined(None) as comm:
        assert comm is (world if count else None)
    if count in (2, 4):  # which the variables state
        world.size -= 1
        with pytest.raises(CldarknetError, match="cannot find each other"), joined(None):
            pass


def test_a_list_of_devices_for_one_rank_is_explained():
    assert "Give it -n 2" in on_ranks(1, "train", *FILES, "--device", "0,1", fails=True).stderr


def test_open_mpi_is_told_not_to_bind_unless_the_user_says(monkeypatch):
    given = {}
    monkeypatch.setattr(os, "execve", lambda _, __, environment: given.update(environment))
    monkeypatch.setenv("OMPI_MCA_hwloc_base_binding_policy", "socket")
    with joined("0,1"):
        pass
    assert given["PRTE_MCA_hwloc_default_binding_policy"] == "none"
    assert given["OMPI_MCA_hwloc_base_binding_policy"] == "socket"


def test_on_windows_the_command_waits_for_its_ranks(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["", "no such"])
    monkeypatch.setattr(sys, "platform", "win32")
    monkeypatch.setattr("shutil.which", lambda *_, **__: str(MPIEXEC))  # it would ask Windows
    monkeypatch.delattr(os, "execve")
    with pytest.raises(SystemExit, match="2"), joined("0,1"):  # the ranks' usage error
        pass


GATHERS_OVER_2_GIB = """
from mpi4py import MPI
from cldarknet.base.ranks import Ranks
class Limited(MPI.Intracomm):
    gather = None  # Open MPI's fails at this size
ranks = Ranks(Limited(MPI.COMM_WORLD))
for share in ranks.gather_at_first(bytes(2**31 * ranks.number)):
    print(len(share))
"""


@pytest.mark.soak
def test_a_ranks_results_may_pass_2_gib():
    program = sys.executable, "-m", "mpi4py", "-c", GATHERS_OVER_2_GIB
    assert on_ranks(2, program=program).stdout.split() == ["0", str(2**31)]


def test_detect_shares_files_and_keeps_their_order():
    write_pictures("photos", 5)
    Path("photos/0-3.png").write_bytes(b"damaged")
    arguments = *MODEL, "photos", "missing.mp4"
    result = on_ranks(2, "detect", *arguments, "--json", "all.json", fails=True)
    assert [result.stderr.count(name) for name in ("0-3.png is", "missing.mp4")] == [1, 1]
    assert "Rank 1: 1 picture" in result.stderr
    assert names_in("predictions") == [f"0-{number}.png" for number in (0, 1, 2, 4)]
    lines = Path("all.json").read_text().splitlines()
    assert list(map(json.loads, lines)) == records(*arguments, status=1)
    assert result.stdout == run("detect", *arguments, status=1).stdout


def test_detect_with_more_ranks_than_files():
    (photo,) = map(str, write_pictures("photos", 1))
    line = on_ranks(2, "detect", *MODEL, photo, "--json", "-").stdout
    assert [json.loads(line)] == records(*MODEL, photo)
    assert "one device" in on_ranks(2, "detect", *MODEL, photo, "--track", fails=True).stderr


THREE_DEVICES = """
from types import SimpleNamespace
import pyopencl as cl
from cldarknet import devices
from cldarknet.runtime.selection import select_for_rank
handle = [one for platform in cl.get_platforms() for one in platform.get_devices()][{index}]
cl.get_platforms = lambda: [SimpleNamespace(get_devices=lambda: [handle] * 3)]
devices()[2].name, devices()[2].compute_units = "a lesser one", 0
ranks = [SimpleNamespace(count=4, number_on_machine=place) for place in range(4)]
for spec in ("", "2, 0"):
    print([select_for_rank(spec, rank).index for rank in ranks])
"""


def test_ranks_take_turns_over_equal_devices(device):
    chosen = finished(sys.executable, "-c", THREE_DEVICES.format(index=device.index)).stdout
    assert chosen.splitlines() == ["[0, 1, 0, 1]", "[2, 0, 2, 0]"]


@pytest.mark.parametrize(
    ("subdivisions", "count", "mini_batch", "batch"),
    [(1, 8, 8, 64), (16, 4, 4, 64), (1, 3, 21, 63), (16, 3, 4, 60), (32, 3, 2, 66), (64, 3, 1, 63)],
)
def test_the_batch_stays_near_the_cfgs(caplog, subdivisions, count, mini_batch, batch):
    write_cfg(f"batch=64 subdivisions={subdivisions}")
    config = TrainConfig(
        Architecture(FILES[1]), None, SimpleNamespace(count=count, number=count - 1)
    )
    assert (config.mini_batch, config.batch) == (mini_batch, batch)
    assert config.own_parts.stop * mini_batch == batch
    assert (f"so it is {batch}" in caplog.text) == (batch != 64)


ONE_IS_SLOW = """
import time
from cldarknet.cli.run.report import Report
usual = Report.write
def slowly(*arguments):
    usual(*arguments)
    time.sleep(100)
Report.write = slowly if rank == {slow} else usual
"""


@pytest.mark.parametrize("slow", [0, sweep(1)])
def test_ctrl_c_after_one_rank_has_finished_loses_nothing(slow):
    write_pictures("photos", 4)
    program = with_first(ONE_IS_SLOW.format(slow=slow))
    command = MPIEXEC, "-n", "2", *program, "detect", *MODEL, "photos", "--json", "all.json"
    with subprocess.Popen(command, **PIPES, start_new_session=True) as process:
        assert any(line.startswith(f"Rank {1 - slow}:") for line in process.stderr)
        time.sleep(3)  # for the slow one's first picture
        os.killpg(process.pid, signal.SIGINT)
        process.communicate(timeout=60)
    assert process.returncode == 1
    assert len(Path("all.json").read_text().splitlines()) == 3
