"""cfg and names files as people save them, and as they get them wrong."""

import pytest

from cldarknet import CldarknetError
from cldarknet.formats.darknet.cfg import read_cfg
from cldarknet.formats.names import read_names
from cldarknet.models.catalogue import BUILT_IN, MODELS, PUBLISHED
from cldarknet.models.darknet.architecture import Architecture
from cldarknet.models.darknet.keys import NET_KEYS
from cldarknet.train.augment.augmentation import Augmentation
from cldarknet.train.config import TrainConfig
from tests.support.builders import TINY_DETECTOR, cfg_text
from tests.support.commands import run
from tools.write_cfgs import NETWORKS

SAVED_AS = {
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "BOM": lambda text: "\ufeff" + text,
    "trailing blanks": lambda text: text.replace("\n", " \t\n"),
    "empty lines": lambda text: "\n" + text.replace("\n", "\n\n"),
    "no final newline": str.rstrip,
}
TYPED_AS = {
    "spaces": lambda text: text.replace("=", " = "),
    "comments": lambda text: text.replace("=64", "=64#608").replace("leaky", "leaky # é"),
    "capitals": str.upper,
    "training values": lambda text: text.replace("[net]", "[net]\nbatch=64\nsubdivisions=16"),
}


def load(folder, text, size=None):
    (folder / "net.cfg").write_bytes(text.encode())
    return Architecture(folder / "net.cfg", size)


def described(architecture):
    return [(layer.kind, layer.summary, layer.output) for layer in architecture.layers]


@pytest.mark.parametrize("way", SAVED_AS | TYPED_AS)
def test_cfg_gives_the_clean_files_network(tmp_path, caplog, way):
    changed = (SAVED_AS | TYPED_AS)[way](TINY_DETECTOR)
    assert described(load(tmp_path, changed)) == described(load(tmp_path, TINY_DETECTOR))
    assert not caplog.messages


@pytest.mark.parametrize("way", SAVED_AS)
def test_names(tmp_path, way):
    (tmp_path / "names").write_bytes(SAVED_AS[way]("traffic light\n猫\n").encode())
    assert read_names(tmp_path / "names") == ["traffic light", "猫"]


@pytest.mark.parametrize("encoding", ["utf-16-le", "latin-1"])
def test_other_encodings_are_named(tmp_path, encoding):
    (tmp_path / "names").write_text("café\n", encoding)
    with pytest.raises(CldarknetError, match="save it as UTF-8"):
        read_names(tmp_path / "names")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("classes=3", "classes=80", r"line 32: filters=16 .* Set filters=170: .*\(80 \+ 5\) x 2"),
        ("[yolo]\nmask=0,1", "[region]", r"Set filters=24: \(classes \+ 5\) x num"),
        ("[maxpool]", "[maxpol]", r"line 14: unknown section .* Did you mean 'maxpool'"),
        ("=leaky", "=leeky", r"line 12: unknown activation 'leeky'. Did you mean 'leaky'"),
        ("width=64", "widht=64", r"needs a value for 'width'. Is 'widht'"),
        ("width=64", "width=wide", r"line 2: width needs a number"),
        (
            "width=64",
            "width=72",
            r"size of 72x32: .* multiples of 16 for both sides, such as 64x32 or 80x32",
        ),
        ("layers=-1,-3", "layers=-1,-9", r"layers=-9 is not a layer before"),
        (
            "layers=-1,-3",
            "layers=-1,0",
            r"^\S+, line 28: layer 4 \[route\] joins maps of different",
        ),
        ("mask=0,1", "mask=0,3", r"mask picks from num=3"),
        ("num=3", "num=4", r"needs 8 numbers in anchors"),
        ("filters=8", "filters=8\ngroups=2", r"groups=2 must divide"),
        ("filters=8", "filters=0", r"filters=0 is too small"),
        ("filters=8", "filters 8", r"expected \[section\] or key=value"),
        ("[net]", "", r"starts with \[net\]"),
        ("[maxpool]", "[lstm]", r"\[lstm\] is a recurrent layer"),
        ("[maxpool]", "[conv_lstm]", r"\[conv_lstm\] is a recurrent layer"),
        ("filters=8", "xnor=1", r"xnor=1 in \[convolutional\] is not supported"),
        ("filters=8", "binary=1", r"binary=1 in \[convolutional\] is not supported"),
        ("[yolo]", "[region]\ntree=9k.tree", r"tree=9k.tree in \[region\] is not supported"),
        ("[yolo]", "[softmax]\ntree=a.tree", r"tree=a.tree in \[softmax\] is not supported"),
    ],
)
def test_mistake_is_explained(tmp_path, old, new, message):
    with pytest.raises(CldarknetError, match=message):
        load(tmp_path, TINY_DETECTOR.replace(old, new))


def with_line(section, line):
    return TINY_DETECTOR.replace(f"[{section}]", f"[{section}]\n{line}", 1)


def prepared(folder, text):
    """For training."""
    architecture = load(folder, text.replace("channels=3", "channels=3\nbatch=2"))
    return TrainConfig(architecture, 10), Augmentation(architecture)


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("activation", "activaton"),
        ("batch_normalize", "batch_normalise"),
        ("batch_normalize", "batchnorm"),
        ("filters", "filter"),
        ("stride", "strides"),
        ("pad", "pda"),
        ("size", "sise"),
        ("classes", "clases"),
        ("anchors", "anchor"),
        ("num", "nmu"),
    ],
)
def test_misspelt_key_is_refused(tmp_path, right, wrong):
    with pytest.raises(CldarknetError, match=rf"line \d+: .*'{wrong}'. Did you mean '{right}'"):
        load(tmp_path, TINY_DETECTOR.replace(f"{right}=", f"{wrong}=", 1))


