"""Reading and writing .weights files, and refusing wrong ones."""

import shutil
import struct
from dataclasses import replace

import numpy as np
import pytest

from cldarknet import CldarknetError, Network, darknet, dnn
from cldarknet.base.resources import SAMPLE_PHOTO
from cldarknet.formats.darknet.weights import Weights, read_weights, write_weights
from cldarknet.models.darknet.architecture import Architecture
from cldarknet.models.darknet.start import prepare_frozen_layers, starting_weights
from tests.support.builders import cfg_text, write_model
from tests.support.commands import MODEL, run


@pytest.mark.parametrize(
    ("version", "header"), [((0, 2, 5), "<iiiQ"), ((0, 1, 0), "<iiiI"), ((1001, 3, 0), "<iiiI")]
)
def test_round_trip(tmp_path, version, header):
    cfg, path = write_model(tmp_path, cfg_text("conv batch_normalize=1 | connected output=3"))
    specs = Architecture(cfg).specs
    original = replace(read_weights(path, specs), version=version, seen=123456)
    write_weights(path, original)
    assert struct.unpack_from(header, path.read_bytes()) == (*version, 123456)
    assert path.stat().st_size == struct.calcsize(header) + 4 * (4 + 8 + 3 + 180)
    again = read_weights(path, specs)
    assert (again.version, again.seen) == (version, 123456)
    assert all(np.array_equal(again.arrays[spec], original.arrays[spec]) for spec in specs)


def test_published_file_is_rewritten_to_the_byte(shared, tmp_path):
    path = shared("models/yolov4-tiny.weights")
    specs = Architecture(shared("models/cfg/yolov4-tiny.cfg")).specs
    write_weights(tmp_path / "copy", read_weights(path, specs))
    assert (tmp_path / "copy").read_bytes() == path.read_bytes()


FIRST_LAYER = 20 + 4 * (4 * 8 + 8 * 27)
DAMAGE = {
    "is empty": lambda good: b"",
    "a web page": lambda good: b"\n<!DOCTYPE html><html><body>Not found</body></html>",
    "Git LFS pointer": lambda good: b"version https://git-lfs.github.com/spec/v1\nsize 1\n",
    "PyTorch": lambda good: b"PK\x03\x04" + bytes(26) + b"archive/data.pkl" + good,
    "ONNX": lambda good: b"\x08\x07\x12\x07pytorch" + good,
    "a cfg file": lambda good: b"[net]\nwidth=416\n",
    "has 7,281 bytes, but the cfg needs 7,284: the data runs out in the weights of layer 5": (
        lambda good: good[:-3]
    ),
    "4 are left after the last layer": lambda good: good + bytes(4),
    "before layer 2, as a backbone file does": lambda good: good[:FIRST_LAYER],
    "NaN or infinity in the weights of layer 5": lambda good: good[:-4] + struct.pack("f", np.nan),
    "NaN or infinity in the biases of layer 0": (
        lambda good: good[:20] + struct.pack("f", np.inf) + good[24:]
    ),
}


def zeroed(path, start, end=None):
    content = bytearray(path.read_bytes())
    content[start:end] = bytes(len(content[start:end]))
    path.write_bytes(content)


def edit(files, change, seen=0):
    """Call `change` with the arrays by layer and name, and save them."""
    cfg, path = files
    arrays = read_weights(path, Architecture(cfg).specs).arrays
    change({(spec.layer, spec.name): values for spec, values in arrays.items()})
    write_weights(path, Weights(arrays, seen))
    return arrays


@pytest.fixture
def wide(tmp_path):
    normal = "conv filters=160 batch_normalize=1"
    return write_model(tmp_path, cfg_text(f"{normal} size=3 | {normal} | conv filters=18"))


@pytest.mark.parametrize("share", [0, 0.001, 0.1, 0.5, 0.9, 0.99, 0.9995])
def test_a_tail_of_zeros_is_refused(wide, share):
    cfg, weights = wide
    zeroed(weights, 20 + int(share * weights.stat().st_size))
    with pytest.raises(CldarknetError, match=r"net\.weights has .* zeros .* did not finish"):
        read_weights(weights, Architecture(cfg).specs)


@pytest.mark.parametrize("hole", [(0, 4096), (4096, 8192), (40960, 65536), (160_000, 160_512)])
def test_a_hole_of_zeros_is_refused(wide, hole):
    cfg, weights = wide
    zeroed(weights, *hole)
    with pytest.raises(CldarknetError, match=r"net\.weights .*zeros"):
        read_weights(weights, Architecture(cfg).specs)


