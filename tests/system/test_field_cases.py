"""Situations that users meet, from the command or the class down, where no other file has them."""

import io
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

from cldarknet import CldarknetError, Detections, Detector, Network, Trainer, devices
from cldarknet.data.reader import read_dataset
from cldarknet.formats.data import read_data
from cldarknet.media.images.reader import as_pixels
from cldarknet.models.darknet.architecture import Architecture
from cldarknet.train.augment.preview import augmented
from tests.support.builders import (
    TINY_DETECTOR,
    assert_same_detections,
    cfg_text,
    random_pixels,
    write_model,
)
from tests.support.cards import device_with
from tests.support.commands import MODEL, records, run, start
from tests.support.shapes import write_cfg, write_pictures, write_set

pytestmark = pytest.mark.usefixtures("workplace")

FILES = "set/shapes.data", "shapes.cfg"
SMALL = "conv filters=7 stride=16 activation=linear | yolo classes=2 anchors=20,20"


def test_a_cost_layer_changes_no_answer():
    x, layers = np.ones((1, 8, 6, 10)), "conv filters=4 | avgpool | softmax"
    plain = Network(*write_model(Path(), cfg_text(layers))).forward(x)
    Path("net.cfg").write_text(cfg_text(f"{layers} | cost type=sse"))
    assert np.array_equal(Network(*MODEL).forward(x), plain)


def test_a_grey_network_takes_colour_pictures():
    cfg, weights = write_model(Path(), TINY_DETECTOR.replace("channels=3", "channels=1"))
    detector, grey = Detector(cfg=cfg, weights=weights), random_pixels(64, 32)[:, :, 0]
    Image.fromarray(grey).convert("RGBA").save("a.png")
    assert_same_detections(detector("a.png", 0.1), detector(grey, 0.1))


def test_a_turned_photo_is_the_upright_one_in_detection_drawing_and_training(device):
    (path,) = write_pictures("set", 1)
    Path("a.data").write_text("train=set")
    write_cfg()

    def seen():
        (record,) = records(*MODEL, str(path), "--thresh", "0.1")
        examples = read_dataset("a.data", ["train"], decode=True).train
        inputs, _ = augmented(Architecture("shapes.cfg"), examples, device, 1)
        return record, as_pixels("predictions/0-0.png").tobytes(), inputs.tobytes()

    upright, exif = seen(), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(as_pixels(path))).save(path, exif=exif)
    assert upright[0]["detections"]
    assert seen() == upright


@pytest.mark.parametrize(
    ("mode", "options"),
    [("RGB", {}), ("L", {}), ("CMYK", {}), ("RGB", {"restart_marker_blocks": 1})],
)
def test_a_jpeg_may_lack_its_end_marker_but_no_row(mode, options):
    encoded, path = io.BytesIO(), Path("a.jpg")
    Image.fromarray(random_pixels(48, 32)).convert(mode).save(encoded, "jpeg", quality=9, **options)
    path.write_bytes(whole := encoded.getvalue())
    clean, refused = as_pixels(path), 0
    for missing in range(1, len(whole) - whole.index(b"\xff\xda")):
        path.write_bytes(whole[:-missing])
        try:
            pixels = as_pixels(path)
        except CldarknetError:
            assert missing > 2
            refused += 1
        else:  # the cut may lie within the last block, whose colour spreads by a pixel
            kept = np.s_[:, :] if missing <= 2 else np.s_[:, :31]
            assert np.array_equal(pixels[kept], clean[kept])
            assert np.array_equal(pixels[:15], clean[:15])
    assert refused > 50


def test_a_jpeg_whose_download_left_zeros_is_refused():
    Image.fromarray(random_pixels(64, 64)).save("a.jpg", quality=100)
    whole, clean = Path("a.jpg").read_bytes(), as_pixels("a.jpg")
    Path("a.jpg").write_bytes(whole + bytes(999))  # as some cameras pad it
    assert np.array_equal(as_pixels("a.jpg"), clean)
    Path("a.jpg").write_bytes(whole[:3000].ljust(len(whole), b"\0"))
    with pytest.raises(CldarknetError, match="is damaged"):
        as_pixels("a.jpg")


def test_tiles_are_counted_in_a_terminal():
    terminal = {"TTY_COMPATIBLE": "1", "TTY_INTERACTIVE": "1", "TERM": "xterm", "COLUMNS": "80"}
    Image.fromarray(random_pixels(112, 32)).save("a.png")
    with start("a.png", "--tile", env=os.environ | terminal, encoding="utf-8") as process:
        shown = process.communicate()[1]
    assert process.returncode == 0, shown
    assert re.search(r"Tiles.*\d/3", shown)


def test_what_stands_in_a_pictures_place_is_named():
    first = Image.fromarray(random_pixels(8, 8))
    first.save("drawing.jpg", "eps")  # Pillow would run it in Ghostscript
    Path("page.jpg").write_text("<!DOCTYPE html>")
    for name, message in (("drawing.jpg", "in EPS format"), ("page.jpg", "a web page")):
        with pytest.raises(CldarknetError, match=f"{name} is {message}"):
            as_pixels(name)


