"""The docs: their examples run, their links lead somewhere, and their references are whole."""

import re
import shlex
import shutil
from dataclasses import replace
from functools import cache
from pathlib import Path

import click
import cv2
import numpy as np
import onnxruntime
import pytest
from PIL import Image

import cldarknet
from cldarknet import dnn
from cldarknet.base.downloads import checksum, model_folder
from cldarknet.base.resources import SAMPLE_PHOTO
from cldarknet.cli import main
from cldarknet.data.reader import read_dataset
from cldarknet.models import catalogue as models
from tests.support.builders import ROOT, write_model
from tests.support.commands import run
from tests.support.exports import pascal_voc, photos_of
from tests.support.onnx_models import Design, build
from tests.support.shapes import write_cfg, write_set
from tools import write_commands
from tools.clips import write_clip

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("*/README.md")]
PAGES = sorted(page for page in PAGES if not page.parent.name.startswith("."))
MANUAL = [page for page in PAGES if page.name != "CHANGELOG.md"]  # which may name what has gone
# These need a camera, a screen, a second device, an FPGA or a large model, so they are only parsed.
ELSEWHERE = r" 0 |rtsp:|--device (gpu|1|0,1)|--binary|mpiexec|srun|_port|darknet19|voc\.data|<"
ELSEWHERE += "| serve |--every|vtest"  # these would never end, or need other footage
TUTORIAL = ("extending.md", "frameworks.md")  # test_extending_page.py runs their code
CLASSIFIER = "conv filters=2 | avgpool | softmax"
ONNX_FILES = {
    "best.onnx": Design(),
    "yolo11n-seg.onnx": Design(task="segment"),
    "yolo11n-pose.onnx": Design(task="pose"),
    "yolo11n-obb.onnx": Design(task="obb"),
    "yolo11n-cls.onnx": Design(task="classify"),
}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "sh")).splitlines()
    return [line for line in lines if re.match(r"((mpiexec|srun) .*)?cldarknet ", line)]


def name_of(page):
    return str(page.relative_to(ROOT))


@pytest.fixture
def files(tmp_path, monkeypatch):
    """All that the examples name. A small network stands in for yolov4-tiny."""
    monkeypatch.chdir(tmp_path)
    write_set()
    write_cfg("max_batches=4 burn_in=0")
    for name in ("my", "my.start", "yolov4-tiny"):
        write_model(tmp_path, Path("shapes.cfg").read_text(), name)
        shutil.copy("set/shapes.names", f"{name}.names")
    monkeypatch.setitem(models.MODELS, "yolov4-tiny", StandIn("yolov4-tiny"))
    data = re.sub(r"= (?=\D)", "= set/", Path("set/shapes.data").read_text())
    for name in ("my", "obj", "coco"):
        Path(f"{name}.data").write_text(data)
    shutil.copytree("set", "bccd")
    for folder in ("photos", "monday", "tuesday"):
        Path(folder).mkdir()
    with Image.open(SAMPLE_PHOTO) as whole:
        photo = whole.resize((160, 160))
    for name in ("photo", "dog", "new", "photos/a", "monday/IMG_0001"):
        photo.save(f"{name}.jpg")
    photo.rotate(90).save("tuesday/IMG_0001.jpg")
    write_clip(Path("clip.mp4"), [np.asarray(photo)] * 3)


class StandIn(models.CatalogueEntry):
    cfg = property(lambda self: Path("yolov4-tiny.cfg").resolve())
    names = property(lambda self: Path("yolov4-tiny.names").resolve())
    weights = property(lambda self: Path("yolov4-tiny.weights").resolve())


@cache
def onnx_bytes(design):
    return build(design).SerializeToString()


