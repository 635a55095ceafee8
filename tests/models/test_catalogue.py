"""Models by name, against a server of our own."""

import hashlib
from dataclasses import replace

import pytest
from click.testing import CliRunner

from cldarknet import CldarknetError, Detector, models
from cldarknet.base.downloads import model_folder
from cldarknet.cli import main
from cldarknet.formats.darknet.weights import write_weights
from cldarknet.models.catalogue import MODELS, PUBLISHED, PUBLISHED_ONNX, Published
from cldarknet.models.darknet.architecture import Architecture
from cldarknet.models.darknet.start import random_weights
from tests.support.builders import random_pixels
from tests.support.faults import full_disk
from tests.support.onnx_models import Design, write_onnx

CONTENT = b"weights" * 50_000
SHA256 = hashlib.sha256(CONTENT).hexdigest()


@pytest.fixture
def server(tmp_path, file_server):
    """The address of `tmp_path`, which holds good/toy.weights and cut/toy.weights."""
    for folder, content in (("good", CONTENT), ("cut", CONTENT[:-1])):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "toy.weights").write_bytes(content)
    return file_server


def test_addresses_are_tried_in_turn_and_only_once(server, tmp_path, monkeypatch, capsys):
    monkeypatch.delenv("CLDARKNET_MIRROR")
    model = Published("toy", SHA256, tuple(f"{server}/{name}" for name in ("none", "cut", "good")))
    assert model.fetch().read_bytes() == CONTENT
    assert "Downloading toy.weights" in capsys.readouterr().err
    (tmp_path / "good" / "toy.weights").unlink()
    assert model.fetch() == tmp_path / "models" / "toy.weights"


@pytest.mark.parametrize(("folder", "reason"), [("none", "404"), ("cut", "SHA256")])
def test_failed_download_leaves_nothing(server, monkeypatch, folder, reason):
    monkeypatch.setenv("CLDARKNET_MIRROR", f"{server}/{folder}/")
    with pytest.raises(CldarknetError, match=f"(?s)could not download.*{reason}.*Put the file in"):
        Published("toy", SHA256, (f"{server}/good",)).fetch()
    assert not list(model_folder().iterdir())


def test_a_mirrors_password_is_not_shown(server, monkeypatch):
    monkeypatch.setenv("CLDARKNET_MIRROR", server.replace("//", "//me:hunter2@") + "/none")
    with pytest.raises(CldarknetError, match="404") as caught:
        Published("toy", SHA256, ()).fetch()
    assert "hunter2" not in str(caught.value)


def test_a_download_to_a_full_disk_leaves_nothing(server, monkeypatch):
    monkeypatch.setenv("CLDARKNET_MIRROR", f"{server}/good")
    model = Published("toy", SHA256, ())
    with pytest.raises(CldarknetError, match="File too large"), full_disk(len(CONTENT) - 1):
        model.fetch()
    assert not list(model_folder().iterdir())


def test_someone_elses_file_is_kept():
    model = Published("toy", SHA256, ())
    model_folder().mkdir()
    model.weights.write_bytes(b"fine-tuned")
    with pytest.raises(CldarknetError, match="checksum differs"):
        model.fetch()
    assert model.weights.read_bytes() == b"fine-tuned"


def test_download_then_detect_by_name(server, tmp_path, monkeypatch):
    name, path = "yolov4-tiny", tmp_path / "yolov4-tiny.weights"
    write_weights(path, random_weights(Architecture(MODELS[name].cfg)))
    monkeypatch.setitem(
        MODELS, name, Published(name, hashlib.sha256(path.read_bytes()).hexdigest(), ())
    )
    monkeypatch.setenv("CLDARKNET_MIRROR", server)
    listing = CliRunner().invoke(main, ["models", "--download", name]).stdout
    assert [line.split()[0] for line in listing.splitlines() if " yes" in line] == [name]
    detector = Detector("YOLOv4-tiny", size=96)
    assert detector.names[16] == "dog"
    assert set(detector(random_pixels(50, 50)).labels) <= set(detector.names)


def test_a_published_onnx_file_gets_cocos_names_by_name_and_by_path(server, tmp_path, monkeypatch):
    name, path = "yolox-nano", write_onnx(tmp_path / "yolox_nano.onnx", Design("yolox", classes=80))
    monkeypatch.setenv("CLDARKNET_MIRROR", server)
    with pytest.raises(CldarknetError, match="SHA256"):
        models.load(name)
    entry = replace(MODELS[name], file_size=path.stat().st_size)
    monkeypatch.setitem(PUBLISHED_ONNX, name, entry)
    assert models.load(path).names is None
    entry = replace(entry, sha256=hashlib.sha256(path.read_bytes()).hexdigest())
    for table in (MODELS, PUBLISHED_ONNX):
        monkeypatch.setitem(table, name, entry)
    assert models.load(path).labels[16] == models.load("YOLOX-Nano").labels[16] == "dog"
    assert [file.name for file in model_folder().iterdir()] == ["yolox_nano.onnx"]


def test_each_model_with_a_pjreddie_address_has_another_host():
    """That host is reported to refuse some clients."""
    for model in PUBLISHED.values():
        assert any("pjreddie" not in folder for folder in model.folders), model.name


def test_checksums_are_the_published_ones(shared):
    rows = shared("models/published.md").read_text().splitlines()
    for name, model in PUBLISHED.items():
        assert model.sha256 in next(row for row in rows if row.startswith(f"| {name}.weights "))
    for model in PUBLISHED_ONNX.values():
        assert f"| {model.file} | {model.file_size} | {model.sha256} |" in rows
        assert f"`{model.folders[0]}/`" in rows
