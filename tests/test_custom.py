"""Layers that users add."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from cldarknet_prelu import PReLU

from cldarknet import CldarknetError, custom
from cldarknet.formats.darknet.weights import read_weights
from cldarknet.models.darknet import plugins
from cldarknet.models.darknet.architecture import Architecture
from cldarknet.models.darknet.start import starting_weights
from cldarknet.network.executor import Executor, Options
from cldarknet.train.config import TrainConfig
from tests.reference.operations import forward
from tests.support.builders import (
    ROOT,
    TOLERANCES,
    assert_close,
    cfg_text,
    random_graph,
    random_input,
    run_poisoned,
)
from tests.support.custom_layers import Blend
from tests.support.gradients import check_gradients, check_halves
from tests.support.shapes import HEAD, write_cfg, write_set

EXAMPLE = ROOT / "examples" / "prelu"
PRELU_TEXT = (EXAMPLE / "cldarknet_prelu" / "prelu.cl").read_text()
# Both read and write parts of routes, and have padding.
IN_ROUTES = (
    "route layers=0 groups=2 group_id=1 | prelu ceiling=1 | blend stride=1 | route layers=2,3"
)


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    """What a test registers is forgotten after it."""
    monkeypatch.setattr(plugins, "_registered", dict(plugins._registered))


def variant(folder, text=PRELU_TEXT, name="mine.cl", **attributes):
    (folder / name).write_text(text)
    return type("Mine", (PReLU,), {"section": "mine", "source": folder / name} | attributes)


def architecture_of(folder, layers):
    (folder / "a.cfg").write_text(cfg_text(layers))
    return Architecture(folder / "a.cfg")


@pytest.mark.parametrize("precision", TOLERANCES)
def test_kernels_run(tmp_path, device, precision):
    graph = random_graph(tmp_path, cfg_text(f"empty | {IN_ROUTES} | blend stride=1"))
    x, executor = random_input(graph), Executor(graph, device, Options(precision=precision))
    assert_close(run_poisoned(executor, x), forward(graph, x), TOLERANCES[precision])


def test_kernels_learn(tmp_path, device):
    layers = f"{IN_ROUTES} | conv filters=3"
    assert "cldarknet_sum_shares" in check_gradients(tmp_path, device, layers, None)
    assert "cldarknet_sum_shares" in check_halves(tmp_path, device, layers, None)


def test_training_starts_from_the_layers_own_values(tmp_path):
    architecture = architecture_of(tmp_path, "conv filters=8 | prelu start=.5 | blend")
    first, again, other = (
        {
            spec.name: values
            for spec, values in starting_weights(architecture, None, seed)[0].items()
        }
        for seed in (0, 0, 1)
    )
    assert first["slopes"].tolist() == [0.5] * 8
    assert first["gain"].tolist() == [2]
    assert (first["matrix"] == again["matrix"]).all()
    assert (first["matrix"] != other["matrix"]).all()


def test_right_gradients_pass():
    errors = custom.check_gradients(Blend(filters=3, squash=False))
    assert list(errors) == ["x", "matrix", "gain"]
    assert max(errors.values()) < 1e-3
    on_the_kinks = np.arange(-4, 8).reshape(1, 2, 2, 3) / 4
    assert max(custom.check_gradients(PReLU(ceiling=1), on_the_kinks).values()) < 1e-3


def test_wrong_gradients_are_named(tmp_path):
    text = PRELU_TEXT.replace("1.0f : self.slopes[channel]", "1.0f : self.slopes[0]")
    text = text.replace("return fmin(at(", "return (index == 3 ? 1.5f : 1) * fmin(at(")
    complaints = (
        r"backward for channel [1-9].*\nthe sum of slopes_gradient for index 3 .* 1 of the 12"
    )
    with pytest.raises(CldarknetError, match=complaints):
        custom.check_gradients(variant(tmp_path, text)())


def test_the_compiler_names_the_users_line_and_an_edit_mends_it(tmp_path, device):
    name = 'it\'s "é" ??! \\.cl'
    layer = variant(tmp_path, PRELU_TEXT.replace("self.ceiling);", "self.roof);"), name)()
    with pytest.raises(CldarknetError, match="roof") as caught:
        custom.check_gradients(layer)
    assert f"{tmp_path}/it's _é_ _?! _.cl:7:" in str(caught.value) or device.takes_ptx  # no #line
    (tmp_path / name).write_text(PRELU_TEXT)
    assert custom.check_gradients(layer, np.ones((1, 1, 1, 1)))["x"] < 1e-3


def test_a_layer_without_gradients_runs_but_does_not_train(tmp_path, device):
    text = "// backward\nfloat forward(Layer self, int c, int r, int k) { return self.y.width; }"
    custom.register(variant(tmp_path, text, parameters=custom.Layer.parameters))
    graph = random_graph(tmp_path, cfg_text("mine"))
    assert (Executor(graph, device).forward(random_input(graph))[0] == 10).all()
    with pytest.raises(CldarknetError, match=r"mine\.cl has no function backward"):
        TrainConfig(architecture_of(tmp_path, "mine"), 1)


def test_only_numbers_reach_the_source(tmp_path):
    with pytest.raises(CldarknetError, match="in ceiling is not a number"):
        random_graph(tmp_path, cfg_text("prelu ceiling=1)oops("))
    with pytest.raises(CldarknetError, match="Did you mean 'ceiling'"):
        random_graph(tmp_path, cfg_text("prelu celing=2"))


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ("prelu start=x", "line 6: start needs a number"),
        ("blend stride=0", r"line 5: \[blend\] on an input of 10x6x8: stride must be above 0"),
        ("blend filters=0", r"line 5: Blend.output_shape gave \(0, 3, 5\)"),
        ("blent", "Did you mean 'blend'"),
    ],
)
def test_bad_sections(tmp_path, layers, message):
    with pytest.raises(CldarknetError, match=message):
        architecture_of(tmp_path, layers)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"section": "My layer"}, "needs a `section`"),
        ({"section": "conv"}, "is built in"),
        ({"section": "prelu"}, "already registered, by cldarknet_prelu.PReLU"),
        ({"source": None}, "needs a `source`"),
        ({"source": "absent.cl"}, r"cannot read .*absent\.cl"),
        ({"__annotations__": {"mode": str}, "mode": "a"}, "int, float or bool"),
        ({"__annotations__": {"kernel": int}, "kernel": 3}, "named 'kernel'"),
        ({"start": "0) oops"}, "start in .* is a finite number"),
        ({"parameters": lambda *_: {"a b": 1}}, "named 'a b'"),
        ({"parameters": lambda *_: {"start": 1}}, "named 'start'"),
        ({"parameters": lambda *_: {"slopes": []}}, "none of them empty"),
        ({"parameters": lambda *_: [1]}, "must return a dict"),
    ],
)
def test_bad_classes(tmp_path, attributes, message):
    def use():
        custom.register(variant(tmp_path, **attributes))
        architecture_of(tmp_path, "mine")

    with pytest.raises(CldarknetError, match=message):
        use()


@pytest.mark.parametrize("options", [{"filter": 1}, {"filters": 1.5}, {"shift": np.nan}])
def test_bad_options(options):
    with pytest.raises(CldarknetError, match=next(iter(options))):
        Blend(**options)


def test_entry_points(tmp_path, monkeypatch):
    points = "offered = offered_layer:Offered\nbroken = absent:Layer\n"
    points += "other = tests.support.custom_layers:Blend"
    (tmp_path / "mine-1.dist-info").mkdir()
    (tmp_path / "mine-1.dist-info/METADATA").write_text("Name: mine\nVersion: 1")
    (tmp_path / "mine-1.dist-info/entry_points.txt").write_text(f"[cldarknet.layers]\n{points}")
    (tmp_path / "offered_layer.py").write_text(
        "from cldarknet_prelu import PReLU\nclass Offered(PReLU): section = 'offered'"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert architecture_of(tmp_path, "offered").specs[0].shape == (8,)
    with pytest.raises(CldarknetError, match=r"cannot load absent:Layer.*No module named"):
        architecture_of(tmp_path, "broken")
    with pytest.raises(CldarknetError, match='section = "other"'):
        architecture_of(tmp_path, "other")


@pytest.mark.extended
def test_the_installed_example_trains_from_the_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(EXAMPLE, "source")
    pip = sys.executable, "-m", "pip", "install", "--no-index", "--no-deps", "--no-build-isolation"
    subprocess.run([*pip, "--target", "site", "./source"], check=True)
    paths = [str(tmp_path / "site"), *filter(None, [os.environ.get("PYTHONPATH")])]
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(paths))
    write_set()
    stage = "conv filters=16 size=3 pad=1 batch_normalize=1 activation=linear stride={} | prelu"
    write_cfg("learning_rate=.002", layers=" | ".join([*map(stage.format, (2, 2, 1)), HEAD]))
    program, weights = (sys.executable, "-m", "cldarknet"), "backup/shapes_final.weights"
    command = "train", "set/shapes.data", "shapes.cfg", "--steps", "300", "--precision", "fp16"
    subprocess.run([*program, *command], check=True)

    assert np.genfromtxt("backup/metrics.csv", delimiter=",", names=True)["map50"][-1] > 0.5
    arrays = read_weights(weights, Architecture("shapes.cfg").specs).arrays
    slopes = np.concatenate([values for spec, values in arrays.items() if spec.kind == "prelu"])
    assert len(set(slopes)) == 48
    command = "detect", "shapes.cfg", weights, "set/images/0-0.png", "--json", "-"
    assert json.loads(subprocess.check_output([*program, *command]))["detections"]
