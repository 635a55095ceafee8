"""Odd values that fuzzing and reading found in cfgs, weights and resume states."""

import math
import zipfile
from pathlib import Path

import numpy as np
import pytest

from cldarknet import CldarknetError, Network
from cldarknet.formats.darknet.weights import pictures_seen, read_weights
from cldarknet.models.darknet.architecture import Architecture
from cldarknet.models.darknet.start import starting_weights, stored_arrays
from cldarknet.train.augment.augmentation import Augmentation
from cldarknet.train.checkpoints import Checkpoints
from cldarknet.train.config import TrainConfig
from cldarknet.train.resume_state import History, write_state
from tests.support.builders import cfg_text, write_model

YOLO = "conv filters=6 | yolo classes=1"


def architecture_of(folder, layers, net=""):
    options = "\n".join(["[net]", *net.split(), "batch=2", "max_batches=9"])
    (folder / "net.cfg").write_text(cfg_text(layers).replace("[net]", options))
    return Architecture(folder / "net.cfg")


@pytest.mark.parametrize(
    ("net", "layers", "words"),
    [
        ("adam=1 b1=1", YOLO, "b1=1 is too large"),
        ("power=-1", YOLO, "power=-1 is too small"),
        ("policy=exp gamma=-1", YOLO, "gamma=-1 is too small"),
        ("momentum=9", YOLO, "momentum=9 is too large"),
        ("learning_rate=-0.001", YOLO, "learning_rate=-0.001 is too small"),
        ("exposure=1e-300", YOLO, "exposure=1e-300 is too small"),
        ("min_crop=0 max_crop=0", "softmax", "min_crop=0 is too small"),
        ("", f"{YOLO} random=-1", "random=-1 is too small"),
        ("", f"{YOLO} anchors=3,-4", "cannot be negative"),
        ("", "softmax temperature=1e-300", "temperature=1e-300 is too small"),
        ("", "conv size=3 dilation=2000000000", "dilation=2000000000 is too large"),
    ],
)
def test_a_number_out_of_range_is_named(tmp_path, net, layers, words):
    def prepare():
        architecture = architecture_of(tmp_path, layers, net)
        return TrainConfig(architecture), Augmentation(architecture)

    with pytest.raises(CldarknetError, match=rf"net.cfg, line \d+: .*{words}"):
        prepare()


def test_equal_restarts_repeat_at_any_step(tmp_path):
    net = "policy=sgdr sgdr_cycle=4 sgdr_mult=1 learning_rate=1 learning_rate_min=0"
    rate = TrainConfig(architecture_of(tmp_path, YOLO, net)).rate
    wave = [(1 + math.cos(math.pi * step / 4)) / 2 for step in (1, 2, 3, 4)]
    for start in (0, 4, 2 * 10**9):
        assert [rate.at(start + step) for step in (1, 2, 3, 4)] == pytest.approx(wave)


def test_groups_that_would_be_packed_into_terabytes_are_refused(tmp_path):
    text = cfg_text("conv groups=500001 filters=1000002", 1, 1, 500001)
    with pytest.raises(CldarknetError, match="one convolution's weights need 2,000,0"):
        Network(*write_model(tmp_path, text)).forward(np.ones((1, 500001, 1, 1)))


HEAD = "conv filters={filters} | {between} | yolo classes={classes} num=2"
AFRESH = {
    HEAD.replace("{between}", "empty"): [1],
    HEAD.replace("{between}", "batchnorm"): [1, 2],
    HEAD.replace("{between}", "shortcut from=0 weights_type=per_channel"): [1, 2],
    HEAD.replace("{between}", "shortcut from=0 weights_type=per_feature"): [1],
    HEAD.replace("{between}", "empty") + " | conv filters=4 batch_normalize=1 | conv": [1, 4],
    "conv filters={classes} | batchnorm | avgpool | softmax": [1, 2],
}


@pytest.mark.parametrize(("had", "wanted"), [(2, 10), (80, 1)])
@pytest.mark.parametrize("layers", AFRESH)
def test_weights_for_other_classes_keep_the_layers_that_fit(tmp_path, layers, had, wanted):
    def model(classes):
        text = layers.format(classes=classes, filters=2 * (classes + 5))
        return write_model(tmp_path, cfg_text(f"conv filters=3 | {text}"), f"net{classes}")

    (old, weights), new = model(had), Architecture(model(wanted)[0])
    original = read_weights(weights, Architecture(old).specs).arrays
    assert list(stored_arrays(new, weights)) == list(original)
    arrays, said = starting_weights(new, weights, 0)
    assert said.endswith(f"start afresh: {', '.join(map(str, AFRESH[layers]))}.")
    for spec, values in arrays.items():
        is_loaded = np.array_equal(values, original.get(spec))
        assert is_loaded == (spec.layer not in AFRESH[layers])


def test_a_file_that_fits_in_two_ways_gives_what_both_share(tmp_path):
    """14 filters with their batch norm are as long as 28 filters alone, which is a backbone."""
    old, new = (
        write_model(tmp_path, cfg_text(f"conv filters=3 | conv filters={n} | batchnorm"), f"net{n}")
        for n in (14, 28)
    )
    assert {spec.layer for spec in stored_arrays(Architecture(new[0]), old[1])} == {0}


def test_a_cut_header_gives_no_count_of_pictures(tiny_model):
    tiny_model[1].write_bytes(tiny_model[1].read_bytes()[:17])
    with pytest.raises(CldarknetError, match="17 bytes, too few"):
        pictures_seen(tiny_model[1])


@pytest.fixture
def files(tmp_path):
    files = Checkpoints(Path(tmp_path), "net")
    arrays = {name: np.ones(1000, np.float32) for name in ("values", "gradients")}
    write_state(files.state, History(0, 9, rows=[(1, 2.0, 0.1, math.nan)]), arrays)
    return files


@pytest.mark.parametrize(
    ("entry", "value", "words"),
    [
        ("seed", -1, "its seed is -1"),
        ("steps", math.inf, "Cannot cast"),
        ("rows", [[2, 0, 0, 0], [1, 0, 0, 0]], "out of order"),
        ("device_gradients", np.full(1000, np.nan, np.float32), "gradients cannot be used"),
    ],
)
def test_an_impossible_resume_state_is_refused(files, entry, value, words):
    with np.load(files.state) as stored:
        entries = dict(stored)
    np.savez(files.state, **entries | {entry: value})
    with pytest.raises(CldarknetError, match=f"is damaged .*{words}"):
        files.load_state(1000)


def test_a_resume_state_that_has_lost_its_last_entries_is_refused(files):
    """zipfile passes over the rest of an archive's list when one length in it is too large."""
    with zipfile.ZipFile(files.state) as archive:
        entries = [(name, archive.read(name)) for name in archive.namelist()]
    for count in range(len(entries)):
        with zipfile.ZipFile(files.state, "w") as archive:
            for entry in entries[:count]:
                archive.writestr(*entry)
        with pytest.raises(CldarknetError, match="is damaged"):
            files.load_state(1000)


def test_a_resume_state_that_has_lost_a_name_is_refused(files):
    before, _, after = files.state.read_bytes().rpartition(b"device_gradients")
    files.state.write_bytes(before + b"\0evice_gradients" + after)
    with pytest.raises(CldarknetError, match="is damaged"):
        files.load_state(1000)


@pytest.mark.parametrize("size", [9, 999, 1001])
def test_another_network_s_resume_state_is_refused(files, size):
    with pytest.raises(CldarknetError, match="network of another size"):
        files.load_state(size)
