"""`--save-labels` gives a set that labelling tools and `init` take."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from cldarknet.formats.data import read_data
from cldarknet.media.images.reader import read_image
from tests.support.builders import write_square_finder
from tests.support.commands import MODEL, names_in, run
from tests.support.onnx_models import PHOTO, Design, write_onnx
from tests.support.shapes import write_cfg
from tests.support.sweeps import sweep
from tests.support.walks import squares
from tools.clips import write_clip

CENTRES = [(40 + 30 * k, 30 + 10 * k) for k in range(5)]
INDEX = ["classes.txt", "obj.data", "obj.train.txt"]


@pytest.fixture(autouse=True)
def photos(workplace):
    write_square_finder()
    Path("x.names").write_text("square\n")
    Path("photos").mkdir()
    for number, centre in enumerate(CENTRES):
        Image.fromarray(squares(centre)).save(f"photos/{number}.png")


def label(*arguments, status=0):
    return run("detect", *MODEL, "x.names", "--save-labels", *arguments, status=status)


def test_pictures_there_and_back():
    label("photos", "--output", "set", "--save-crops")
    for number, centre in enumerate(CENTRES):
        assert np.array_equal(read_image(f"set/{number}.png"), squares(centre))
        assert np.ptp(read_image(f"set/drawn/{number}.png"), axis=2).max() > 100
        assert np.loadtxt(f"set/{number}.txt")[1:3] * (256, 128) == pytest.approx(centre, abs=2)
    assert Path("set/classes.txt").read_text() == "square\n"
    assert Path("set/obj.train.txt").read_text().split() == names_in("photos")
    keys = Path("set/obj.data").read_text().splitlines()[1:]
    assert keys == ["classes = 1", "names = classes.txt", "train = obj.train.txt"]

    for suffix in "png", "txt":  # as its owner might while correcting the labels
        Path(f"set/0.{suffix}").rename(f"set/new.{suffix}")
    write_cfg()
    result = run("init", "set", "--cfg", "shapes.cfg")
    assert "4 pictures train and 1 validate" in result.stdout
    assert "Warning" not in result.stderr
    assert Path("my.names").read_text() == "square\n"


@pytest.mark.parametrize("task", ["pose", sweep("segment"), sweep("obb")])
def test_a_set_of_other_shapes_says_what_its_lines_hold(task):
    write_onnx(Path("best.onnx"), Design(task=task))
    Image.fromarray(PHOTO[::4, ::4]).save("a.png")
    run("detect", "best.onnx", "a.png", "--save-labels", "--output", "set")
    assert read_data(Path("set/data.yaml"), needs_pictures=False).task == task
    scores = json.loads(run("map", "set", "best.onnx", "--no-save", "--json", "-").stdout)
    assert (
        scores[{"pose": "keypoints", "segment": "masks", "obb": "rotated_boxes"}[task]]["map50"]
        > 0.3
    )


def test_later_runs_keep_the_set():
    label("photos/0.png")
    assert "0.txt exists" in label("photos/0.png", status=1).stderr
    run("detect", *MODEL, "photos/0.png")
    assert np.array_equal(read_image("predictions/0.png"), squares(CENTRES[0]))
    label("photos/1.png")
    assert Path("predictions/obj.train.txt").read_text() == "0.png\n1.png\n"
    Path("predictions/obj.data").write_text("classes = 1\n")
    label("photos/2.png")
    assert Path("predictions/obj.data").read_text() == "classes = 1\n"


def test_frames_are_undrawn_and_come_only_with_saving():
    write_clip(Path("a.mp4"), map(squares, CENTRES[:2]))
    label("a.mp4", "--line", "door=99,0,99,99")
    frames = [f"00000{k}.{suffix}" for k in "01" for suffix in ("jpg", "txt")]
    assert names_in("predictions/a") == [*frames, *INDEX]
    assert np.abs(read_image("predictions/a/000001.jpg") - np.int16(squares(CENTRES[1]))).max() < 60
    label("a.mp4", "photos/0.png", "--no-save", "--output", "bare")
    assert {path.suffix for path in Path("bare").rglob("*.*")} == {".txt"}


def test_a_blurred_set_has_no_bare_picture():
    label("photos/0.png", "--blur")
    assert names_in("predictions") == ["0.png", "0.txt", *INDEX]
    assert np.abs(np.diff(read_image("predictions/0.png")[30].astype(int), axis=0)).max() < 128


def test_label_studios_layout():
    Path("photos").rename("images")
    label("images", "--no-save", "--output", "labels")
    assert Path("classes.txt").read_text() == Path("labels/classes.txt").read_text() == "square\n"


def test_a_picture_may_be_called_classes():
    Path("photos/0.png").rename("photos/classes.png")
    label("photos", "--no-save", "--output", "photos")
    assert np.loadtxt("photos/classes.txt").shape == (5,)
    assert Path("photos/classes.names").read_text() == "square\n"
