"""Every command that writes, under every fault: it says why, and leaves each file whole."""

import io
import itertools
import json
import os
import shutil
import sys
import threading
from contextlib import nullcontext, suppress
from pathlib import Path

import av
import numpy as np
import pytest

from cldarknet import Trainer
from cldarknet.base.output import Output
from cldarknet.cli import main
from cldarknet.formats.darknet.weights import stored_values
from tests.support import faults
from tests.support.builders import cfg_text, write_model
from tests.support.caches import use_cache_in
from tests.support.cascades import write_cascade
from tests.support.shapes import ONE_LAYER, write_cfg, write_set
from tools.clips import numbered, write_clip

NET, DATA = "shapes.cfg shapes.weights", "set/shapes.data"
COMMANDS = {
    "detect": f"detect {NET} set/images --save-labels --json out.jsonl",
    "detect video": f"detect {NET} clip.mp4 --track --json out.jsonl",
    "faces": "faces --cascade cascade.xml new.png --json out.jsonl",
    "classify": "classify kinds.cfg kinds.weights set/images --json out.jsonl",
    "train": f"train {DATA} {NET}",
    "map": f"map {DATA} {NET} --json out.jsonl",
    "init": "init set --cfg shapes.cfg --weights shapes.weights",
    "check": f"check {DATA} shapes.cfg",
    "tune": "tune kinds.cfg --batch 1",
    "export onnx": f"export --onnx {NET}",
    "export opencl": "export --opencl shapes.cfg",
    "detector test": f"detector test {DATA} {NET} new.png -out out.json -save_labels",
    "detector demo": f"detector demo {DATA} {NET} clip.mp4 -dont_show -out_filename out.mp4 "
    "-prefix frames/f -json_file_output out.json",
    "detector train": f"detector train {DATA} {NET}",
    "detector valid": f"detector valid {DATA} {NET}",
    "detector calc_anchors": f"detector calc_anchors {DATA} -width 64 -height 64",
    "partial": f"partial {NET} start.weights 1",
}
# Each command has its turn in the soak run. These are the ways of writing that they share.
USUAL = "detect", "detect video", "init", "detector test", "detector train", "partial"
every_command = pytest.mark.parametrize(
    "job",
    [pytest.param(name, marks=() if name in USUAL else pytest.mark.soak) for name in COMMANDS],
    indirect=True,
    scope="module",
)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


class Job:
    """A command, its inputs, and what it writes when nothing goes wrong."""

    def __init__(self, name):
        write_set(4, 2)
        write_cfg("batch=2 max_batches=6 burn_in=1 learning_rate=.0001", layers=ONE_LAYER)
        write_model(Path(), Path("shapes.cfg").read_text(), "shapes")
        write_model(Path(), cfg_text("conv filters=8 size=1 | avg | softmax", 8, 8, 3), "kinds")
        write_clip(Path("clip.mp4"), map(numbered, range(6)))
        write_cascade(Path("cascade.xml"))
        shutil.copy("set/images/0-0.png", "new.png")
        self.arguments, self.inputs, calls = COMMANDS[name].split(), contents(), []
        with faults.before_driver_calls(calls.append):
            status, errors = self.run()
        assert status == 0, errors
        self.results = {p: content for p, content in contents().items() if p not in self.inputs}
        self.calls = len(calls)
        assert self.results

    def run(self, fault=None, stdout=None, stderr=None):
        """The exit status and the messages. Any other exception would be a traceback."""
        threads, errors = set(threading.enumerate()), io.StringIO()
        with pytest.MonkeyPatch.context() as patch, Path(os.devnull).open("w") as nowhere:
            use_cache_in(Path("cache").resolve(), patch)
            if self.arguments[0] == "tune":  # one run then fills a round
                patch.setattr("time.perf_counter", itertools.count().__next__)
            patch.setattr(sys, "stdout", stdout or nowhere)
            patch.setattr(sys, "stderr", stderr or errors)
            with pytest.raises(SystemExit) as ending, fault or nullcontext():
                main(self.arguments)
        for thread in set(threading.enumerate()) - threads:  # Ctrl-C may cut the wait for one short
            thread.join(30)
            assert not thread.is_alive()
        return ending.value.code, errors.getvalue()

    def clear(self):
        for path in contents().keys() - self.inputs.keys():
            path.unlink()

    def check_files(self):
        left = contents()
        assert {path: left.pop(path, None) for path in self.inputs} == self.inputs
        for path, content in left.items():
            assert path in self.results, "a temporary file is left"
            assert content == self.results[path] or is_whole(path, self.results[path]), path


