"""Every convolution family against NumPy, at sizes that fill no tile."""

from dataclasses import replace

import numpy as np
import pytest

from cldarknet import CldarknetError, gemm
from cldarknet.kernels import launches
from cldarknet.kernels.conv import tensor as conv_tensor
from cldarknet.kernels.conv.choice import methods_for
from cldarknet.kernels.conv.engine import SMALLEST
from cldarknet.kernels.conv.tensor import TensorCores, probe_tensor_cores
from cldarknet.kernels.conv.tiled import Tiled
from cldarknet.network.executor import Executor, Options
from cldarknet.network.gemm import product_graph
from cldarknet.profiles.profile import Budget, WinogradCosts
from tests.reference.operations import forward
from tests.support.builders import (
    TOLERANCES,
    assert_close,
    cfg_text,
    random_graph,
    random_input,
    run_poisoned,
)
from tests.support.profiles import PROFILES

GPU = PROFILES["gpu"]
LEAKY = "activation=leaky"

# (channels, layers)
AWKWARD = {
    "3x3": (13, f"conv filters=70 size=3 pad=1 batch_normalize=1 {LEAKY}"),
    "wide 1x1": (37, f"conv filters=144 {LEAKY}"),
    "one filter": (5, "conv filters=1 size=2 activation=linear"),
    "strided": (8, f"conv filters=32 size=3 stride_x=2 stride_y=3 padding=2 {LEAKY}"),
    "strided 1x1": (8, f"conv filters=16 stride=2 padding=1 {LEAKY}"),
    "dilated": (6, "conv filters=9 size=3 pad=1 dilation=3 activation=mish"),
    "groups": (24, f"conv filters=36 size=3 pad=1 groups=3 {LEAKY}"),
    "merged groups": (12, f"conv filters=36 size=3 pad=1 groups=6 {LEAKY}"),
    "odd groups": (9, f"conv filters=6 size=3 groups=3 {LEAKY}"),
    "whole map": (5, "connected output=21 activation=linear"),
    "shortcut": (
        8,
        f"conv filters=22 {LEAKY} | conv filters=22 size=3 pad=1 | shortcut from=-2 {LEAKY}",
    ),
}
DIRECT = {
    "first layer": (3, f"conv filters=32 size=3 stride=2 pad=1 {LEAKY}"),
    "grey 7x7": (1, f"conv filters=10 size=7 pad=1 {LEAKY}"),
    "depthwise": (48, f"conv filters=48 groups=48 size=3 pad=1 {LEAKY}"),
    "odd depthwise": (7, f"conv filters=7 groups=7 size=3 stride=2 dilation=2 pad=1 {LEAKY}"),
}
PAIRS = {
    "plain": (48, f"conv filters=48 groups=48 size=3 pad=1 {LEAKY} | conv filters=16"),
    "odd": (7, "conv filters=7 groups=7 size=5 stride=2 pad=1 | conv filters=53 activation=mish"),
    "shortcut": (
        24,
        "max size=1 | conv filters=24 groups=24 size=3 pad=1 | conv filters=24 | shortcut from=-3",
    ),
}
WINOGRAD = {
    "odd": (19, f"conv filters=22 size=3 pad=1 {LEAKY}"),
    "unpadded": (32, "conv filters=48 size=3 activation=mish"),
    "shortcut": (16, f"max size=1 | conv filters=16 size=3 pad=1 | shortcut from=-2 {LEAKY}"),
}


def check(folder, device, case, profile, precision="fp32"):
    """Return the kernels that gave the right result."""
    channels, layers = case
    graph = random_graph(folder, cfg_text(layers, width=13, height=7, channels=channels))
    x = random_input(graph, batch=3)
    executor = Executor(graph, device, Options(profile, precision=precision))
    assert_close(run_poisoned(executor, x), forward(graph, x), TOLERANCES[precision])
    return {launch.kernel for launch in executor.bind(3)[1].launches}


