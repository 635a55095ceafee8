"""Whole runs of training, as a user starts them."""

import errno
import re
import signal
import subprocess
import sys
import time
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pyopencl as cl
import pytest
from PIL import Image

from cldarknet import CldarknetError, Detector, Network, Trainer
from cldarknet.formats.darknet.weights import Weights, read_weights, write_weights
from cldarknet.media.images.reader import read_image
from cldarknet.models.darknet.architecture import Architecture
from cldarknet.models.darknet.start import random_weights, starting_weights
from tests.support.builders import ROOT
from tests.support.cards import device_with
from tests.support.commands import names_in, run
from tests.support.shapes import BODY, COLOURS, HEAD, write_cfg, write_pictures, write_set
from tests.support.sweeps import sweep

FILES = "set/shapes.data", "shapes.cfg"
COMMAND = sys.executable, "-m", "cldarknet", "train", *FILES


@pytest.fixture(autouse=True)
def data(workplace):
    write_set()


def trained(output, **options):
    Trainer(*FILES, output=output, **{"steps": 12} | options).run()
    return Path(output, "shapes_final.weights").read_bytes()


def test_a_small_network_learns_from_scratch():
    write_set(300, 40)
    assert "Step 600 of 600" in run("train", *FILES).stdout
    kinds = "best.weights", "final.weights", "last.weights", "resume.npz"
    assert names_in("backup") == ["chart.png", "metrics.csv", *(f"shapes_{k}" for k in kinds)]
    rows = np.genfromtxt("backup/metrics.csv", delimiter=",", names=True)
    assert rows.dtype.names == ("step", "loss", "rate", "map50")
    assert rows["step"].tolist() == list(range(1, 601))
    assert (best := np.nanmax(rows["map50"])) > 0.9
    weights = "backup/shapes_best.weights"
    assert f"mAP@0.5 is {best:.4f}" in run("map", *FILES, weights).stdout

    (new,) = write_pictures("new", 1, seed=5)
    found = Detector(cfg=FILES[1], weights=weights)(new, thresh=0.5)
    assert sorted(found.class_id) == sorted(np.loadtxt(new.with_suffix(".txt"))[:, 0])
    x = cv2.dnn.blobFromImage(read_image(new), 1 / 255, (64, 64))
    peer = cv2.dnn.readNetFromDarknet(FILES[1], weights)
    peer.setInput(x)
    objectness = Network(FILES[1], weights).forward(x)[0][0, 4::7].transpose(1, 2, 0).ravel()
    assert np.abs(peer.forward()[:, 4] - objectness).max() < 1e-3


def test_a_classifier_learns():
    for name, colour in zip(("cat", "catfish"), COLOURS, strict=True):
        Path("pets", name).mkdir(parents=True)
        for number in range(6):
            Image.new("RGB", (70 + 9 * number, 80), colour).save(f"pets/{name}/{number}.jpg")
    Path("pets.txt").write_text("cat\ncatfish\n")
    Path("pets.data").write_text("train=pets\nvalid=pets\nlabels=pets.txt\n")
    layers = "conv filters=8 stride=4 | dropout | avgpool | connected output=2 activation=linear"
    write_cfg("angle=10 aspect=.8 learning_rate=.1", layers=f"{layers} | softmax | cost")
    seen = []
    Trainer("pets.data", "shapes.cfg", steps=100).run(seen.append)
    assert [now.step for now in seen] == list(range(1, 101))
    assert (seen[-1].score, seen[-2].score) == (1, None)
    assert seen[-1].loss < seen[0].loss / 4


def test_the_seed_decides_whether_or_not_photos_are_cached(device):
    write_set(300, 4)  # 6.9 MB of pixels
    write_cfg("mosaic=1 subdivisions=2 hue=.1 exposure=1.5")
    first = trained("a", seed=7)
    assert trained("b", seed=8) != first
    small = device_with(device, max_buffer=6_000_000)
    assert trained("c", seed=7, device=small) == first

    streamed = Trainer(*FILES, output="d", device=small)
    with pytest.raises(CldarknetError, match=r"0-\d+\.png"):
        streamed.run(lambda _: remove_pictures("0-*"))


