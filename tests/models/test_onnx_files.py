"""What the ONNX reader refuses, and with which words; and our own export, read back."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from cldarknet import Classifier, CldarknetError, Detector
from cldarknet.export.onnx_model import graph_as_onnx, model_as_onnx
from cldarknet.graph.memory import schedule
from cldarknet.graph.operations import Attention, Convolution, Head, Pool, Upsample
from cldarknet.models import load
from cldarknet.models.darknet.layers.activations import ELEMENTWISE
from cldarknet.network.executor import Executor, Options
from tests.reference.detection import decode
from tests.reference.operations import forward
from tests.support.builders import assert_close, cfg_text, random_graph, random_input
from tests.support.layers import BRANCHING, HEADS, LAYERS
from tests.support.onnx_models import PHOTO, Design, build
from tests.support.profiles import PROFILES

UNREADABLE = "local ", "implicit", "normalize_channels", "| reorg stride=2"


@pytest.fixture(scope="module")
def plain():
    return build(Design(block="attention")).SerializeToString()


@pytest.fixture
def model(plain, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return onnx.load_from_string(plain)


def refusal(content, **options):
    Path("a.onnx").write_bytes(
        content if isinstance(content, bytes) else content.SerializeToString()
    )
    with pytest.raises(CldarknetError) as caught:
        load("a.onnx", **options)
    assert "a.onnx" in str(caught.value)
    return str(caught.value)


def nodes(model, kind):
    return [node for node in model.graph.node if node.op_type == kind]


def test_splits_joins_activations_and_additions_cost_no_launch(model, device):
    onnx.save(model, "a.onnx")
    graph = Executor(load("a.onnx").graph, device, Options(PROFILES["gpu"])).graph
    kinds = [type(op) for op in schedule(graph).operations]
    assert set(kinds) == {Convolution, Attention, Pool, Upsample}
    assert kinds.count(Convolution) == len(nodes(model, "Conv")) - 1  # DFL's is part of decoding


@pytest.mark.parametrize(
    ("kind", "which", "other"),
    [
        ("MaxPool", 0, "LpPool"),
        ("Sigmoid", 3, "Erf"),
        ("Softmax", 0, "Hardmax"),
        ("Sigmoid", -1, "Loop"),  # in the tail
    ],
)
def test_an_operator_that_we_have_not_is_named_with_its_node(model, kind, which, other):
    node = nodes(model, kind)[which]
    node.op_type, node.name = other, "/model.7/it"
    assert f"the {other} at node '/model.7/it'" in refusal(model)


def test_another_kind_of_resizing_is_refused(model):
    for attribute in nodes(model, "Resize")[0].attribute:
        attribute.s = b"linear" if attribute.name == "mode" else attribute.s
    assert "the Resize at node" in refusal(model)


@pytest.mark.parametrize(("kind", "other"), [("Sigmoid", "Tanh"), ("Sub", "Add")])
def test_a_head_that_decodes_otherwise_is_not_taken_for_one_that_we_know(model, kind, other):
    nodes(model, kind)[-1].op_type = other
    assert "ends a head that is not" in refusal(model)


@pytest.mark.parametrize("choice", [None, "nms"])
@pytest.mark.parametrize("classes", [[2, 1, 0], [0, 0, 0]], ids=str)
def test_a_tail_that_picks_among_the_classes_is_refused(model, choice, classes):
    model = build(Design(choice=choice))
    scores = nodes(model, "Sigmoid")[-1].output
    model.graph.initializer.append(numpy_helper.from_array(np.array(classes), "order"))
    model.graph.node.append(helper.make_node("Gather", ["all", "order"], scores, axis=1))
    scores[0] = "all"
    assert "ends a head that is not" in refusal(model)


def test_the_limits_of_nms_inside_are_read_from_its_nodes(model):
    model = build(Design(choice="nms", rows=5, overlap=0.0))
    model.graph.output[0].type.tensor_type.ClearField("shape")
    onnx.save(model, "a.onnx")
    assert load("a.onnx").postprocess.most_boxes == 5
    assert 0 < load("a.onnx").postprocess.nms < 1e-3


@pytest.mark.parametrize(("head", "facts"), [("v5", "task"), ("dfl", "stride")])
def test_metadata_says_whose_a_classifier_is(model, head, facts):
    model = build(Design(head, "classify"))
    helper.set_model_props(model, {facts: "1"})
    onnx.save(model, "a.onnx")
    assert load("a.onnx").preprocess.placement == {"task": "ultralytics", "stride": "yolov5"}[facts]
    assert Classifier("a.onnx")(PHOTO).confidence.sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "it is empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"<!DOCTYPE html><html>", "a web page"),
        (b"PK\x03\x04....best/data.pkl", "a PyTorch file"),
        (bytes(1000), "damaged"),
    ],
)
def test_what_is_not_onnx(model, content, words):
    assert words in refusal(content)


def test_damage(model, plain):
    assert "cut short" in refusal(plain[: len(plain) // 2])
    weights = max(model.graph.initializer, key=lambda one: len(one.raw_data))
    weights.raw_data = np.float32("nan").tobytes() + weights.raw_data[4:]
    assert "not finite" in refusal(model)
    nodes(model, "Conv")[0].input[0] = nodes(model, "Conv")[1].output[0]
    assert "damaged" in refusal(model)


def test_limits_are_checked_before_memory_is_spent(model):
    with Path("large.onnx").open("wb") as file:
        file.truncate(2**31)
    with pytest.raises(CldarknetError, match="too large"):
        load("large.onnx")
    model.graph.initializer.append(numpy_helper.from_array(np.array([2**20, 2**20]), "sides"))
    model.graph.node.append(helper.make_node("ConstantOfShape", ["sides"], ["vast"]))
    nodes(model, "Conv")[0].input[1] = "vast"
    assert "more than 268,435,456 values" in refusal(model)
    model.graph.initializer[0].dims[0] = 2**40
    assert "weights, the limit" in refusal(model)


def test_external_data_is_read_only_from_the_models_folder(model, tmp_path, monkeypatch):
    onnx.save(model, "outer.onnx", save_as_external_data=True, location="weights.data")
    model = onnx.load("outer.onnx", load_external_data=False)
    assert load("outer.onnx").classes == 3
    (tmp_path / "inner").mkdir()
    monkeypatch.chdir("inner")
    Path("link").symlink_to(tmp_path / "weights.data")
    Path("short").write_bytes(b"1234")
    for location, words in (
        ("weights.data", "Put that file beside it"),
        ("short", "cut short"),
        ("../weights.data", "outside its folder"),
        (str(tmp_path / "weights.data"), "outside its folder"),
        ("link", "outside its folder"),
    ):
        for entry in (entry for one in model.graph.initializer for entry in one.external_data):
            entry.value = location if entry.key == "location" else entry.value
        assert words in refusal(model)


def test_sizes_and_tasks(model):
    assert "takes only 64x96" in refusal(model, size=128)
    assert "not a classifier" in refusal(model, task="classify")
    assert "multiples of 32" in refusal(build(Design(dynamic=True)), size=100)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("{2: 'c', 0: 'a', 1: \"it's\"}", ["a", "it's", "c"]),
        ('["猫", "b", "c"]', ["猫", "b", "c"]),
        ("{0: 'a'}", None),
        ("__import__('os').getcwd()", None),
    ],
)
def test_names(model, caplog, text, names):
    helper.set_model_props(model, {"names": text})
    onnx.save(model, "a.onnx")
    assert load("a.onnx").names == names
    assert ("do not fit its 3 classes" in caplog.text) == (names is None)


def test_a_file_that_scales_its_own_input_is_given_bytes(model):
    onnx.save(model, "a.onnx")
    nodes(model, "Conv")[0].input[0] = "scaled"
    model.graph.initializer.append(numpy_helper.from_array(np.float32(255), "white"))
    model.graph.node.append(helper.make_node("Div", ["images", "white"], ["scaled"]))
    onnx.save(model, "b.onnx")
    ours, expected = (Detector(path)(PHOTO) for path in ("b.onnx", "a.onnx"))
    assert len(expected) > 0
    assert_close([ours.xyxy, ours.confidence], [expected.xyxy, expected.confidence], 1e-3)


@pytest.mark.parametrize(
    "layers",
    [
        *(f"conv filters=8 activation=linear | {layers}" for layers in (*LAYERS, BRANCHING)),
        *(f"conv filters=4 activation={name}" for name in ELEMENTWISE),
        "conv filters=4 size=3 dilation=2",
        *HEADS,
    ],
)
def test_our_export_of_a_layer(tmp_path, layers):
    graph, path = random_graph(tmp_path, cfg_text(layers, channels=3)), tmp_path / "a.onnx"
    path.write_bytes(graph_as_onnx(graph, {}))
    if any(words in layers for words in UNREADABLE):
        with pytest.raises(CldarknetError, match="at node"):
            load(path)
        return
    x, results = random_input(graph), []
    for one in load(path).graph, graph:
        (y,), last = forward(one, x), one.operations[-1]
        results.append([decode(last, y[0], -np.inf) if isinstance(last, Head) else y])
    assert_close(*results)


def test_our_export_keeps_its_names_letterbox_and_kind_of_nms(tiny_model, tmp_path):
    cfg, weights = tiny_model
    cfg.write_text(cfg.read_text() + "nms_kind=greedynms\n")
    original = load(cfg=cfg, weights=weights, letterbox=True)
    original = replace(original, names=[f"\N{CAT} {k}" for k in range(original.classes)])
    (tmp_path / "a.onnx").write_bytes(model_as_onnx(original))
    ours, expected = (Detector(one)(PHOTO[:300], 0.1) for one in (tmp_path / "a.onnx", original))
    assert ours.labels == expected.labels != []
    assert_close([ours.xyxy, ours.confidence], [expected.xyxy, expected.confidence], 1e-4)


def test_our_export_of_a_classifier(tmp_path):
    random_graph(tmp_path, cfg_text("conv filters=6 size=3 | avgpool | softmax", 8, 8, 3))
    original = load(cfg=tmp_path / "net.cfg", weights=tmp_path / "net.weights", task="classify")
    (tmp_path / "a.onnx").write_bytes(model_as_onnx(original))
    ours, expected = (Classifier(one)(PHOTO[:300]) for one in (tmp_path / "a.onnx", original))
    assert_close([ours.class_id, ours.confidence], [expected.class_id, expected.confidence])


@pytest.mark.sweep
def test_our_export_of_yolov4_tiny_finds_the_same_boxes(shared, tmp_path):
    original = load("yolov4-tiny", weights=shared("models/yolov4-tiny.weights"), task="detect")
    (tmp_path / "a.onnx").write_bytes(model_as_onnx(original))
    detectors = Detector(tmp_path / "a.onnx"), Detector(original)
    for photo in sorted(shared("images").glob("*.jpg")):
        ours, expected = (detector(photo, 0.02) for detector in detectors)
        assert ours.labels == expected.labels != []
        assert_close([ours.xyxy, ours.confidence], [expected.xyxy, expected.confidence], 1e-3)
