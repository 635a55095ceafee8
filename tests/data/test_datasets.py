"""Data sets as people lay them out and get them wrong, and their augmentation."""

import colorsys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from cldarknet.data.anchors import fit_anchors
from cldarknet.data.reader import read_dataset
from cldarknet.models.darknet.architecture import Architecture
from cldarknet.train.augment.augmentation import Augmentation
from cldarknet.train.augment.preview import augmented
from tests.support.commands import run
from tests.support.shapes import COLOURS, write_cfg, write_pictures, write_set

DATA = "set/shapes.data"


@pytest.fixture(autouse=True)
def data(workplace):
    write_set()


def scanned(path=DATA):
    dataset = read_dataset(path, decode=True)
    assert not dataset.problems
    return dataset.names, dataset.train, dataset.valid


def test_files_as_windows_saves_them():
    _, clean, _ = scanned()
    for path in (DATA, "set/train.txt", "set/shapes.names", "set/labels/0-0.txt"):
        text = (
            Path(path)
            .read_text()
            .replace("/", "\\")
            .replace("\n", " \r\n\r\n")
            .replace("train =", "Train=")
        )
        Path(path).write_bytes(("\ufeff" + text.rstrip()).encode())
    names, train, _ = scanned()
    assert names == ["red", "blue"]
    assert all(np.array_equal(a.boxes, b.boxes) for a, b in zip(train, clean, strict=True))


@pytest.mark.parametrize(
    ("pictures", "labels", "file", "text"),
    [
        (
            "{}/images",
            "{}/labels",
            "data.yaml",
            "train: ../train/images\nval: ../valid/images\nnc: 2\nnames: [no, '007']",
        ),
        (
            "images/{}",
            "labels/{}",
            "data.yaml",
            "path: .\ntrain: train.txt\nvalid: valid.txt\nnames:\n  1: 007\n  0: no",
        ),
        (
            "obj_{}_data",
            None,
            "obj.data",
            "train = data/train.txt\nvalid = data/valid.txt\nnames = data/obj.names",
        ),
        (
            "my photos/{}",
            None,
            "a.data",
            "train = my photos/train # all\nvalid = valid.txt\nnames = obj.names",
        ),
    ],
    ids=["Roboflow", "CVAT for Ultralytics", "CVAT for Darknet", "spaces"],
)
def test_exports(pictures, labels, file, text):
    for seed, part in enumerate(("train", "valid")):
        paths = write_pictures(
            f"x/{pictures.format(part)}", 3 - seed, seed, labels and f"x/{labels.format(part)}"
        )
        Path(f"x/{part}.txt").write_text("".join(f"data/{p.relative_to('x')}\n" for p in paths))
    Path("x/obj.names").write_text("no\n007\n")
    Path("x", file).write_text(text)
    names, train, valid = scanned(f"x/{file}")
    assert (names, [len(e.boxes) for e in train], len(valid)) == (["no", "007"], [2] * 3, 2)
    assert "3 pictures train and 2 validate" in run("init", "x", "--cfg", "shapes.cfg").stdout
    assert [len(part) for part in scanned("my.data")] == [2, 3, 2]


@pytest.mark.parametrize("start", ["", "../"])
def test_a_yaml_never_takes_the_working_directorys_pictures(start):
    write_pictures("train/images", 5, labels="train/labels")
    write_pictures("x/train/images", 2, labels="x/train/labels")
    Path("x/cells.yaml").write_text(f"train: {start}train/images\nval: train.txt\nnames: [a, b]")
    Path("x/train.txt").write_text("train/images/0-1.png")
    _, train, (valid,) = scanned("x/cells.yaml")
    assert (len(train), valid.image) == (2, Path("x/train/images/0-1.png"))
    assert "2 pictures train and 1 validate" in run("init", "x", "--cfg", "shapes.cfg").stdout