@pytest.mark.parametrize(
    ("section", "line", "message"),
    [
        ("net", "leter_box=1", "line 2: .* Did you mean 'letter_box'"),
        ("net", "letterbox=1", "Did you mean 'letter_box'"),
        ("yolo", "scale_xy=1.1", "Did you mean 'scale_x_y'"),
        ("yolo", "letter_box=1", r"belongs in \[net\]"),
        ("yolo", "leter_box=1", r"'letter_box'\? That belongs in \[net\]"),
        ("net", "nms_kind=diounms", "belongs in a head"),
        ("maxpool", "activation=leaky", r"belongs in \[convolutional\]"),
        ("net", "letter_box=", "line 2: 'letter_box' has no value"),
        ("net", "letter_box=.5", "needs a whole number"),
        ("yolo", "scale_x_y=1,05", "'1,05' in scale_x_y is not a number"),
        ("net", "width=6O8", "'6o8' in width is not a number"),
        ("maxpool", "maxpool_zero_nonmax=1", "is not supported"),
    ],
)
def test_what_would_change_detections_is_refused(tmp_path, section, line, message):
    with pytest.raises(CldarknetError, match=message):
        load(tmp_path, with_line(section, line))


@pytest.mark.parametrize(
    ("section", "line", "message"),
    [
        ("net", "learing_rate=.1", "Did you mean 'learning_rate'"),
        ("net", "mosiac=1", "Did you mean 'mosaic'"),
        ("yolo", "jiter=.1", "Did you mean 'jitter'"),
        ("net", "random=1", "belongs in the last head"),
        ("yolo", "flip=0", r"belongs in \[net\]"),
        ("net", "momentum=", "has no value"),
        ("net", "learning_rate=0,001", "is not a number"),
        ("net", "mosaic=.5", "needs a whole number"),
        ("net", "time_steps=2", "time_steps=2 is too large"),
        *(("net", f"{key}=1", f"{key} in .* cannot be trained") for key in NET_KEYS["untrainable"]),
    ],
)
def test_what_would_change_only_training_is_refused_there(tmp_path, section, line, message):
    load(tmp_path, with_line(section, line)).resized(128)
    with pytest.raises(CldarknetError, match=message):
        prepared(tmp_path, with_line(section, line))


@pytest.mark.parametrize(
    ("section", "lines", "warnings"),
    [
        ("yolo", "uc_normalizer=0.07\nbeta1=0.6", 0),  # these first four are in published cfgs
        ("net", "seen=0\nmax_epochs=300", 0),
        ("net", "decay=0.0005\ndecay=0.00005", 1),
        ("net", "momentum=0.9\nmomentum=0.9", 0),
        ("net", "policy=steps\nsteps=4800.0,5400.9\nscales=.1,.1 // late", 0),
        ("net", "decay=.0005f\nadversarial_lr=0.0\nhue=\nhue=.1", 0),
        ("net", "author=me\nclasses=3\nmax_epoch=3", 3),
        ("convolutional", "strides=2", 1),
        ("route", "activation=linear", 1),
    ],
)
def test_what_changes_nothing_still_trains(tmp_path, caplog, section, lines, warnings):
    config, _ = prepared(tmp_path, with_line(section, lines))
    assert described(config.architecture.resized(None)) == described(load(tmp_path, TINY_DETECTOR))
    assert len(caplog.messages) == warnings


@pytest.mark.parametrize("layer", ["rnn", "gru", "lstm"])
def test_a_recurrent_network_has_no_width(tmp_path, layer):
    (tmp_path / "rnn.cfg").write_text(f"[net]\ninputs=64\n[{layer}]\noutput=8\n[softmax]")
    assert "is a recurrent layer" in run("info", str(tmp_path / "rnn.cfg"), status=1).stderr


def test_first_of_two_values_wins(tmp_path, caplog):
    network = load(tmp_path, cfg_text("conv filters=5 filters=6"))
    assert network.layers[0].output.channels == 5
    assert "already set on line 6" in caplog.text


@pytest.mark.parametrize("size", [0, (64,), 64.5, "64", (64, -32)], ids=repr)
def test_bad_size(tmp_path, size):
    with pytest.raises(CldarknetError, match="size is a whole number"):
        load(tmp_path, TINY_DETECTOR, size)


@pytest.mark.parametrize("name", [BUILT_IN.name, *PUBLISHED])
def test_our_cfgs_are_the_generators(name, caplog):
    assert MODELS[name].cfg.read_text() == str(NETWORKS[name]())
    assert Architecture(MODELS[name].cfg).heads[0].classes == len(read_names(MODELS[name].names))
    assert not caplog.messages


def options_of(cfg):
    """Every section's options, with numbers as numbers and layers by their absolute number."""
    sections = read_cfg(cfg)
    for key in ("batch", "subdivisions", "angle"):  # no part of the network
        sections[0].values.pop(key, None)
    for index, section in enumerate(sections, -1):
        section.values.pop("absolute", None)  # has no effect in Darknet
        options = {}
        for key, text in section.values.items():
            if key in ("layers", "from"):
                options[key] = [number % index for number in section.integers(key)]
            else:
                options[key] = text if text[0].isalpha() else section.reals(key)
        yield section.name, options


@pytest.mark.parametrize("name", PUBLISHED)
def test_our_cfgs_describe_the_published_networks(shared, name):
    assert list(options_of(MODELS[name].cfg)) == list(options_of(shared(f"models/cfg/{name}.cfg")))
