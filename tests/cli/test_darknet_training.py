"""`detector train` and `classifier train`, and their weights in Darknet itself."""

import json
import re
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from cldarknet import Trainer
from cldarknet.formats.darknet.weights import Weights, pictures_seen, read_weights, write_weights
from cldarknet.models.darknet.architecture import Architecture
from tests.support.builders import assert_same_boxes
from tests.support.commands import names_in, run
from tests.support.shapes import BODY, write_cfg, write_set

DATA = "set/shapes.data"
TRAIN = "detector", "train", DATA, "shapes.cfg"
LAST = "backup/shapes_last.weights"
ITERATION = (
    r"(?m)^ (\d+): (\d+\.\d{6}), (\d+\.\d{6}) avg loss, (\d\.\d{6}) rate, \d+\.\d{6} seconds, "
    r"(\d+) images, \d+\.\d{6} hours left$"
)
KINDS = "checks", "columns", "rows"


@pytest.fixture(autouse=True)
def data(workplace):
    write_set()
    write_cfg("max_batches=6 burn_in=0 mosaic=1")
    Path(DATA).write_text(Path(DATA).read_text() + "saveweights = 3\n")


def iterations(*arguments):
    return np.array(re.findall(ITERATION, run(*TRAIN, *arguments).stdout), float)


def test_lines_and_files():
    text = run(*TRAIN, "-map", "-dont_show", "-iou_thresh", ".1").stdout
    step, loss, average, rate, images = np.array(re.findall(ITERATION, text), float).T
    assert (step.tolist(), images[-1], rate[0]) == ([1, 2, 3, 4, 5, 6], 96, 0.01)
    assert average[1:] == pytest.approx(0.9 * average[:-1] + 0.1 * loss[1:], abs=2e-6)
    kinds = "3.weights 6.weights best.weights final.weights last.weights resume.npz".split()
    assert names_in("backup") == ["chart.png", "metrics.csv", *(f"shapes_{k}" for k in kinds)]
    scored = run("detector", "map", *TRAIN[2:], LAST, "-iou_thresh", ".1").stdout
    score = re.search(r"\(mAP@0\.10\) = (\S+),", scored)[1]
    assert text.endswith(f"{scored} mean_average_precision (mAP@0.10) = {score}\n")
    assert "Use `detector train`" in run("classifier", *TRAIN[1:], status=1).stderr


def test_the_last_weights_go_on_exactly(monkeypatch):
    iterations()
    unbroken = Path(LAST).read_bytes()
    shutil.rmtree("backup")
    handle = signal.signal
    with monkeypatch.context() as patch:

        def press_ctrl_c_once_it_saves(number, handler):
            earlier = handle(number, handler)
            if number == signal.SIGINT and Path("backup").exists():  # the run is about to begin
                patch.undo()
                signal.raise_signal(number)
            return earlier

        patch.setattr(signal, "signal", press_ctrl_c_once_it_saves)
        assert f"name {LAST} as the weights" in run(*TRAIN, status=1).stderr
    assert iterations(LAST)[:, 0].tolist() == [2, 3, 4, 5, 6]
    assert Path(LAST).read_bytes() == unbroken
    assert len(Path("backup/metrics.csv").read_text().splitlines()) == 7


def test_the_counter_of_the_weights_and_earlier_checkpoints():
    iterations("-map")
    for arguments in ([], [LAST], [LAST, "-clear"], ["backup/shapes_3.weights"]):
        assert "This run would replace" in run(*TRAIN, *arguments, status=1).stderr
    assert iterations(LAST, "--force")[0, 0] == 1  # they have done max_batches

    Path("backup/shapes_resume.npz").unlink()  # as if Darknet had begun the run
    write_cfg()
    good = Trainer(DATA, "shapes.cfg", steps=150, output="good").run()
    arrays = read_weights(good, Architecture("shapes.cfg").specs).arrays
    write_weights("backup/shapes_best.weights", Weights(arrays, seen=5 * 16))
    best = Path("backup/shapes_best.weights").read_bytes()
    write_cfg("max_batches=8 burn_in=0")
    assert iterations("backup/shapes_final.weights", "-map")[:, 0].tolist() == [7, 8]
    assert pictures_seen(LAST) == 8 * 16
    assert Path("backup/shapes_best.weights").read_bytes() == best
    assert iterations("backup/shapes_3.weights", "-clear", "--force")[0, 0] == 1


@pytest.mark.parametrize("kind", ["best", "final", "last", "9"])
def test_going_on_keeps_another_runs_weights(kind):
    iterations()
    other = Trainer(DATA, "shapes.cfg", steps=2, seed=2, output="other").run()
    foreign = shutil.copy(other, f"backup/shapes_{kind}.weights")
    write_cfg("max_batches=9 burn_in=0")
    assert f"{foreign} exists" in run(*TRAIN, "backup/shapes_6.weights", status=1).stderr


def write_patterns(folder, count, seed):
    """The classes differ in texture alone: colours, periods and sizes are random."""
    generator = np.random.default_rng(seed)
    Path(folder).mkdir()
    for number in range(count):
        y, x = np.indices(generator.integers(64, 100, 2)) // generator.integers(5, 10)
        colours = generator.integers(0, 100, (2, 3)) + np.array([[0], [120]])
        pixels = colours[(x + y, x, y)[number % 3] % 2] + generator.integers(30, size=(*x.shape, 3))
        Image.fromarray(pixels.astype(np.uint8)).save(f"{folder}/{number}_{KINDS[number % 3]}.png")


