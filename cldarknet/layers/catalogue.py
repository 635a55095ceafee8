"""Which class reads which section."""

from collections.abc import Sequence

from cldarknet.errors import did_you_mean
from cldarknet.formats.cfg import Section
from cldarknet.graph.tensors import Shape
from cldarknet.layers import heads, joining, pooling, reshaping, simple
from cldarknet.layers.activations import Activation
from cldarknet.layers.batchnorm import BatchNormLayer
from cldarknet.layers.convolutional import Connected, Convolutional, Local
from cldarknet.layers.layer import Layer

_CLASSES: tuple[type[Layer], ...] = (
    *(Convolutional, Connected, Local, BatchNormLayer, Activation),
    *(pooling.Maxpool, pooling.LocalAvgpool, pooling.Avgpool),
    *(joining.Route, joining.Shortcut, joining.ScaleChannels, joining.Sam),
    *(reshaping.Upsample, reshaping.Reorg3d, reshaping.Reorg, reshaping.Crop),
    *(simple.Empty, simple.Dropout, simple.Cost, simple.Implicit, simple.Softmax),
    *(heads.Yolo, heads.GaussianYolo, heads.Region, heads.Detection),
)
_BY_NAME = {name.lower(): layer for layer in _CLASSES for name in layer.names}

_RECURRENT = ("rnn", "gru", "lstm", "crnn", "conv_lstm", "history")
_OTHERS_OF_DARKNET = (
    "contrastive",
    "normalization",
    "lrn",
    "deconvolutional",
    "logistic",
    "l2norm",
)
_TRAINING_KEYS_OF_ANY_LAYER = (
    *("learning_rate", "onlyforward", "stopbackward", "dont_update", "burnin_update"),
    *("train_only_bn", "clip", "dontsave"),
)


def make_layer(section: Section, x: Shape, earlier: Sequence[Layer]) -> Layer:
    name = section.name
    if name in _RECURRENT:
        raise section.error(f"[{name}] is a recurrent layer, and those are not supported.")
    if name in _OTHERS_OF_DARKNET:
        raise section.error(f"[{name}] layers are not supported.")
    if name in ("net", "network"):
        raise section.error(f"[{name}] can only be the first section.")
    if name not in _BY_NAME:
        raise section.error(f"unknown section [{name}].{did_you_mean(name, _BY_NAME)}")
    # These leave a layer with random weights, so no result could be Darknet's.
    section.refuse("dontload", "dontloadscales", "numload")
    layer = _BY_NAME[name](section, x, earlier)
    section.warn_of_unknown_keys([*layer.training_keys, *_TRAINING_KEYS_OF_ANY_LAYER])
    return layer
