"""The commands, as a user types them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from cldarknet import Detector
from tests.support.builders import ROOT, random_pixels
from tests.support.commands import MODEL, names_in, records, run


@pytest.fixture(autouse=True)
def folder(workplace):
    Path("my photos").mkdir()
    for seed, name in enumerate(
        ["a.png", "my photos/2.png", "my photos/10.PNG", "my photos/a.png"]
    ):
        Image.fromarray(random_pixels(80, 60, seed)).save(name)
    Path("my photos/notes.doc").write_text("no picture")
    Path("my photos/._a.png").write_text("no picture")
    Path("net.names").write_text('chat\n"犬"\n[red]\x1b[2J\n', "utf-8")


def test_prints_boxes_and_saves_the_picture(device):
    result = run(
        "detect", "--cfg", MODEL[0], "--weights", MODEL[1], "--names", "net.names", "a.png"
    )
    found = Detector(cfg=MODEL[0], weights=MODEL[1], names="net.names")("a.png")
    assert result.stdout.splitlines()[0] == f"a.png: {len(found)} objects"
    assert len(result.stdout.splitlines()) == 1 + len(found)
    assert "\x1b" not in result.output
    assert device.name in result.stderr
    assert "stretched to 64x32" in result.stderr
    with Image.open("predictions/a.png") as saved:
        assert np.array_equal(saved, found.draw("a.png"))


def test_json_holds_the_apis_result():
    (record,) = records(
        *MODEL, "net.names", "a.png", "--letterbox", "--size", "96x64", "--nms", ".2"
    )
    files = {"cfg": MODEL[0], "weights": MODEL[1], "names": "net.names"}
    found = Detector(**files, letterbox=True, size=(96, 64))("a.png", nms=0.2)
    listed = record.pop("detections")
    assert record == {"source": "a.png", "frame": 0, "time": None, "width": 80, "height": 60}
    assert [entry["label"] for entry in listed] == found.labels
    assert [entry["class_id"] for entry in listed] == found.class_id.tolist()
    assert np.allclose([entry["confidence"] for entry in listed], found.confidence, atol=1e-6)
    assert np.allclose([entry["box"] for entry in listed], found.xyxy, atol=0.01)


def test_files_are_told_apart_in_any_order():
    expected = records(*MODEL, "net.names", "a.png")
    Path("net.cfg").rename("net.cfg.txt")
    Path("net.names").rename("classes.txt")
    Path("a.txt").write_text("0 .5 .5 .1 .1\n")
    assert records("a.png", "a.txt", "classes.txt", "net.weights", "net.cfg.txt") == expected


@pytest.mark.parametrize("source", ["my photos", "my photos/*", "my*/**", "my photos/list.txt"])
def test_folders_globs_and_lists(source):
    listed = '\ufeff2.png\r\n\r\n"my photos\\10.PNG" \r\n# a note\r\nmy photos/a.png'
    Path("my photos/list.txt").write_bytes(listed.encode())
    sources = [record["source"] for record in records(*MODEL, source, "--batch", "2")]
    assert sources == ["my photos/2.png", "my photos/10.PNG", "my photos/a.png"]


def test_every_input_gets_its_own_output():
    Path("A-2.png").write_bytes(Path("a.png").read_bytes())
    run("detect", *MODEL, "a.png", "my photos/a.png", "A-2.png", "--output", "out/new")
    assert names_in("out/new") == ["A-2.png", "a-3.png", "a.png"]
    run("detect", *MODEL, "a.png", "--output", "out/one.jpg")
    assert names_in("out") == ["new", "one.jpg"]


def test_bad_inputs_are_named_and_the_rest_are_done():
    Path("bad.jpg").write_text("no picture")
    sources = "bad.jpg", "a.png", "gone.png", "*.gif", "my photos/2.png"
    result = run("detect", *MODEL, *sources, "--json", "out.json", status=1)
    assert all(name in result.stderr for name in ("bad.jpg", "gone.png", "*.gif", "3 failed"))
    assert names_in("predictions") == ["2.png", "a.png"]
    assert len(Path("out.json").read_text().splitlines()) == 2


def test_classes_by_name_or_number():
    def ids(*options):
        (record,) = records(*MODEL, "net.names", "a.png", "--thresh", "0.1", *options)
        return {entry["class_id"] for entry in record["detections"]}

    assert (ids(), ids("--classes", "Chat, 2")) == ({0, 1, 2}, {0, 2})


def test_labels():
    (record,) = records(*MODEL, "a.png", "--save-labels", "--no-save", "--thresh", "0.1")
    assert names_in("predictions") == ["a.txt", "classes.txt"]
    rows, best = np.loadtxt("predictions/a.txt"), record["detections"][0]
    left, top, right, bottom = np.array(best["box"]) / [80, 60, 80, 60]
    expected = best["class_id"], (left + right) / 2, (top + bottom) / 2, right - left, bottom - top
    assert np.allclose(rows[0], expected, atol=1e-3)
    assert len(np.unique(rows[:, 1:], axis=0)) == len(rows) < len(record["detections"])


@pytest.mark.parametrize(
    ("victim", "options"),
    [
        ("a.png", ["--output", "."]),
        ("a.txt", ["--output", ".", "--no-save", "--save-labels"]),
        ("my photos/a.png", ["--output", "my photos/a.png"]),
        ("a.txt", ["--json", "a.txt"]),
        ("my photos/2.png", ["--json", "my photos/2.png"]),
    ],
)
def test_only_force_replaces_a_users_file(victim, options):
    Path("a.txt").write_text("drawn by hand")
    before = Path(victim).read_bytes()
    assert "--force" in run("detect", *MODEL, "a.png", *options, status=1).stderr
    assert Path(victim).read_bytes() == before
    run("detect", *MODEL, "a.png", *options, "--force")
    assert Path(victim).read_bytes() != before


def test_force_for_labels_does_not_draw_over_the_pictures():
    before = Path("a.png").read_bytes()
    run("detect", *MODEL, "a.png", "--output", ".", "--save-labels", "--force", status=1)
    assert Path("a.png").read_bytes() == before


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif"])
def test_earlier_results_are_replaced_but_not_by_nothing(suffix):
    options = "--output", f"predictions/a{suffix}", "--json", "out.json"
    for _ in range(2):
        run("detect", *MODEL, "a.png", *options)
    run("detect", *MODEL, "typo.png", *options, status=1)
    assert json.loads(Path("out.json").read_text())["source"] == "a.png"
    assert len(records(*MODEL, "**", "--no-save")) == 4  # the results are no inputs


def test_a_stray_text_file_does_not_replace_the_names():
    Path("classes.txt").write_text("x\ny\nz\n")
    result = run("detect", *MODEL, "net.names", "a.png", "classes.txt", "--thresh", "0.1")
    assert "classes.txt lists no pictures" in result.stderr
    assert "chat" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([*MODEL], 2, "name a picture"),
        (["net.cfg", "a.png"], 2, "--weights is missing"),
        (["--cfg", "net.weights", "--weights", "net.cfg", "a.png"], 2, "--cfg takes a cfg"),
        ([*MODEL, "--model", "yolov4", "a.png"], 2, "not both"),
        ([*MODEL, "a.png", "--size", "big"], 2, "not a size"),
        ([*MODEL, "a.png", "--size", "72"], 1, "64x64 or 80x80"),
        ([*MODEL, "net.names", "a.png", "--classes", "cat"], 2, "Did you mean 'chat'"),
        ([*MODEL, "my photos", "--output", "one.jpg"], 2, "must be a folder"),
        ([*MODEL, "a.png", "--output", "net.cfg/out"], 1, "cannot write in"),
        (["net.cfg", "gone.weights", "a.png"], 1, "cannot read gone.weights"),
        (["yolov4-tiny", "a.png"], 1, "could not download"),
    ],
)
def test_wrong_use(arguments, status, message):
    result = run("detect", *arguments, status=status)
    assert message in result.stderr
    assert not result.stdout


def test_any_name_in_an_ascii_terminal():
    Path("a.png").rename("犬.png")
    command = sys.executable, "-m", "cldarknet", "detect", *MODEL, "net.names", "犬.png"
    environment = os.environ | {
        "PYTHONIOENCODING": "ascii",
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    assert subprocess.check_output(command, env=environment).startswith(b"\\u72ac.png: ")
    assert names_in("predictions") == ["犬.png"]


def test_info():
    text = run("info", "yolov4-tiny").stdout
    assert "38 layers, 6,062,814 parameters (24.3 MB), 6.908 GFLOP" in text
    assert text.splitlines()[2].split() == "0 convolutional 3x3/2 leaky 208x208x32 992 74.8".split()
    assert "fits" in run("info", *MODEL).stdout


def test_devices(device):
    text = run("devices").stdout
    assert device.name in text
    assert f"The default is {device.index}." in text


def test_bench(device):
    record = json.loads(run("bench", "net.cfg", "--batch", "2", "--json", "-").stdout)
    assert (record["device"], record["size"], record["boxes"]) == (device.name, [64, 32], 30)
    assert record["pictures_per_second"] == pytest.approx(2000 / record["median_ms"])


def test_the_wheel_detects_outside_the_checkout(tmp_path):
    python = sys.executable, "-m"
    subprocess.run([*python, "build", "--no-isolation", "--outdir", "dist", ROOT], check=True)
    (wheel,) = Path("dist").glob("*.whl")
    install = "pip", "install", "--no-index", "--no-deps", "--target", "site", wheel
    subprocess.run([*python, *install], check=True)

    def output(*command):
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
        return subprocess.check_output(command, env=environment, text=True)

    code = "from cldarknet.base.resources import SAMPLE_PHOTO; print(SAMPLE_PHOTO)"
    photo = output(sys.executable, "-c", code).strip()
    assert Path(photo).is_relative_to(tmp_path.resolve())
    line = output("site/bin/cldarknet", "detect", photo, "--json", "-")
    assert [json.loads(line)] == records(photo)
    assert json.loads(line)["detections"][0]["label"] == "person"
    assert "162 layers" in output("site/bin/cldarknet", "info", "yolov4")
