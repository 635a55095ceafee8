"""What PyTorch and Keras are given, without either of them."""

import copy
import importlib
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from cldarknet import CldarknetError
from cldarknet.models.darknet.layers.layer import Training
from cldarknet.offload.functions import Convolution, Darknet
from cldarknet.offload.operator import Operator, Placement
from tests.reference.operations import forward
from tests.support.builders import TINY_DETECTOR, assert_close, cfg_text, write_model

SMOOTH = "activation=tanh"
NETWORK = (
    f"conv filters=8 batch_normalize=1 {SMOOTH} | conv filters=8 {SMOOTH} | shortcut from=0"
    " | route layers=-1,0 | batchnorm"
)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def network(folder, text, precision="fp32"):
    cfg, weights = write_model(folder, text)
    darknet = Darknet(cfg)
    return Operator(darknet, Placement(None, precision)), darknet.start(weights, 0)


@pytest.mark.parametrize("seed", [None, 1])
def test_gradients_of_a_network(tmp_path, seed):
    operator, arrays = network(tmp_path, cfg_text(NETWORK, channels=3))
    architecture, x, dy = operator.function.architecture, normal(3, 3, 6, 10), normal(3, 16, 6, 10)

    def expected(x, *arrays):
        named = dict(zip(architecture.specs, arrays, strict=True))
        return forward(architecture.lower(named, seed and Training()), x)

    outputs, statistics = operator.forward(x, arrays, seed)
    assert_close(outputs, expected(x, *arrays))
    assert len(statistics) == (4 if seed else 0)
    operator.forward(normal(5, 3, 7, 9), arrays, 2)  # another call comes between
    dx, others = operator.backward(x, arrays, [dy], seed)
    given = [values.astype(np.float64) for values in (x, *arrays)]
    for number, gradient in enumerate([*dx, *others]):
        if number - 1 not in operator.function.statistics:
            direction = normal(*gradient.shape, seed=9).astype(np.float64)
            up, down = (
                expected(*given[:number], given[number] + h * direction, *given[number + 1 :])[0]
                for h in (1e-6, -1e-6)
            )
            slope = (dy * (up - down)).sum() / 2e-6
            assert (gradient * direction).sum() == pytest.approx(slope, rel=2e-4, abs=2e-4)
    assert_close(operator.backward(x, arrays, [dy], seed, of_arrays=False)[0], dx, 0)
    assert_close(operator.backward(x, arrays, [dy], seed, of_input=False)[1], others, 0)


def test_dropout_repeats_in_the_backward_pass(tmp_path):
    operator, arrays = network(tmp_path, cfg_text("dropout probability=.5"))
    x = normal(2, 8, 6, 10)
    (y,), (other,) = (operator.forward(x, arrays, seed)[0] for seed in (1, 2))
    assert 0.4 < (y == 0).mean() < 0.6
    assert (y != other).any()
    assert_close(operator.backward(x, arrays, [x], 1)[0], [y], 0)
    assert_close(operator.forward(x, arrays)[0], [x], 0)


def test_halves_keep_tiny_gradients_and_report_overflow():
    function = Convolution((1, 1), (0, 0), (1, 1), 1)
    floats, halves = (Operator(function, Placement(None, p)) for p in ("fp32", "fp16"))
    x, arrays, dy = normal(2, 8, 6, 10), [normal(8, 8, 1, 1) / 4], normal(2, 8, 6, 10, seed=1)
    expected, actual = floats.backward(x, arrays, [dy]), halves.backward(x, arrays, [1e-9 * dy])
    for (ours,), (theirs,) in zip(actual, expected, strict=True):
        assert np.abs(1e9 * ours - theirs).max() < 2e-3 * np.abs(theirs).max()
    with pytest.raises(CldarknetError, match="too large for fp16"):
        halves.forward(1e6 * x, arrays)


def test_threads_copies_and_empty_batches():
    first = Operator(Convolution((1, 1), (0, 0), (1, 1), 1), Placement(None, "fp32"))
    first.forward(normal(1, 8, 6, 10), [normal(8, 8, 1, 1)])
    operators = first, copy.deepcopy(first)

    def check(number):
        x, weights = normal(number % 7, 8, 6, 10, seed=number), normal(8, 8, 1, 1, seed=number)
        actual = operators[number % 2].forward(x, [weights])[0]
        assert_close(actual, [np.einsum("fc,nchw->nfhw", weights[..., 0, 0], x)])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, range(60)))


def test_a_saved_placement_whose_device_is_gone(device, caplog):
    placement = Placement(device, "fp32")
    placement.spec = "no such card"
    assert copy.deepcopy(placement).device == device
    assert "'no such card', is not available" in caplog.text


def test_a_network_ends_before_its_heads_and_is_saved_whole(tmp_path):
    operator, arrays = network(tmp_path, TINY_DETECTOR)
    darknet, shapes = operator.function, [array.shape for array in arrays]
    assert operator.output_shapes((2, 3, 64, 96), shapes) == [(2, 16, 8, 12)]
    darknet.save(tmp_path / "new.weights", arrays, False)
    assert (tmp_path / "new.weights").read_bytes() == (tmp_path / "net.weights").read_bytes()
    with pytest.raises(CldarknetError, match="exists"):
        darknet.save(tmp_path / "new.weights", arrays, False)
    with pytest.raises(CldarknetError, match="NaN"):
        darknet.save(tmp_path / "new.weights", [np.nan * array for array in arrays], True)


@pytest.mark.parametrize(
    ("layers", "shape", "message"),
    [
        ("conv", (1, 3, 6, 10), "takes 8 channels, not 3"),
        ("conv", (8, 6, 10), "four axes"),
        ("connected", (1, 8, 6, 11), "takes only 10x6x8"),
        ("softmax | conv", (1, 8, 6, 10), r"read a head or a \[softmax\]"),
    ],
)
def test_refusals(tmp_path, layers, shape, message):
    operator, arrays = network(tmp_path, cfg_text(layers))
    with pytest.raises(CldarknetError, match=message):
        operator.forward(normal(*shape), arrays)


@pytest.mark.parametrize(("module", "extra"), [("torch", "torch"), ("keras", "tensorflow")])
def test_a_missing_framework_names_its_extra(monkeypatch, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.delitem(sys.modules, f"cldarknet.{module}", raising=False)
    with pytest.raises(ImportError, match=f"`{extra}` extra") as caught:
        importlib.import_module(f"cldarknet.{module}")
    assert isinstance(caught.value, CldarknetError)