def remove_pictures(pattern):
    for path in Path("set/images").glob(pattern):
        path.unlink()


def test_valid_pictures_score_the_same_whether_or_not_they_stay_in_memory(device):
    def metrics(output, device, removed):
        write_set()
        with Image.open("set/images/1-3.png") as last:
            last.resize((1920, 1600)).save(last.filename)  # 9.2 MB of pixels
        trainer = Trainer(*FILES, steps=200, output=output, device=device)
        trainer.run(lambda _: remove_pictures(removed))
        return Path(output, "metrics.csv").read_text()

    all_in_memory = metrics("all", device, removed="1-*")
    small = device_with(device, memory=64_000_000)  # an eighth of it is for valid pictures
    assert metrics("three", small, removed="1-[012].png") == all_in_memory
    with pytest.raises(CldarknetError, match=r"1-3\.png"):
        metrics("lost", small, removed="1-3.png")


@pytest.mark.parametrize("fails", [False, True])
def test_steps_go_on_beside_a_save_and_are_reported_after_it(monkeypatch, fails):
    savez, trainer, seen = np.savez, Trainer(*FILES, steps=200), []

    def slowly(path, **entries):
        deadline = time.monotonic() + 60
        while len(entries["rows"]) == 100 and trainer.step < 110:
            assert time.monotonic() < deadline
            time.sleep(0.001)
        if fails:
            raise OSError(errno.ENOSPC, "the disk is full")
        savez(path, **entries)

    def check(now):
        seen.append(now.step)
        if now.score is not None:
            assert len(Path("backup/metrics.csv").read_text().splitlines()) == 1 + now.step

    monkeypatch.setattr(np, "savez", slowly)
    with pytest.raises(CldarknetError, match="full") if fails else nullcontext():
        trainer.run(check)
    assert seen == list(range(1, 100 if fails else 201))
    assert (trainer.step < 200) == fails


def test_the_steps_before_a_divergence_are_reported(monkeypatch):
    """It comes while the save of step 100 still holds them back."""
    write_cfg("max_batches=200 steps=102 scales=1e9 batch=4")
    trainer, seen = Trainer(*FILES), []
    monkeypatch.setattr("os.fsync", lambda _: time.sleep(0.3))
    with pytest.raises(CldarknetError, match=r"diverged at step 10[3-9]") as raised:
        trainer.run(lambda now: seen.append(now.step))
    assert seen == list(range(1, int(re.search(r"step (\d+)", str(raised.value))[1])))


KILL_IN_MID_SAVE = """
import os, pathlib, signal, sys
from cldarknet.cli import main

replace, victim, count = pathlib.Path.replace, sys.argv.pop(), 0

def die_at_the_first_replacement(self, target):
    global count
    count += victim in str(target)
    if count == 1:
        os.truncate(self, 100)
        os.kill(os.getpid(), signal.SIGKILL)
    return replace(self, target)

pathlib.Path.replace = die_at_the_first_replacement
main()
"""


@pytest.mark.parametrize(("victim", "net"), [sweep("_last", "adam=1"), ("_resume", "ema_alpha=.9")])
def test_a_run_killed_in_mid_save_resumes_to_the_same_weights(victim, net):
    """With sizes that change, dropout, and an average that is under way at the kill."""
    layers = f"{BODY} | dropout | {HEAD}"
    write_cfg(f"{net} batch=4 subdivisions=2 mosaic=1 max_batches=9000", "random=1", layers)
    run("train", *FILES, "--steps", "180", "--seed", "3", "--output", "unbroken")
    options = "--steps", "180", "--seed", "3", victim
    killed = subprocess.run([sys.executable, "-c", KILL_IN_MID_SAVE, "train", *FILES, *options])
    assert killed.returncode == -signal.SIGKILL
    assert Network(FILES[1], "backup/shapes_last.weights")
    assert "Resuming after step 100" in run("train", *FILES, "--resume").stderr
    assert names_in("backup") == names_in("unbroken")
    for name in ("shapes_final.weights", "shapes_best.weights", "metrics.csv"):
        assert Path("backup", name).read_bytes() == Path("unbroken", name).read_bytes()


