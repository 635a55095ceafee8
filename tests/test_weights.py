"""Reading and writing .weights files, and refusing wrong ones."""

import struct
from dataclasses import replace

import numpy as np
import pytest
from support import cfg_text, write_model

from cldarknet import CldarknetError, Network
from cldarknet.formats.weights import read_weights, write_weights
from cldarknet.network.architecture import Architecture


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


def test_unfinished_download_draws_a_warning(tiny_model, caplog):
    cfg, weights = tiny_model
    good = weights.read_bytes()
    weights.write_bytes(good[:3000].ljust(len(good), b"\0"))
    Network(cfg, weights)
    assert "the weights of layer 5 [convolutional] are all zero" in caplog.text


@pytest.mark.parametrize("message", DAMAGE)
def test_wrong_file_is_explained(tiny_model, message):
    cfg, weights = tiny_model
    weights.write_bytes(DAMAGE[message](weights.read_bytes()))
    with pytest.raises(CldarknetError, match=message):
        Network(cfg, weights)
