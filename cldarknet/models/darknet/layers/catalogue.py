"""Which class reads which section."""

from collections.abc import Sequence
from functools import partial

from cldarknet.base.errors import did_you_mean
from cldarknet.formats.darknet.cfg import Section
from cldarknet.graph.tensors import Shape
from cldarknet.models.darknet import plugins, user_layer
from cldarknet.models.darknet.keys import check_keys
from cldarknet.models.darknet.layers import heads, joining, pooling, reshaping, simple
from cldarknet.models.darknet.layers.activations import Activation
from cldarknet.models.darknet.layers.batchnorm import BatchNormLayer
from cldarknet.models.darknet.layers.convolutional import Connected, Convolutional, Local
from cldarknet.models.darknet.layers.layer import KEYS_OF_ANY_LAYER, REFUSED_KEYS, Layer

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
_UNSUPPORTED = ("contrastive", "normalization", "lrn", "deconvolutional", "logistic", "l2norm")
_FIRST = ("net", "network")


def is_built_in(name: str) -> bool:
    return name in _BY_NAME or name in _FIRST


def check_supported(section: Section) -> None:
    if section.name not in _BY_NAME:
        _user_class(section)


def make_layer(section: Section, x: Shape, earlier: Sequence[Layer]) -> Layer:
    make = _BY_NAME.get(section.name) or partial(plugins.CustomSection, _user_class(section))
    section.refuse(*REFUSED_KEYS)
    layer = make(section, x, earlier)
    training_keys = *layer.training_keys, *KEYS_OF_ANY_LAYER
    check_keys(section, training_keys, (*layer.idle_keys, "dontsave"))
    return layer


def _user_class(section: Section) -> type[user_layer.Layer]:
    name = section.name
    if name in _FIRST:
        raise section.error(f"[{name}] can only be the first section.")
    if found := plugins.find(name):
        return found
    if name in _RECURRENT:
        raise section.error(f"[{name}] is a recurrent layer, and those are not supported.")
    if name in _UNSUPPORTED:
        raise section.error(f"[{name}] layers are not supported.")
    hint = did_you_mean(name, {*_BY_NAME, *plugins.names()})
    raise section.error(
        f"unknown section [{name}].{hint} If it is a custom layer, install or register it first."
    )