# The first line comes with the score at step 100, or in the long run after half a minute.
@pytest.mark.parametrize("steps", [2500, sweep(1_000_000)])
def test_ctrl_c_saves(steps):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    write_cfg(f"max_batches={steps}")
    with subprocess.Popen(COMMAND, **pipes) as process:
        assert process.stdout.readline().startswith("Step")
        process.send_signal(signal.SIGINT)
        _, errors = process.communicate(timeout=60)
    assert process.returncode == 1
    step = Trainer(*FILES, resume=True).step
    assert f"saved after step {step:,}. Go on with --resume" in errors


def test_format_1_of_the_resume_state_opens():
    """Built here, as docs/training.md describes it."""
    size = sum(spec.size for spec in Architecture(FILES[1]).specs)
    arrays = {f"device_{name}": np.full(size, 0.01, "f4") for name in ("values", "gradients")}
    Path("backup").mkdir()
    fields = {
        "seed": 4,
        "steps": 3,
        "best": 2.0,
        "rows": [[1, 9.0, 0.1, np.nan], [2, 8.0, 0.1, 2.0]],
    }
    np.savez("backup/shapes_resume.npz", format_version=1, **fields, **arrays)
    Trainer(*FILES, resume=True).run()
    assert Path("backup/metrics.csv").read_text().splitlines()[2] == "2,8,0.1,2.000000"
    assert not Path("backup/shapes_best.weights").exists()  # nothing beats the stored best
    np.savez("backup/shapes_resume.npz", format_version=3, **fields, **arrays)
    with pytest.raises(CldarknetError, match="Upgrade cldarknet"):
        Trainer(*FILES, resume=True)


def test_nothing_is_lost_and_zero_steps_is_no_success():
    assert "nothing to resume" in run("train", *FILES, "--resume", status=1).stderr
    assert "cannot write in" in run("train", *FILES, "--output", "shapes.cfg/a", status=1).stderr
    before = trained("backup")
    assert "--force" in run("train", *FILES, status=1).stderr
    assert "has done 12 steps" in run("train", *FILES, "--resume", status=1).stderr
    Path("backup/shapes_resume.npz").write_bytes(b"PK")
    assert "is damaged" in run("train", *FILES, "--resume", status=1).stderr
    assert Path("backup/shapes_final.weights").read_bytes() == before
    own = "backup/shapes_final.weights"
    assert "would replace" in run("train", *FILES, own, "--force", status=1).stderr
    Path("start.weights").write_bytes(before)
    run("train", *FILES, "start.weights", "--force", "--no-map", "--steps", "2")
    assert read_weights("backup/shapes_final.weights", Architecture(FILES[1]).specs).seen == 32
    assert "shapes_best.weights" not in names_in("backup")


def test_a_second_network_keeps_the_firsts_metrics():
    trained("backup", steps=3)
    write_cfg(name="other.cfg")
    Trainer(FILES[0], "other.cfg", steps=2).run()
    tables = "backup/shapes_metrics.csv", "backup/metrics.csv"
    assert [len(Path(table).read_text().splitlines()) for table in tables] == [4, 3]


def test_divergence_stops_and_keeps_the_last_good_checkpoint():
    write_cfg("steps=105 scales=1e9 batch=4")
    message = run("train", *FILES, status=1).stderr
    assert "diverged at step 1" in message
    assert "learning_rate" in message
    assert read_weights("backup/shapes_last.weights", Architecture(FILES[1]).specs).seen == 400


