"""Every other kernel against NumPy, and the passes against their absence."""

import numpy as np
import pytest

from cldarknet import Network
from cldarknet.formats.darknet.weights import read_weights
from cldarknet.graph.operations import Convolution, Copy
from cldarknet.models.darknet.architecture import Architecture
from cldarknet.models.darknet.layers.activations import ELEMENTWISE
from cldarknet.network.executor import Executor, Options
from tests.reference.operations import ACTIVATIONS, forward
from tests.support.builders import (
    TOLERANCES,
    assert_close,
    cfg_text,
    random_graph,
    random_input,
    run_poisoned,
    write_model,
)
from tests.support.layers import BRANCHING, LAYERS
from tests.support.profiles import PROFILES


def check(folder, device, text, options):
    graph = random_graph(folder, text)
    x, executor = random_input(graph), Executor(graph, device, options)
    assert_close(run_poisoned(executor, x), forward(graph, x), TOLERANCES[options.precision])
    return executor


@pytest.mark.parametrize(("profile", "channels"), [("cpu16", 32), ("cpu8", 8), ("gpu", 6)])
@pytest.mark.parametrize("layers", LAYERS)
def test_layer(tmp_path, device, layers, profile, channels):
    check(tmp_path, device, cfg_text(layers, channels=channels), Options(PROFILES[profile]))


@pytest.mark.parametrize("layers", LAYERS)
def test_layer_in_halves(tmp_path, device, layers):
    check(tmp_path, device, cfg_text(layers, channels=6), Options(precision="fp16"))


@pytest.mark.parametrize("layers", LAYERS)
def test_layer_writes_its_padding(tmp_path, device, layers):
    """A convolution multiplies padding by zero, so a stale NaN there comes through."""
    text = cfg_text(f"{layers} | conv filters=2 activation=linear", channels=6)
    check(tmp_path, device, text, Options(PROFILES["cpu4"], reuse=False))


@pytest.mark.parametrize("name", ELEMENTWISE)
def test_activation(tmp_path, name):
    x = np.concatenate([np.linspace(-7, 7, 225), [-1e4, -100, -30, 0, 30, 100, 1e4]])
    x = x.astype(np.float32).reshape(1, 8, 1, 29)
    network = Network(*write_model(tmp_path, cfg_text(f"activation activation={name}", 29, 1)))
    assert_close(network.forward(x), [ACTIVATIONS[name](x.astype(np.float64))], 2e-6)


@pytest.mark.parametrize(
    "switch", [{}, {"passes": ()}, {"views": False}, {"reuse": False}], ids=str
)
def test_each_pass_can_be_switched_off(tmp_path, device, switch):
    executor = check(tmp_path, device, cfg_text(BRANCHING), Options(**switch))
    kinds = {type(operation) for operation in executor.schedule.operations}
    assert (kinds == {Convolution}) == (not switch.keys() & {"passes", "views"})
    assert (Copy in kinds) == ("views" in switch)


def test_shared_weights_are_stored_once(tmp_path):
    conv = "conv filters=8 activation=linear"
    cfg, weights = write_model(tmp_path, cfg_text(f"{conv} | {conv} share_index=0"))
    biases, matrix = read_weights(weights, Architecture(cfg).specs).arrays.values()
    x = expected = np.ones((1, 8, 6, 10))
    for _ in range(2):
        expected = np.einsum("fc,nchw->nfhw", matrix[:, :, 0, 0], expected) + biases[:, None, None]
    assert_close(Network(cfg, weights).forward(x), [expected])


def test_shortcut_scales_only_where_it_adds(tmp_path):
    layers = "empty | maxpool maxpool_depth=1 | route layers=0 | shortcut from=1 alpha=2 beta=3"
    x = np.ones((1, 8, 6, 10))
    (y,) = Network(*write_model(tmp_path, cfg_text(layers))).forward(x)
    assert y[0, :, 0, 0].tolist() == [5, 1, 1, 1, 1, 1, 1, 1]
