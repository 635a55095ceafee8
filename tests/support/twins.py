"""The network that the tests of both frameworks build natively too."""

from tests.support.builders import cfg_text, write_model

LAYERS = (
    "conv filters=8 size=3 pad=1 batch_normalize=1 activation=leaky | maxpool size=2 stride=2"
    " | conv filters=8 activation=linear | prelu | shortcut from=1 | avgpool"
    " | connected output=2 activation=linear | softmax"
)


def write_twin(folder):
    return write_model(folder, cfg_text(LAYERS, 10, 6, 3))
