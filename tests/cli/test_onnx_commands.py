"""ONNX and PyTorch files, wherever a user can give a model."""

import json
import shlex
import shutil
from pathlib import Path

import pytest
from PIL import Image

from cldarknet import Classifier, CldarknetError, Detector, Network, darknet, dnn
from tests.support.commands import MODEL, records, run
from tests.support.onnx_models import PHOTO, Design, write_onnx
from tests.support.sweeps import sweep

DESIGNS = {
    "best.onnx": Design(),
    "dynamic.onnx": Design(dynamic=True),
    "yolox.onnx": Design("yolox"),
    "classifier.onnx": Design(task="classify"),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("onnx")
    for name, design in DESIGNS.items():
        write_onnx(made / name, design)
    Image.fromarray(PHOTO[::4, ::4]).save(made / "a.png")
    (made / "classes.txt").write_text("x\ny\nz\n")
    return made


@pytest.fixture(autouse=True)
def files(workplace, folder):
    shutil.copytree(folder, ".", dirs_exist_ok=True)


def scores(*arguments):
    (record,) = records(*arguments, "--no-save")
    return [entry["confidence"] for entry in record["detections"]]


def test_every_way_to_give_the_file_uses_its_own_thresholds():
    shutil.copy("best.onnx", "B.ONNX")
    expected = Detector(weights="best.onnx")("a.png", 0.25, 0.7).confidence.tolist()
    for way in ("a.png B.ONNX", "--model best.onnx a.png", "--weights best.onnx a.png"):
        assert scores(*way.split()) == pytest.approx(expected, abs=1e-5)
    assert len(scores("best.onnx", "a.png", "--nms", "0.45")) < len(expected)


def test_a_file_without_names_says_how_to_give_them():
    assert "with --names" in run("detect", "yolox.onnx", "a.png").stderr
    (record,) = records("yolox.onnx", "classes.txt", "a.png", "--thresh", "0.1")
    assert set() < {entry["label"] for entry in record["detections"]} <= set("xyz")


def test_map_matches_the_files_names_to_the_sets():
    Path("classes.txt").unlink()
    run("detect", "best.onnx", "a.png", "--nms=0.45", "--save-labels", "--no-save", "--output=.")
    lines = Path("a.txt").read_text().splitlines()
    Path("a.txt").write_text("".join(f"{2 - int(line[0])}{line[1:]}\n" for line in lines))
    Path("valid.txt").write_text("a.png\n")
    Path("classes.txt").write_text("kind 2\nkind 1\nkind 0\n")
    Path("set.data").write_text("valid = valid.txt\nnames = classes.txt\n")
    result = run("map", "set.data", "--weights", "best.onnx", "--no-save", "--json", "-")
    assert min(one["ap50"] for one in json.loads(result.stdout)["classes"] if one["truths"]) > 0.5


def test_classify_and_info():
    assert "kind" in run("classify", "--model", "classifier.onnx", "a.png").stdout
    assert "Task classify, 3 named classes" in run("info", "classifier.onnx").stdout
    assert "--thresh 0.25 and --nms 0.7." in run("info", "best.onnx").stdout


@pytest.mark.parametrize("name", [sweep("classifier.onnx"), sweep("dynamic.onnx")])
def test_bench(name):
    result = run("bench", name, "--layers", "--batch", "2", "--json", "-")
    record, is_dynamic = json.loads(result.stdout), name == "dynamic.onnx"
    assert record["layers"]
    assert (record["boxes"] is not None) == ("--size 64x64" in result.stderr) == is_dynamic


def test_a_dynamic_file_is_said_to_shrink_its_input():
    assert "to at most 64x64" in run("detect", "dynamic.onnx", "a.png", "--size", "64").stderr


@pytest.mark.parametrize(
    ("command", "status", "words"),
    [
        ("train a.data best.onnx", 1, "best.onnx is an ONNX model"),
        ("train a.data net.cfg best.onnx", 1, "best.onnx is an ONNX model"),
        ("train a.data yolox-s", 1, "yolox-s is an ONNX model"),
        ("init . --model yolox-s", 1, "yolox-s is an ONNX model"),
        ("bench --train best.onnx", 1, "best.onnx is an ONNX model"),
        ("detector test best.onnx a.png", 1, "best.onnx is an ONNX model"),
        ("export --onnx best.onnx --force", 2, "best.onnx is taken as the model"),
        ("export --opencl best.onnx", 2, "best.onnx is taken as the model"),
        ("export --onnx --model best.onnx --force", 1, "best.onnx is an ONNX model"),
        ("export --onnx yolox-s best.onnx --force", 1, "yolox-s is an ONNX model"),
        ("detect best.onnx net.cfg a.png", 2, "best.onnx or a cfg, but not both"),
        ("detect yolox-s --weights best.onnx a.png", 2, "are given as the model"),
        ("map a.data best.onnx --model yolox-s", 2, "are given as the model"),
        ("detect yolox-s a.png --device nowhere", 1, "no OpenCL device matches"),
        ("detect yolov8n.pt a.png", 1, "yolo export model=yolov8n.pt format=onnx"),
        ("map a.data --model BEST.PT", 1, "yolo export model=BEST.PT format=onnx"),
        ("classify --weights best.pt a.png", 1, "yolo export model=best.pt format=onnx"),
        ("bench yolox_s.pth", 1, "-n yolox-s -c yolox_s.pth --output-name yolox_s.onnx"),
        ("detect yolov8n a.png", 1, "yolo export model=yolov8n.pt format=onnx"),
        ("info yolov11s-seg", 1, "yolo export model=yolo11s-seg.pt format=onnx"),
    ],
)
def test_a_refusal_gives_the_way_out(command, status, words):
    before = Path("best.onnx").read_bytes()
    assert words in run(*command.split(), status=status).stderr
    assert Path("best.onnx").read_bytes() == before


def test_python_gives_the_command_that_exports_a_pytorch_file():
    name = "it's $mine.pt"
    Path(name).write_bytes(b"\x80\x02" + bytes(600))
    for call in (
        lambda: Detector(name),
        lambda: Classifier(weights=name),
        lambda: Network("net.cfg", name),
        lambda: dnn.readNet(name),
        lambda: darknet.load_net_custom(b"net.cfg", name.encode(), 0, 1),
    ):
        with pytest.raises(CldarknetError) as caught:
            call()
        assert shlex.split(str(caught.value).splitlines()[-1])[2] == f"model={name}"


def test_darknets_interfaces_say_what_runs_an_onnx_file():
    for call in (
        lambda: Network("best.onnx", MODEL[1]),
        lambda: Network(MODEL[0], "best.onnx"),
        lambda: dnn.readNet("best.onnx"),
        lambda: darknet.load_net_custom(b"best.onnx", b"best.onnx", 0, 1),
    ):
        with pytest.raises(CldarknetError, match=r"cldarknet\.Detector"):
            call()