@pytest.mark.parametrize("parts", [("Train", "validation"), ("images/train2017", "images/val2017")])
def test_init_keeps_a_split_and_asks_which_names(parts, monkeypatch):
    for seed, part in enumerate(parts):
        write_pictures(f"set #2/{part}", 3 + seed, seed)
    Path(f"set #2/{parts[0]}/classes.txt").write_text("red\nblue\n")
    Path("set #2/coco.names").write_text("person\nbicycle\ncar\n")
    command = "init", "set #2", "--cfg", "shapes.cfg", "--name", "sub/q"
    assert "Choose with --names" in run(*command, status=1).stderr
    Path("set #2/coco.names").unlink()
    assert "3 pictures train and 4 validate (as in" in run(*command).stdout
    monkeypatch.chdir("set")
    names, train, valid = scanned("../sub/q.data")
    assert (names, len(train), len(valid)) == (["red", "blue"], 3, 4)


def test_anchors_for_a_region_are_in_cells():
    layers = "conv filters=7 stride=16 | region classes=2 anchors=1,1"
    write_cfg(layers=layers)
    numbers = run("anchors", DATA, "shapes.cfg").stdout.split("=")[1].split(",")
    assert np.allclose(list(map(float, numbers)), [25.5 / 96 * 4, 25.5 / 80 * 4], atol=0.15)


FAULTS = {
    "0 48 40 20 20": "in pixels",
    "0 0,5 0,5 0,2 0,2": "decimal commas",
    "0,0.5,0.5,0.2,0.2": "separated by spaces",
    "0 0.5 0.5 0.2": "4 columns",
    "0 .1 .1 .5 .1 .5 .5 .9": "no box and no polygon",
    "2 0.5 0.5 0.2 0.2": "there is no class 2",
    "red 0.5 0.5 0.2 0.2": "five numbers",
    "0 nan 0.5 0.2 0.2": "not finite",
    "0 0.5 0.5 0 0.2": "no size",
}


def test_check_names_every_problem_and_train_refuses():
    Path("set/labels/0-1.txt").write_text(text := "\n".join(FAULTS))
    Path("set/labels/0-2.txt").unlink()
    Path("set/labels/0-3.txt").write_text("")
    Path("set/images/0-4.png").write_text("no picture")
    Path("set/images/0-5.png").unlink()
    lines = run("check", DATA, "shapes.cfg", status=1).stdout.splitlines()
    for number, reason in enumerate(FAULTS.values(), 1):
        assert any(f"0-1.txt, line {number}: " in line and reason in line for line in lines)
    for words in ("1 of 11 pictures", "0-4.png is not a picture", "train.txt, line 6: there is no"):
        assert any(words in line for line in lines)
    assert lines[-1] == "15 pictures: 10 errors, 2 warnings."
    assert Path("predictions/samples.jpg").exists()
    assert "line 1: it seems to be in pixels" in run("train", DATA, "shapes.cfg", status=1).stderr
    assert not Path("backup").exists()
    assert Path("set/labels/0-1.txt").read_text() == text


def test_no_labels_at_all_is_an_error():
    Path("set/labels").rename("set/other")
    assert "has labels, such as 0-0.txt" in run("train", DATA, "shapes.cfg", status=1).stderr


def test_difficult_objects_from_a_folder_or_a_list():
    Path("set/difficult").mkdir()
    Path("set/difficult/1-2.txt").write_text("1 .5 .5 .1 .1\n")
    assert [len(e.difficult) for e in scanned()[2]] == [0, 0, 1, 0]
    Path("set/difficult").rename("hard")
    Path("hard.txt").write_text("".join(f"hard/1-{number}.png\n" for number in range(4)))
    Path(DATA).write_text(Path(DATA).read_text() + "difficult = hard.txt\n")
    assert [len(e.difficult) for e in scanned()[2]] == [0, 0, 1, 0]


