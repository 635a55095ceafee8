"""The small networks, weights and inputs whose results were recorded from Darknet.

`python -m tests.golden.record` records them again, which any change here needs. They use only
what pjreddie's Darknet computes as AlexeyAB's does.
"""

import hashlib
import math
import struct

import numpy as np

from cldarknet.models.darknet.architecture import Architecture
from tests.support.builders import ROOT, cfg_text

RECORDING = ROOT / "tests" / "golden" / "recorded.npz"
WIDTH, HEIGHT = 32, 24
OVERLAP = 0.3
STEPS = 3


def conv(filters, size=3, stride=1, normalize=1, activation="leaky", more=""):
    return (
        f"conv filters={filters} size={size} stride={stride} pad=1 "
        f"batch_normalize={normalize} activation={activation} {more}"
    )


def plain_conv(filters, size=3, stride=1, activation="leaky"):
    return conv(filters, size, stride, 0, activation)


_YOLO = "yolo classes=3 num=4 anchors=6,7,8,6,10,13,18,14"
_ACTIVATIONS = "elu hardtan lhtan loggy logistic plse ramp relie relu selu stair tanh".split()

DETECTORS = {
    "yolov3": [
        conv(16, stride=2),
        conv(16, stride=2),
        conv(8, 1),
        conv(16),
        "shortcut from=-3 activation=linear",
        conv(16, stride=2),
        "maxpool size=3 stride=1",
        "route layers=-2",
        "maxpool size=5 stride=1",
        "route layers=-1,-3,-4",
        conv(16, 1),
        plain_conv(16, 1, activation="linear"),
        f"{_YOLO} mask=2,3",
        "route layers=-3",
        conv(8, 1),
        "upsample stride=2",
        "route layers=-1,4",
        conv(16),
        plain_conv(16, 1, activation="linear"),
        f"{_YOLO} mask=0,1",
    ],
    "yolov2": [
        conv(16),
        "maxpool size=2 stride=2",
        conv(16),
        "maxpool size=2 stride=2",
        conv(16),
        "maxpool size=2 stride=1",
        "route layers=-4",
        conv(8, 1),
        "reorg stride=2",
        "route layers=-1,-4",
        plain_conv(16, 1, activation="linear"),
        "region classes=3 coords=4 num=2 softmax=1 anchors=2,2.5,4,3.2",
    ],
    "yolov1": [
        conv(16, stride=2),
        "maxpool size=4 stride=4",
        "local filters=8 size=3 stride=1 pad=1 activation=leaky",
        "dropout probability=.5",
        "connected output=117 activation=logistic",
        "detection side=3 num=2 classes=3 coords=4 sqrt=1",
    ],
}
CLASSIFIERS = {
    "resnext": [
        "crop crop_width=24 crop_height=24",
        conv(16, stride=2),
        conv(16, more="groups=16"),
        conv(32, stride=2, more="groups=2"),
        "shortcut from=-2 activation=leaky",  # from a larger map with fewer channels
        conv(32, 1, activation="linear"),
        "shortcut from=-2 alpha=.5 beta=2 activation=linear",
        "avgpool",
        "connected output=10 batch_normalize=1 activation=linear",
        "softmax",
        "cost",
    ],
    # Each activation takes the same map, of values that reach all of its pieces.
    "activations": [
        "maxpool size=8 stride=8",
        "connected output=16 activation=linear",
        "upsample stride=1 scale=6",
        *(f"route layers=2 | activation activation={name}" for name in _ACTIVATIONS),
        f"route layers={','.join(str(4 + 2 * n) for n in range(len(_ACTIVATIONS)))}",
    ],
}
OUTPUTS = {"yolov1": 117, "resnext": 10, "activations": 16 * len(_ACTIVATIONS)}
# The two Darknets train alike only without batch norm, and with `iou_normalizer=1`.
_BRANCHING = [
    plain_conv(8, stride=2),
    "maxpool size=2 stride=2",
    plain_conv(8),
    "shortcut from=-2 activation=linear",
]
TRAINED = {
    "train_yolo": [
        *_BRANCHING,
        plain_conv(4, stride=2),
        "upsample stride=2",
        "route layers=-1,-4",
        plain_conv(16, 1, activation="linear"),
        f"{_YOLO} mask=1,2 max=90 ignore_thresh=.5 iou_normalizer=1",
    ],
    "train_softmax": [*_BRANCHING, plain_conv(3, 1, activation="linear"), "avgpool", "softmax"],
}
NETWORKS = DETECTORS | CLASSIFIERS | TRAINED
_TRAINING = (
    "batch=4 subdivisions=2 max_batches=9 learning_rate=.004 momentum=.9 decay=.01 "
    "burn_in=2 power=2 policy=steps steps=3 scales=.5"
)
# For each picture, rows of a box and its class.
_BOXES = [
    [[0.3, 0.4, 0.26, 0.24, 0], [0.8, 0.7, 0.3, 0.5, 2]],
    [[0.55, 0.2, 0.33, 0.55, 1]],
    [[0.2, 0.8, 0.24, 0.27, 2], [0.6, 0.6, 0.6, 0.6, 1]],
    [[0.7, 0.3, 0.3, 0.52, 0]],
]
TRUTHS = {"train_yolo": _BOXES, "train_softmax": [rows[:1] for rows in _BOXES]}


def seeded_bytes(seed, *shape):
    """From a standard hash, since NumPy may change the numbers that its generators give."""
    stream = hashlib.shake_128(seed.encode()).digest(math.prod(shape))
    return np.frombuffer(stream, np.uint8).reshape(shape)


def seeded(seed, low, high, *shape):
    return (low + (high - low) * (seeded_bytes(seed, *shape) / 255)).astype("<f4")


def inputs(batch):
    return seeded("inputs", 0, 1, batch, 3, HEIGHT, WIDTH)


def picture():
    """Of another size and other proportions than the networks' input.

    At some heights, such as 29, a rounding error makes Darknet's resize blacken the last row.
    """
    return seeded_bytes("picture", 32, 53, 3)


def _values(spec):
    if spec.name in ("scales", "rolling_variance"):
        low, high = 0.75, 1.25
    elif spec.name == "weights":
        high = math.sqrt(4 / math.prod(spec.shape[2:] if spec.kind == "local" else spec.shape[1:]))
        low = -high
    else:
        low, high = -0.25, 0.25
    return seeded(f"{spec.layer} {spec.name}", low, high, *spec.shape)


def write_network(folder, name):
    """Return the paths of its cfg and its weights."""
    cfg, weights = folder / f"{name}.cfg", folder / f"{name}.weights"
    text = cfg_text(" | ".join(NETWORKS[name]), WIDTH, HEIGHT, 3)
    if name in TRAINED:
        text = text.replace("[net]", "\n".join(["[net]", *_TRAINING.split()]))
    cfg.write_text(text)
    arrays = (_values(spec).tobytes() for spec in Architecture(cfg).specs)
    weights.write_bytes(struct.pack("<3iQ", 0, 2, 0, 0) + b"".join(arrays))
    return cfg, weights


def fingerprint(cfg, weights):
    return hashlib.sha256(cfg.read_text().encode() + weights.read_bytes()).hexdigest()