@pytest.fixture
def force(monkeypatch):
    """Make every convolution take the first of its methods whose name starts like this."""

    def force(name):
        def choose(conv, target):
            methods = [m for m in methods_for(conv, target) if str(m).startswith(name)]
            assert methods
            runnable = next((m for m in methods if m.can_launch(conv, target)), None)
            return runnable or pytest.skip("the device is too small for this family")

        monkeypatch.setattr(launches, "choose_method", choose)

    return force


def force_method(monkeypatch, device, method):
    if method.tile.items > device.max_group:
        pytest.skip("the device is too small for this tile")
    monkeypatch.setattr(launches, "choose_method", lambda conv, target: method)


@pytest.fixture
def tensor_profile(device):
    """With real tensor cores where there are any."""
    emulates = not probe_tensor_cores(device, False)
    if emulates and device.local_memory < 64 * 1024:
        pytest.skip("the device has too little local memory for the twins")
    return replace(GPU, emulates_tensor_cores=emulates)


@pytest.mark.parametrize("tile", GPU.tiles + PROFILES["apu"].tiles, ids=str)
@pytest.mark.parametrize("parts", [1, 3])
@pytest.mark.parametrize("case", ["3x3", "wide 1x1", "groups"])
def test_every_tile(tmp_path, monkeypatch, device, tile, parts, case):
    assert tile.teams == 1 or 16 * tile.item_pixels * tile.items <= tile.local_bytes  # join_teams
    if tile.local_bytes > device.local_memory:
        pytest.skip("the device is too small for this tile")
    force_method(monkeypatch, device, Tiled(tile, parts))
    kernels = check(tmp_path, device, AWKWARD[case], GPU)
    assert kernels == ({"convolve_tiled", "add_parts"} if parts > 1 else {"convolve_tiled"})


@pytest.mark.parametrize("case", AWKWARD)
def test_tiled_family(tmp_path, device, force, case):
    force("tiled")
    assert "convolve_tiled" in check(tmp_path, device, AWKWARD[case], GPU)


@pytest.mark.parametrize("case", PAIRS)
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("profile", ["cpu4", "cpu8", "cpu16"])
def test_depthwise_pair(tmp_path, device, profile, precision, case):
    kernels = check(tmp_path, device, PAIRS[case], PROFILES[profile], precision)
    assert kernels - {"pool_max"} == {"convolve_pair"}


def test_split_sum_takes_the_shortcut_once(tmp_path, monkeypatch, device):
    force_method(monkeypatch, device, Tiled(GPU.tiles[-1], 2))
    assert "add_parts" in check(tmp_path, device, AWKWARD["shortcut"], GPU)


@pytest.mark.parametrize("tile", GPU.tensor_tiles, ids=str)
@pytest.mark.parametrize("parts", [1, 2])
def test_every_tensor_tile(tmp_path, monkeypatch, device, tensor_profile, tile, parts):
    if tile.local_bytes > probe_tensor_cores(device, tensor_profile.emulates_tensor_cores):
        pytest.skip("the device is too small for this tile")
    force_method(monkeypatch, device, TensorCores(tile, parts))
    long_sum = 72, f"conv filters=134 size=3 pad=1 {LEAKY}"  # goes round the ring of stages
    assert "convolve_tensor" in check(tmp_path, device, long_sum, tensor_profile, "fp16")


@pytest.mark.parametrize("case", AWKWARD)
def test_tensor_family(tmp_path, device, tensor_profile, case):
    assert "convolve_tensor" in check(tmp_path, device, AWKWARD[case], tensor_profile, "fp16")


def test_tiles_stand_in_without_tensor_cores(tmp_path, monkeypatch, device):
    monkeypatch.setattr(conv_tensor, "probe_tensor_cores", lambda device, emulated: 0)
    assert "convolve_tiled" in check(tmp_path, device, AWKWARD["shortcut"], GPU, "fp16")