def test_anchors():
    centres = np.array([[10, 20], [60, 30], [90, 150]])
    sizes = centres.repeat(50, axis=0) * np.random.default_rng(0).uniform(0.9, 1.1, (150, 2))
    anchors, overlap = fit_anchors(sizes, 3)
    assert np.allclose(anchors, centres, rtol=0.03)
    assert overlap > 0.88
    assert run("anchors", DATA, "shapes.cfg").stdout.count(",") == 3


@pytest.mark.parametrize("net", ["", "mosaic=1", "letter_box=1", "mosaic=1 letter_box=1"])
def test_boxes_follow_their_pixels(device, net):
    write_cfg(net, "resize=1.5")
    inputs, truths = augmented(Architecture("shapes.cfg"), scanned()[1], device, 48)
    for x, own in zip(inputs, truths, strict=True):
        redness = x[0] - x[2]
        unexplained = np.abs(redness) > 0.5
        for (*centre, width, height), class_id in own.tolist():
            half = np.array([width, height]) / 2
            (left, top), (right, bottom) = np.round(
                64 * np.array([centre - half, centre + half])
            ).astype(int)
            inside = redness[top + 1 : max(bottom - 1, 0), left + 1 : max(right - 1, 0)]
            assert (inside * (1 - 2 * class_id) > 0.5).all()
            unexplained[max(top - 1, 0) : bottom + 1, max(left - 1, 0) : right + 1] = False
        assert not unexplained[1:-1, 1:-1].sum() > 30  # a sliver under a pixel wide is dropped
    assert max(map(len, truths)) > 2 if "mosaic" in net else max(map(len, truths)) == 2


def test_mixup_is_the_mean_of_two_with_both_labels(device):
    write_cfg("mixup=1", "max=3")
    inputs, truths = augmented(Architecture("shapes.cfg"), scanned()[1], device, 32)
    assert set(map(len, truths)) == {2, 3}
    for x, own in zip(inputs, truths, strict=True):
        halves = np.abs(np.abs(x[0] - x[2]) - 0.39) < 0.1
        assert (halves.mean() > 0.03) == (len(own) == 3)


def test_colours_stay_within_their_ranges(device):
    Image.new("RGB", (96, 80), (120, 60, 70)).save("set/images/0-0.png")
    write_cfg("hue=.2 saturation=1.5 exposure=2")
    inputs, _ = augmented(Architecture("shapes.cfg"), scanned()[1][:1], device, 200)
    hue, saturation, value = np.transpose([colorsys.rgb_to_hsv(*x[:, 9, 9]) for x in inputs])
    own = colorsys.rgb_to_hsv(120 / 255, 60 / 255, 70 / 255)
    changes = (
        ((hue - own[0] + 0.5) % 1 - 0.5) / 0.2,
        np.log(saturation / own[1]) / np.log(1.5),
        np.log2(value / own[2]),
    )
    assert np.allclose([np.min(changes, axis=1), np.max(changes, axis=1)], [[-1], [1]], atol=0.07)


def test_large_photos_are_shrunk_and_keep_their_place(device):
    pixels = np.zeros((900, 1200, 3), np.uint8)
    pixels[:450, :300] = COLOURS[0]
    Image.fromarray(pixels).save("set/images/0-0.png")
    Path("shapes.cfg").write_text(
        Path("shapes.cfg")
        .read_text()
        .replace("jitter=.1", "jitter=0")
        .replace("[net]", "[net]\nflip=0")
    )
    (x,), _ = augmented(Architecture("shapes.cfg"), scanned()[1][:1], device, 1)
    assert np.argwhere(x[0] > 0.45).max(axis=0).tolist() == [31, 15]


def test_random_sizes():
    Path("shapes.cfg").write_text(
        Path("shapes.cfg").read_text().replace("=64", "=416") + "\nrandom=1"
    )
    sides = [
        Augmentation(Architecture("shapes.cfg")).size_at(s, 900, 0)[0] for s in range(1, 901, 5)
    ]
    assert sides[::2] == sides[1::2]
    assert set(sides) == set(range(320, 609, 32))
    assert {*sides[:2], *sides[-20:]} == {608}