def test_a_trained_last_layer_of_zeros_is_refused(wide):
    edit(wide, lambda arrays: arrays[2, "weights"].fill(0), seen=64)
    with pytest.raises(CldarknetError, match="11,520 bytes of zeros"):
        read_weights(wide[1], Architecture(wide[0]).specs)


@pytest.mark.parametrize("share", [0.5, 0.9, 0.99, 0.999])
def test_a_published_file_with_a_tail_of_zeros(shared, tmp_path, share):
    cfg, whole = (shared(f"models/yolo-fastest-1.1.{kind}") for kind in ("cfg", "weights"))
    cut = shutil.copyfile(whole, tmp_path / "cut.weights")
    zeroed(cut, int(share * cut.stat().st_size))
    assert str(cut) in run("detect", str(cfg), str(cut), str(SAMPLE_PHOTO), status=1).stderr


def test_every_reader_refuses_a_tail_of_zeros(tiny_model, workplace):
    cfg, weights = tiny_model
    zeroed(weights, 7000)
    for read in (
        Network,
        dnn.readNet,
        darknet.load_net,
        lambda cfg, weights: starting_weights(Architecture(cfg), weights, 0),
    ):
        with pytest.raises(CldarknetError, match="did not finish"):
            read(cfg, weights)
    assert "did not finish" in run("partial", *MODEL, "out.conv.1", "1", status=1).stderr


def prune_filters(arrays):
    for layer, filters in ((0, np.s_[20:150]), (1, np.s_[-30:]), (2, np.s_[-5:])):
        for (owner, _), values in arrays.items():
            if owner == layer:
                values[filters] = 0


def prune_inputs_and_filters(arrays):
    for layer in (1, 2):
        arrays[layer, "weights"][:, 25:] = 0
        arrays[layer, "weights"][1::7] = 0


def prune_small_weights(arrays):
    for layer, share in enumerate((0.5, 0.99, 0.9)):
        values = arrays[layer, "weights"]
        values[np.abs(values) < np.quantile(np.abs(values), share)] = 0


def start_afresh(arrays):
    for (layer, name), values in arrays.items():
        if layer == 2 or name in ("biases", "rolling_mean", "rolling_variance"):
            values.fill(0)


def make_by_hand(arrays):
    for (_, name), values in arrays.items():
        values.fill(name in ("scales", "rolling_variance"))
    arrays[0, "weights"][:, :, 1, 1] = 1 / 8
    arrays[1, "weights"].fill(1)
    arrays[2, "weights"][4, 0] = 20


def slim_scales(arrays):
    arrays[1, "scales"][10:150] = 0


@pytest.mark.parametrize(
    "change",
    [
        prune_filters,
        prune_inputs_and_filters,
        prune_small_weights,
        start_afresh,
        make_by_hand,
        slim_scales,
    ],
)
def test_a_models_own_zeros_load(wide, caplog, change):
    saved = edit(wide, change)
    loaded = read_weights(wide[1], Architecture(wide[0]).specs).arrays
    assert all(np.array_equal(loaded[spec], saved[spec]) for spec in saved)
    assert not caplog.messages


@pytest.mark.parametrize("variance", [-7e-44, -5e-6])
def test_a_vanishing_negative_variance_counts_as_zero(tiny_model, variance):
    x, outputs = np.ones((1, 3, 32, 64), np.float32), []
    for value in (0, variance):
        edit(tiny_model, lambda arrays, value=value: arrays[0, "rolling_variance"].put(3, value))
        net = dnn.readNet(*tiny_model)  # whose epsilon is 1e-6
        net.setInput(x)
        outputs.append((Network(*tiny_model).forward(x)[0], net.forward("bn_0")))
    for expected, actual in zip(*outputs, strict=True):
        assert np.isfinite(actual).all()
        assert np.array_equal(actual, expected)


def test_a_clearly_negative_variance_is_refused(tiny_model):
    edit(tiny_model, lambda arrays: arrays[0, "rolling_variance"].put(3, -2e-5))
    with pytest.raises(CldarknetError, match=r"rolling_variance of layer 0 .* is negative"):
        Network(*tiny_model)


def test_a_frozen_layer_that_has_learnt_nothing_keeps_its_input_in_size(wide):
    arrays, _ = starting_weights(Architecture(wide[0]), None, 0)
    prepare_frozen_layers(arrays, 1)
    variances = [set(arrays[spec]) for spec in arrays if spec.name == "rolling_variance"]
    assert variances == [{1}, {0}]


@pytest.mark.parametrize("message", DAMAGE)
def test_wrong_file_is_explained(tiny_model, message):
    cfg, weights = tiny_model
    weights.write_bytes(DAMAGE[message](weights.read_bytes()))
    with pytest.raises(CldarknetError, match=message):
        Network(cfg, weights)
