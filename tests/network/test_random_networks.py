"""Random networks on the device against NumPy, with the passes on and off, forward and backward."""

import random
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from cldarknet.graph.fusion import INFERENCE_PASSES
from cldarknet.graph.splitting import split_filters, split_rows
from cldarknet.kernels.target import profile_for
from cldarknet.models.darknet.architecture import Architecture
from cldarknet.models.darknet.start import random_weights
from cldarknet.network.executor import Executor, Options
from tests.reference.operations import forward
from tests.support.builders import assert_close, random_input, run_poisoned
from tests.support.gradients import check_gradients
from tests.support.networks import random_network
from tests.support.profiles import PROFILES

# In these a batch norm cancels one array's whole gradient, and fp32 leaves only its rounding.
_CANCELLING = 7, 28


def seeds(default, soak, without=()):
    kept = (n for n in range(soak) if n not in without)
    return [pytest.param(n, marks=[pytest.mark.soak] * (n >= default)) for n in kept]


@pytest.mark.parametrize("seed", seeds(3, 200))
def test_outputs_are_the_reference_s(tmp_path, device, seed):
    print(random_network(tmp_path / "net.cfg", seed))
    dice, architecture = random.Random(seed), Architecture(tmp_path / "net.cfg")
    graph, maps = architecture.lower_by_layer(random_weights(architecture).arrays)
    graph = replace(graph, outputs=(*graph.outputs, dice.choice(maps)))  # as a second head would
    x = random_input(graph, dice.randint(1, 3))
    expected = forward(graph, x)
    scales = [max(np.abs(y).max(), 1) for y in expected]
    most = max(y.shape.padded_size for y in maps) * 3 // 4
    cutting = *INFERENCE_PASSES, partial(split_rows, most=most), partial(split_filters, most=1)
    profiles = PROFILES | {"fpga": profile_for(device.with_profile("fpga"))}  # cut to the device
    profile = [*profiles.values()][seed % len(profiles)]
    for switches in ({}, {"passes": (), "views": False, "reuse": False}, {"passes": cutting}):
        actual = run_poisoned(Executor(graph, device, Options(profile, **switches)), x)
        for ours, theirs, scale in zip(actual, expected, scales, strict=True):
            assert_close([ours / scale], [theirs / scale])


@pytest.mark.parametrize("seed", seeds(1, 40, _CANCELLING))
def test_gradients_are_the_finite_differences(tmp_path, device, seed):
    print(layers := random_network(tmp_path / "net.cfg", seed, trainable=True))
    check_gradients(tmp_path, device, layers, ("cpu16", "gpu", "mali")[seed % 3])