def is_whole(path, expected):
    """For files that hold the work so far, or a time."""
    match path.suffix:
        case ".txt" if path.name == "obj.train.txt":
            return all(path.with_name(name).exists() for name in path.read_text().split())
        case ".jsonl" | ".csv":
            content = path.read_bytes()
            return expected.startswith(content) and content.endswith(b"\n")
        case ".json":
            return json.loads(path.read_bytes()) is not None
        case ".mp4":
            with av.open(str(path)) as file:
                return len(list(file.decode())) == file.streams.video[0].frames > 0
        case ".weights":
            return stored_values(path) == stored_values("shapes.weights")
        case ".npz":
            with np.load(path) as arrays:
                return all(arrays[name].size for name in arrays)
    return path.name == "chart.png" and path.read_bytes()[-8:-4] == b"IEND"


@pytest.fixture(scope="module")
def job(request, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("faults"))
        yield Job(request.param)


def moments(job):
    """Among its calls to the driver."""
    return sorted({job.calls * eighth // 8 for eighth in (1, 3, 5, 7)} if job.calls else ())


@every_command
def test_a_full_disk(job):
    sizes = sorted(len(content) for content in job.results.values() if content)
    for room in sorted(
        {0, *(size * 3 // 4 for size in (sizes[0], sizes[len(sizes) // 2], sizes[-1]))}
    ):
        job.clear()
        status, errors = job.run(faults.full_disk(room))
        assert (status, "File too large" in errors) == (1, True), (room, errors)
        job.check_files()
        if job.arguments[0] == "init":  # some of its files would make the next try refuse
            assert contents() == job.inputs


@every_command
def test_a_full_disk_keeps_earlier_results(job):
    job.clear()
    job.run()
    earlier = contents()
    assert job.run(faults.full_disk(0))[0] == 1
    assert contents() == earlier


@every_command
def test_an_unwritable_folder(job):
    job.clear()
    status, errors = job.run(faults.read_only("."))
    assert (status, "Permission denied" in errors) == (1, True), errors
    assert contents() == job.inputs


@every_command
def test_a_lost_device(job):
    for moment in moments(job):
        job.clear()
        status, errors = job.run(faults.lost_device(moment, refused := []))
        assert refused or moment > job.calls // 2  # the count of calls varies a little
        assert status == ("If its driver was reset" in errors) == bool(refused), errors
        job.check_files()


@every_command
@pytest.mark.filterwarnings("ignore::ResourceWarning")  # it can come between `open` and `with`
def test_ctrl_c(job):
    for fault in (*map(faults.ctrl_c, moments(job)), faults.ctrl_c_in_mid_write()):
        job.clear()
        assert job.run(fault)[0] in (0, 1)  # the work may be done by then
        job.check_files()


@every_command
@pytest.mark.parametrize("stream", ["stdout", "stderr"])
@pytest.mark.parametrize("fault", ["closed", "full"])
def test_nowhere_to_print(job, stream, fault):
    job.clear()
    place = faults.closed_pipe() if fault == "closed" else os.open("/dev/full", os.O_WRONLY)
    file = open(place, "w")  # noqa: PTH123, SIM115
    try:
        status, errors = job.run(**{stream: file})
    finally:
        with suppress(OSError):
            file.close()
    assert status in ((0,) if stream == "stderr" else (0, 1))  # some print no results
    if status and (stream, fault) == ("stdout", "full"):
        assert "No space left" in errors
    job.check_files()


def test_training_saves_when_its_listener_fails(tmp_path, monkeypatch):
    """As it does when Ctrl-C has ended the `tee` that keeps the log."""
    monkeypatch.chdir(tmp_path)
    write_set(2, 1)
    write_cfg("batch=2", layers=ONE_LAYER)

    def listen(_):
        raise BrokenPipeError

    with pytest.raises(BrokenPipeError):
        Trainer(DATA, "shapes.cfg").run(listen)
    assert 1 <= Trainer(DATA, "shapes.cfg", resume=True).step < 10


def test_a_pipe_is_written_into_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        with Output(pipe, False, "").writing(durable=True) as temporary:
            temporary.write_bytes(b"weights")
        assert reader.read() == b"weights"
    assert pipe.is_fifo()