def test_bench_names_a_batch_that_fits():
    too_many = "--batch", "2000", "--profile", "embedded"
    assert "Use --batch" in run("bench", FILES[1], "--train", *too_many, status=1).stderr


def test_freezing_what_has_learned_nothing_is_reported(caplog):
    write_cfg(layers=f"{BODY} stopbackward=1 | {HEAD}")
    Trainer(*FILES)
    assert "freezes layer 0, which has learned nothing" in caplog.text


def test_the_host_runs_ahead_of_the_device(monkeypatch):
    events, enqueue_copy = [], cl.enqueue_copy

    def copy(queue, destination, source, **options):
        event = enqueue_copy(queue, destination, source, **options)
        if getattr(destination, "shape", None) != (1,) or options.get(
            "is_blocking", True
        ):  # not a loss
            return event
        events.append("queue")
        return SimpleNamespace(wait=lambda: events.append("wait") or event.wait())

    monkeypatch.setattr(cl, "enqueue_copy", copy)
    trained("a", steps=3)
    assert events == ["queue", "queue", "wait", "queue", "wait", "wait"]


def test_start_weights():
    ours = Architecture(FILES[1])
    write_cfg(
        layers=f"{BODY} | {HEAD}".replace("=14 ", "=20 ").replace("classes=2", "classes=5"),
        name="b.cfg",
    )
    theirs = random_weights(Architecture("b.cfg")).arrays
    backbone = {spec: values for spec, values in theirs.items() if spec.layer < 2}
    for stored, layers, words in ((theirs, 4, "start afresh: 4"), (backbone, 2, "before layer 2")):
        write_weights("start.weights", Weights(stored, seen=10**9))
        arrays, origin = starting_weights(ours, "start.weights", 0)
        assert f"Loaded {layers} of 5 layers" in origin
        assert words in origin
        loaded = [spec for spec in arrays if np.array_equal(arrays[spec], theirs.get(spec))]
        assert loaded == [spec for spec in ours.specs if spec.layer < layers]
    assert Trainer(*FILES, "start.weights").step == 0
    Path("start.weights").write_bytes(Path("start.weights").read_bytes()[:-8])
    with pytest.raises(CldarknetError, match="runs out in the weights of layer 1"):
        Trainer(*FILES, "start.weights")


def test_the_four_commands():
    write_pictures("my photos", 10)
    Path("my photos/classes.txt").write_text("red\nblue\n")
    write_weights(
        "coco.weights",
        random_weights(Architecture(ROOT / "cfg/yolov4-tiny.cfg")),
    )
    options = "--model", "yolov4-tiny", "--weights", "coco.weights", "--size", "64", "--name", "my"
    said = run("init", "my photos", *options).stdout
    assert "\n  cldarknet train my.data my.cfg my.start.weights\n" in said
    assert "--force" in run("init", "my photos", *options, status=1).stderr
    lists = [set(Path(f"my.{name}.txt").read_text().splitlines()) for name in ("train", "valid")]
    assert (*map(len, lists), len(lists[0] | lists[1])) == (8, 2, 10)
    coarse, fine = Architecture("my.cfg").heads
    assert (coarse.classes, coarse.mask, fine.mask) == (2, (3, 4, 5), (0, 1, 2))
    assert 12 <= np.min(fine.all_anchors) < np.max(fine.all_anchors) <= 27
    assert (
        "Loaded 19 of 21"
        in run("train", "my.data", "my.cfg", "my.start.weights", "--steps", "2").stderr
    )
    assert "mAP@0.5 is" in run("map", "my.data", "my.cfg", "backup/my_best.weights").stdout
    assert names_in("predictions") == ["confusion.png", "precision_recall.png", "report.html"]
    assert (
        "objects"
        in run("detect", "my.cfg", "backup/my_best.weights", "my.names", "my photos/0-0.png").stdout
    )


def test_bench():
    assert '"train": true' in run("bench", "shapes.cfg", "--train", "--json", "-").stdout