def prepare(page, monkeypatch):
    examples = "".join(blocks(page, "(?:sh|python)"))
    for name, design in ONNX_FILES.items():
        if name in examples:
            Path(name).write_bytes(onnx_bytes(design))
    if "yolox-tiny" in examples:
        entry = models.MODELS["yolox-tiny"]
        model_folder().mkdir()
        entry.weights.write_bytes(onnx_bytes(Design("yolox", classes=80)))
        small = replace(entry, sha256=checksum(entry.weights))
        monkeypatch.setitem(models.MODELS, entry.name, small)
    if page.name == "training.md":
        shutil.rmtree("bccd")
        photos = photos_of(read_dataset("set/shapes.data"))
        photos[-1].path = Path("BloodImage_00007.jpg")
        Image.new("RGB", photos[-1].size).save(photos[-1].path)
        photos[-1].part = "test"
        pascal_voc(Path("bccd"), photos, ["red", "blue"])
    if page.name == "scoring.md":
        run("export", "--onnx", "my.cfg", "my.weights", "my.names")
    if page.name == "classifying.md":
        write_cfg(layers=CLASSIFIER)
        write_model(Path(), Path("shapes.cfg").read_text(), "my")


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=name_of)
def test_commands(files, monkeypatch, page):
    prepare(page, monkeypatch)
    for line in commands(page):
        words = shlex.split(line.partition("cldarknet ")[2], comments=True)
        if re.search(ELSEWHERE, line):
            with click.Context(main) as context:
                main.get_command(context, words[0]).make_context(words[0], words[1:], context)
            continue
        if words[0] == "init":
            for made in Path().glob("my.*"):
                made.unlink()
        if words[:2] == ["detector", "train"]:
            run("train", "obj.data", "my.cfg", "--steps", "2")
        if "--epochs" in words:
            words[words.index("--epochs") + 1] = "2"
        elif words[0] == "train":
            words += "--steps", "4"
        run(*words)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if blocks(page, "python") and page.name not in TUTORIAL],
    ids=name_of,
)
def test_python(files, monkeypatch, page):
    prepare(page, monkeypatch)
    if page.name == "exporting.md":
        run("export", "--onnx", "my.cfg", "my.weights")
    if page.name == "migrating.md":
        for name in ("dnn", "dnn_DetectionModel"):
            monkeypatch.setattr(cv2, name, getattr(cv2, name))  # so that it is put back
    names = {name: getattr(cldarknet, name) for name in cldarknet.__all__}
    names |= {"cv2": cv2, "dnn": dnn, "onnxruntime": onnxruntime, "detector": cldarknet.Detector()}
    names |= {"image": "photo.jpg", "images": ["dog.jpg"], "x": np.ones((1, 3, 64, 64), "f4")}
    for code in blocks(page, "python"):
        exec(code.replace("steps=2000", "steps=4"), names)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_commands_page_is_current():
    """Versions of click lay help out differently, so only the commands and options count."""
    pages = write_commands.PAGE.read_text(), write_commands.page()
    written, due = (re.findall(r"^(?:## |  --)[\w-]+", page, re.MULTILINE) for page in pages)
    assert written == due, "run `make docs`"


def test_every_public_name_is_listed():
    text = (ROOT / "docs/python.md").read_text()
    assert [name for name in cldarknet.__all__ if name not in text and name[0] != "_"] == []


def test_every_cfg_key_is_listed():
    folders = [
        *ROOT.glob("cldarknet/models/darknet/**/*.py"),
        *ROOT.glob("cldarknet/train/**/*.py"),
    ]
    source = "".join(map(Path.read_text, folders))
    read = re.findall(r"\.(?:integers?|reals?|flag|word|sources?)\(\s*(\"\w+\")", source)
    listed = re.findall(r"(?:\.refuse|_keys.* = |_KEYS.* = |  names = )\(([^=]*?)\)\n", source)
    keys = set(re.findall(r'"(\w+)"', " ".join(read + listed)))
    assert len(keys) > 150
    assert keys <= set(re.findall(r"`\[?(\w+)\]?`", (ROOT / "docs/cfg.md").read_text()))


def test_the_readme_leads_to_every_page():
    linked = set(re.findall(r"\]\(docs/([\w-]+\.md)", (ROOT / "README.md").read_text()))
    assert linked == {page.name for page in ROOT.glob("docs/*.md")}


@pytest.mark.parametrize("page", MANUAL, ids=name_of)
def test_the_source_files_that_a_page_names_exist(page):
    text = page.read_text().replace("tools/export_onnx.py", "")  # which is YOLOX's
    paths = re.findall(r"[` ]((?:cl|cfg|tests|tools)/[\w/.-]*\w|cldarknet/[\w/]+(?:\.py|/`))", text)
    paths += [f"tools/{name}.py" for name in re.findall(r"-m tools\.(\w+)", text)]
    assert [path for path in paths if not (ROOT / path.rstrip("`")).exists()] == []