def test_a_name_that_no_font_can_draw_is_reported_once(caplog):
    box, name = np.array([[9, 40, 90, 90]], np.float32), "\U0010fffd\u0378"
    for side in (100, 900):
        found = Detections(box * side / 100, np.ones(1, "f4"), np.zeros(1, "i4"), [name])
        assert found.draw(np.zeros((side, side, 3), np.uint8)).any()
    assert caplog.text.count("no font was found") == 1


def test_a_set_with_no_boxes_in_a_batch_prints_no_nan():
    write_set(2, 1)
    write_cfg("batch=2 max_batches=2", layers=SMALL)
    for label in Path("set/labels").glob("0-*"):
        label.write_text("")
    Path("set/labels/0-0.txt").write_text("0 .5 .5 .0001 .0001")  # under a pixel, so dropped
    text = run("detector", "train", *FILES, "-map").stdout + Path("backup/metrics.csv").read_text()
    assert "avg loss" in text
    assert "nan" not in text.lower()


def test_the_weights_are_saved_before_an_evaluation_that_fails(device):
    write_set(2, 1)
    write_cfg("batch=2", layers=SMALL)
    valid = Path("set/images/1-0.png")
    Image.new("1", (1920, 1600)).save(valid)  # too large to be read ahead and kept in memory
    small = device_with(device, memory=64_000_000)
    trainer = Trainer(*FILES, steps=2, output="new/folder", device=small)
    assert Path("new/folder").is_dir()
    valid.unlink()
    with pytest.raises(CldarknetError, match=valid.name):
        trainer.run()
    assert Network(FILES[1], "new/folder/shapes_last.weights")


def test_no_score_is_too_low_to_report(detector):
    scores = detector(random_pixels(64, 32), thresh=0, nms=0).confidence
    assert len(scores) == 8 * 4 * 2 * 3  # every class of every anchor in every cell
    assert scores.min() < 0.2


@pytest.mark.extended
def test_bench_compares_every_device():
    lines = run("bench", "net.cfg", "--device", "all", "--json", "-").stdout.splitlines()
    assert [json.loads(line)["device"] for line in lines] == [one.name for one in devices()]


@pytest.mark.extended
def test_a_warning_that_only_a_later_rank_has_is_shown_once():
    write_set(2, 1)
    write_cfg("batch=2 colour=1", layers=SMALL)
    shutil.copytree("set", "elsewhere/set")
    write_cfg("batch=2 colour=1 flavour=1", layers=SMALL, name="elsewhere/shapes.cfg")
    mpiexec = Path(sysconfig.get_path("scripts"), "mpiexec")
    rank = "-n", "1", sys.executable, "-m", "cldarknet", "train", *FILES, "--steps", "1"
    command = mpiexec, *rank, ":", "-wdir", Path("elsewhere").resolve(), *rank
    said = subprocess.run(command, capture_output=True, text=True, check=True, timeout=200).stderr
    (own,) = (line for line in said.splitlines() if "no option 'flavour'" in line)
    assert own.startswith("Warning: rank 1: ")
    assert said.count("no option 'colour'") == 1


def test_files_in_the_wrong_order_from_python():
    with pytest.raises(CldarknetError, match="is a weights file, but the cfg goes here"):
        Network(*MODEL[::-1])


def test_an_export_whose_paths_are_of_another_machine():
    write_cfg()
    write_pictures("x/train/images", 2, labels="x/train/labels")
    Path("x/data.yaml").write_text("train: /content/x/train/images\nnames: [red, blue]")
    assert "/images, which is not there" in run("check", "x/data.yaml", status=1).stderr
    run("init", "x", "--cfg", "shapes.cfg")
    assert read_data("my.data").names == ["red", "blue"]


def test_names_from_a_yaml_and_classes_in_several_options():
    Image.fromarray(random_pixels(80, 60)).save("a.png")
    Path("data.yaml").write_text("train: gone\nnames: [no, '007', c]\n")
    options = "--thresh", "0.1", "--classes", "no", "--classes", "007"
    (record,) = records(*MODEL, "data.yaml", "a.png", *options)
    assert {entry["label"] for entry in record["detections"]} == {"no", "007"}


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["a.png"], 2, "Try: cldarknet detect a.png"),
        (["detct", "a.png"], 2, "Did you mean 'detect'"),
        (["detect", "yolov8n.engine", "a.png"], 2, "another framework's model"),
        (["detect", *MODEL, ""], 1, "name is empty"),
        (["detect", *MODEL, "a.png", "--output", "boxes.json"], 2, "use --json"),
        (["detect", *MODEL, "a.png", "--names", "obj.data"], 2, "--names takes class names"),
        (["detector", "test", "a.txt", *MODEL[::-1]], 2, "CFG takes a cfg, but net.weights is"),
        (["classifier", "train", "net.cfg", "a.txt"], 2, "DATA takes a data set's description"),
        (["init", "net.weights"], 1, "is not a folder"),
    ],
)
def test_a_newcomers_mistake(arguments, status, message):
    assert message in run(*arguments, status=status).stderr
