"""Many threads and processes at once, and programs that end while work is under way."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from PIL import Image

from cldarknet import CldarknetError, Detector, Trainer
from cldarknet.base.output import Output
from tests.support.builders import assert_same_detections, random_pixels
from tests.support.commands import MODEL, names_in, records, start
from tests.support.shapes import write_cfg, write_set
from tests.support.sweeps import few_and_many
from tools.clips import LiveServer, numbered, write_clip

pytestmark = pytest.mark.usefixtures("workplace")
LOAD = "import cldarknet; detector = cldarknet.Detector(cfg='net.cfg', weights='net.weights')\n"


@few_and_many(8, 400)
def test_threads_load_detect_and_stream_at_once(detector, count):
    write_clip(Path("a.mp4"), map(numbered, range(5)))
    pictures = [random_pixels(30 + seed, 50, seed) for seed in range(5)]
    jobs = [
        lambda: [Detector(cfg=MODEL[0], weights=MODEL[1])(one) for one in pictures],
        lambda: [detector(one) for one in pictures],
        lambda: detector.batch(pictures, batch=2),
        lambda: [frame.detections for frame in detector.stream("a.mp4")],
    ]
    expected = [job() for job in jobs]
    with ThreadPoolExecutor(32) as pool:
        for number, found in enumerate(pool.map(lambda k: jobs[k % 4](), range(count))):
            for pair in zip(found, expected[number % 4], strict=True):
                assert_same_detections(*pair)


@pytest.mark.soak
def test_processes_share_an_empty_cache_and_one_output(tmp_path):
    Image.fromarray(random_pixels(70, 50)).save("a.png")
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    processes = [start("a.png", env=environment) for _ in range(8)]
    answers = [process.communicate(timeout=600) for process in processes]
    assert [process.returncode for process in processes] == [0] * 8, answers
    assert len({lines for lines, _ in answers}) == 1
    drawn = Path("predictions/a.png").read_bytes()
    assert records(*MODEL, "a.png")[0]["detections"]
    assert Path("predictions/a.png").read_bytes() == drawn
    assert names_in("predictions") == ["a.png"]
    assert not list(tmp_path.rglob(".partial*"))


def test_two_writers_never_mix_a_checkpoint():
    with pytest.raises(CldarknetError, match="cannot write a"):  # noqa: PT012, SIM117
        with Output("a", False, "").writing(True) as slow, slow.open("wb", buffering=0) as file:
            file.write(b"11")
            with Output("a", False, "").writing(durable=True) as quick:
                quick.write_bytes(b"22")
            file.write(b"11")
    assert Path("a").read_bytes() == b"22"


def test_a_second_run_leaves_the_firsts_checkpoints_alone():
    write_set(2, 1)
    write_cfg("batch=2 max_batches=2")
    first, second = (Trainer("set/shapes.data", "shapes.cfg", seed=seed) for seed in (1, 2))
    first.run()
    saved = {path: path.read_bytes() for path in Path("backup").iterdir()}
    with pytest.raises(CldarknetError, match="written by another process"):
        second.run()
    assert {path: path.read_bytes() for path in Path("backup").iterdir()} == saved


def test_a_stream_may_outlive_the_main_thread_or_be_left_open():
    write_clip(Path("a.mp4"), map(numbered, range(200)))
    program = LOAD + (
        "import sys, threading\n"
        "left_open = detector.stream('a.mp4'); next(left_open)\n"
        "live = detector.stream(sys.argv[1]); next(live)\n"
        "def watch():\n"
        "    threading.main_thread().join()\n"
        "    print(sum(1 for _ in detector.stream('a.mp4')))\n"
        "threading.Thread(target=watch).start()"
    )
    with LiveServer() as server:
        command = sys.executable, "-c", program, server.address
        ended = subprocess.run(command, capture_output=True, timeout=120)
    assert (ended.returncode, ended.stdout.strip(), ended.stderr) == (0, b"200", b"")