@pytest.mark.parametrize("profile", ["cpu4", "cpu8", "cpu16", "mali"])
@pytest.mark.parametrize("case", AWKWARD)
def test_blocked_family(tmp_path, device, force, profile, case):
    force("blocked")
    assert check(tmp_path, device, AWKWARD[case], PROFILES[profile]) == {"convolve_blocked"}


@pytest.mark.parametrize("case", [*AWKWARD, *DIRECT])
@pytest.mark.parametrize("budget", [SMALLEST, Budget(256, 50)], ids=["smallest", "wide"])
def test_pipelined_family(tmp_path, device, budget, case):
    profile = replace(PROFILES["fpga"], engine_budget=budget, launch_flops=10**5)
    kernels = check(tmp_path, device, (AWKWARD | DIRECT)[case], profile)
    assert kernels == {"convolve_pipelined", "add_parts"}


@pytest.mark.parametrize("case", WINOGRAD)
@pytest.mark.parametrize(
    ("profile", "precision"), [("cpu16", "fp32"), ("cpu8", "fp16"), ("gpu", "fp32")]
)
def test_winograd(tmp_path, device, force, case, profile, precision):
    force("winograd")
    in_slabs = replace(PROFILES[profile], winograd=WinogradCosts(1, 0, 0))
    assert "transform_output" in check(tmp_path, device, WINOGRAD[case], in_slabs, precision)


def test_weights_too_large_for_halves_are_refused(device):
    graph = product_graph(np.full((8, 8), 1e5, np.float32))
    with pytest.raises(CldarknetError, match="too large for fp16"):
        Executor(graph, device, Options(precision="fp16")).bind(1)


@pytest.mark.parametrize("profile", ["cpu16", "cpu8", "gpu"])
@pytest.mark.parametrize("case", DIRECT)
def test_direct_family(tmp_path, device, force, profile, case):
    force("direct")
    assert check(tmp_path, device, DIRECT[case], PROFILES[profile]) == {"convolve_direct"}


def test_tiles_shrink_to_the_group_limit(tmp_path, monkeypatch, device):
    monkeypatch.setattr(device, "max_group", 64)
    assert "convolve_tiled" in check(tmp_path, device, AWKWARD["3x3"], GPU)


@pytest.mark.parametrize(("limit", "value"), [("max_group", 12), ("local_memory", 1024)])
def test_blocks_stand_in_when_no_tile_fits(tmp_path, monkeypatch, device, limit, value):
    monkeypatch.setattr(device, limit, value)
    assert "convolve_blocked" in check(tmp_path, device, AWKWARD["3x3"], GPU)


def test_results_repeat_to_the_bit(tmp_path, device):
    graph = random_graph(tmp_path, cfg_text("conv filters=8 size=3 pad=1", channels=256))
    executor, x = Executor(graph, device, Options(GPU)), random_input(graph)
    assert np.array_equal(executor.forward(x)[0], executor.forward(x)[0])


@pytest.mark.parametrize(("m", "k", "n"), [(1, 1, 1), (5, 3, 7), (130, 67, 129), (3, 0, 2)])
def test_gemm(m, k, n):
    generator = np.random.default_rng(0)
    a, b = generator.standard_normal((k, m)).T, generator.standard_normal((k, n))
    product = gemm(a, b)
    assert product.dtype == np.float32
    assert_close([product], [a @ b])


def test_gemm_on_the_pipelined_engine(device):
    a, b = (np.random.default_rng(0).standard_normal(shape) for shape in ((70, 50), (50, 33)))
    assert_close([gemm(a, b, device=device.with_profile("fpga"))], [a @ b])


@pytest.mark.parametrize("b", [np.ones((4, 2)), np.ones(3), np.ones((3, 2), complex), "text"])
def test_gemm_refuses_what_it_cannot_multiply(b):
    with pytest.raises(CldarknetError, match=r"cannot multiply|real numbers"):
        gemm(np.ones((2, 3)), b)