def train_classifier():
    write_patterns("train", 90, 0)
    write_patterns("valid", 30, 1)
    Path("labels.list").write_text("\n".join(KINDS))
    Path("shown.list").write_text("\n".join(KINDS).upper())
    keys = "classes=3 train=train valid=valid labels=labels.list names=shown.list top=2"
    Path("kinds.data").write_text("\n".join(keys.split()))
    layers = f"{BODY} | convolutional filters=3 size=1 activation=linear | avgpool | softmax"
    write_cfg("max_batches=300 max_crop=80", layers=layers)
    files = "kinds.data", "shapes.cfg"
    return run("classifier", "train", *files, "-topk").stdout.splitlines(), (*files, LAST)


@pytest.mark.extended
def test_a_classifier_learns_textures():
    (first, *_, last, score), files = train_classifier()
    form = r"(\d+), (\S+): (\S+), \S+ avg, \S+ rate, \S+ seconds, (\d+) images"
    before, after = (list(map(float, re.fullmatch(form, line).groups())) for line in (first, last))
    assert (after[0], after[1], after[3]) == (300, 53.333, 4800)
    assert after[2] < before[2] / 5
    lines = run("classifier", "valid", *files).stdout.splitlines()
    assert (len(lines), lines[-1]) == (30, "29: top 1: 1.000000, top 2: 1.000000")
    assert score == " accuracy top1 = 1.000000"

    command = "classifier", "predict", *files, "valid/1_columns.png"
    timing, best, _ = run(*command).stdout.splitlines()
    assert re.fullmatch(r"valid/1_columns\.png: Predicted in \S+ milli-seconds\.", timing)
    assert re.fullmatch(r"COLUMNS: 0\.9\d{5}", best)
    assert len(run(*command, "-t", "9").stdout.splitlines()) == 4


def darknet(*arguments):
    assert shutil.which("darknet"), (
        "install Debian's package: tools/install_system_packages.sh darknet"
    )
    return subprocess.run(
        ["darknet", *arguments], capture_output=True, text=True, check=True
    ).stdout


@pytest.mark.extended
def test_debians_darknet_finds_the_same_with_our_weights():
    """Its own yolov3-tiny, made small and narrow, and given two classes."""
    write_set(300, 8)
    text = Path("/usr/share/darknet/cfg/yolov3-tiny.cfg").read_text()
    changes = (
        "batch=16 learning_rate=.003 subdivisions=2 width=64 height=64 burn_in=40 max_batches=500 "
        "steps=400,450 classes=2 random=0 jitter=.1 hue=0 "
        "anchors=12,14,16,20,20,24,30,30,40,40,50,50"
    )
    for change in changes.split():
        text = re.sub(rf"(?m)^{change.split('=')[0]} *=.*", change, text)
    text = re.sub(
        r"filters=(\d+)", lambda n: f"filters={min(int(n[1]), 64)}", text.replace("=255", "=21")
    )
    Path("shapes.cfg").write_text(text)
    run(*TRAIN)

    pictures = sorted(map(str, Path("set/images").glob("1-*")))
    Path("list.txt").write_text("\n".join(pictures) + "\n")
    Path("both.data").write_text("classes=2\nvalid=list.txt\nnames=set/shapes.names\nresults=.\n")
    files = "both.data", "shapes.cfg", LAST
    darknet("detector", "valid", *files)  # it letterboxes, and writes its boxes in VOC's format
    theirs = {Path(picture).stem: [] for picture in pictures}
    for class_id, name in enumerate(("red", "blue")):
        for stem, *row in map(
            str.split, Path(f"comp4_det_test_{name}.txt").read_text().splitlines()
        ):
            theirs[stem].append([class_id, *map(float, row)])
    for picture in pictures:
        run("detector", "test", *files, picture, "-letter_box", "-thresh", ".1", "-out", "o.json")
        ours = []
        for one in json.loads(Path("o.json").read_text())[0]["objects"]:
            x, y, width, height = np.multiply([*one["relative_coordinates"].values()], (96, 80) * 2)
            corners = np.array([x - width / 2, y - height / 2, x + width / 2, y + height / 2]) + 1
            ours.append([one["class_id"], one["confidence"], *corners.clip(1, (96, 80) * 2)])
        expected = np.array([row for row in theirs[Path(picture).stem] if row[1] > 0.1])
        assert len(expected)
        assert_same_boxes(np.array(ours), expected, 5e-3)


@pytest.mark.extended
def test_debians_darknet_classifies_alike_with_our_weights():
    """It letterboxes where we crop, which comes to the same for a square."""
    _, files = train_classifier()
    with Image.open("valid/2_rows.png") as image:
        image.crop((0, 0, 60, 60)).save("square.png")
    theirs = re.findall(r"([\d.]+)%: (\w+)", darknet("classifier", "predict", *files, "square.png"))
    _, *lines = run("classifier", "predict", *files, "square.png").stdout.splitlines()
    for line, (percent, name) in zip(lines, theirs, strict=True):
        assert line.startswith(f"{name}: ")
        assert float(line.split()[1]) == pytest.approx(float(percent) / 100, abs=1e-3)
