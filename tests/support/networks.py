"""Seeded random networks, made of every kind of layer with options that fit together."""

import random

from cldarknet import CldarknetError
from cldarknet.models.darknet.architecture import Architecture
from cldarknet.models.darknet.layers.activations import ELEMENTWISE
from tests.support.builders import cfg_text

_CHANNELS = (1, 2, 3, 4, 5, 6, 8, 8, 12, 16, 16, 24, 33, 64, 70)
_MOST_VALUES = 40_000  # in a map or an array, which keeps the reference quick


def random_network(path, seed, trainable=False):
    """Write a cfg, and return its layers as `cfg_text` takes them."""
    dice, layers = random.Random(seed), []
    size = (
        dice.choice([1, 4, 7, 12, 16, 22]),
        dice.choice([1, 5, 8, 12, 36]),
        dice.choice(_CHANNELS),
    )
    if trainable:  # the start that gradients.py gives every network
        size, layers = (10, 6, 3), ["conv filters=8 activation=linear"]
    channels, wanted = 8 if trainable else size[2], dice.randint(4, 12)
    while len(layers) < wanted:
        layer = _layer(dice, channels, len(layers))
        path.write_text(cfg_text(" | ".join([*layers, layer]), *size))
        try:
            architecture = Architecture(path)
            last = architecture.layers[-1]
            if trainable:
                last.check_trainable()
        except CldarknetError:
            continue
        if max([last.output.size, *(spec.size for spec in architecture.specs)]) <= _MOST_VALUES:
            layers.append(layer)
            channels = last.output.channels
    path.write_text(cfg_text(" | ".join(layers), *size))
    return " | ".join(layers[trainable:])


def _layer(dice, channels, index):
    def one(key, *values):
        return f"{key}={dice.choice(values)}"

    def seldom(key, *values):
        return one(key, *values) if dice.random() < 0.15 else ""

    def earlier(key, most):
        numbers = (dice.randrange(max(index, 1)) for _ in range(dice.randint(1, most)))
        return f"{key}={','.join(map(str, [-1] * (key == 'layers') + [*numbers]))}"

    activation = one("activation", *ELEMENTWISE, *["linear", "leaky"] * 6)
    strides = f"{seldom('stride', 2, 2, 3)} {seldom('stride_x', 1, 2, 8)}"
    window = f"{one('size', 1, 1, 1, 2, 3, 3, 3, 5, 9)} {strides} {seldom('antialiasing', 1, 2)}"
    padding = "pad=1" if dice.random() < 0.8 else one("padding", 0, 1, 2)
    normalized = one("batch_normalize", 0, 1)
    conv = f"{window} {padding} {seldom('dilation', 2, 3)} {normalized} {activation}"
    filters = one("filters", *_CHANNELS, channels, channels, channels)
    weighted = seldom("weights_type", "per_feature", "per_channel")
    kinds = {
        f"conv {filters} {conv} {seldom('groups', 2, 3, 4)} {seldom('flipped', 1)}": 12,
        f"conv filters={channels} groups={channels} {conv} {seldom('share_index', -1, -2)}": 4,
        f"connected {one('output', *_CHANNELS)} {normalized} {activation}": 0.3,
        f"local {filters} {one('size', 1, 2, 3)} {one('pad', 0, 1)} {activation}": 0.5,
        f"{dice.choice(['maxpool', 'local_avgpool'])} {window} {seldom('padding', 0, 1)}": 3,
        f"maxpool maxpool_depth=1 {one('out_channels', 1, 2, 5)}": 0.5,
        "avgpool": 0.3,
        "batchnorm": 1,
        f"activation {activation}": 1,
        f"upsample {one('stride', 2, 2, 3, -2)} {seldom('scale', 0.5)}": 1.5,
        f"{dice.choice(['reorg', 'reorg3d', 'reorg3d reverse=1'])} {one('stride', 2, 2, 3)}": 2,
        f"crop {one('crop_width', 3, 4, 8)} {one('crop_height', 1, 4, 5)}": 0.5,
        f"route {earlier('layers', 3)} {seldom('groups', 2)}": 8,
        f"route layers=-1 {one('groups', 2, 3, 4)} {one('group_id', 0, 1, 2, 3)}": 4,
        f"shortcut {earlier('from', 2)} {activation} {seldom('alpha', 0.5)} {weighted} "
        + seldom("weights_normalization", "relu", "softmax"): 8,
        f"{dice.choice(['sam', 'scale_channels', 'scale_channels scale_wh=1'])} "
        + earlier("from", 1): 3,
        "empty": 0.5,
    }
    return " ".join(dice.choices([*kinds], [*kinds.values()])[0].split())
