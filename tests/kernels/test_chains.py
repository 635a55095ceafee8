"""A chain gives what its single launches give, to the bit. Other devices run it through twins."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from cldarknet.graph.operations import Convolution
from cldarknet.graph.tensors import DType, Shape
from cldarknet.kernels.chain.linking import waits_of
from cldarknet.kernels.chain.steps import MOST_WAITS, Kind, Repertoire, Step
from cldarknet.kernels.detect.pictures import Settings
from cldarknet.kernels.target import View, profile_for
from cldarknet.media.images.reader import Picture
from cldarknet.network.executor import Executor, Options
from cldarknet.profiles.catalogue import load_profile
from cldarknet.runtime.queue import Buffer, Plan, Queue
from cldarknet.tasks.pipeline import BoxPipeline, ScorePipeline
from tests.reference.operations import forward
from tests.support.builders import (
    STRETCH,
    TINY_DETECTOR,
    TOLERANCES,
    assert_close,
    cfg_text,
    random_graph,
    random_input,
    random_pixels,
    run_poisoned,
)
from tests.support.cards import device_with

GPU = load_profile("gpu")
# Every kind of step, two branches, a shortcut with an activation, and channels that are padded.
EVERY_KIND = (
    "conv filters=16 size=3 pad=1 activation=swish | conv filters=16 size=1 activation=leaky"
    " | conv filters=16 groups=16 size=3 pad=1 activation=swish"
    " | conv filters=16 size=3 pad=1 activation=swish | shortcut from=-3 activation=leaky"
    " | conv filters=136 size=3 stride=2 pad=1 activation=swish | maxpool size=5 stride=1"
    " | conv filters=8 size=3 pad=1 activation=linear | upsample stride=2"
    " | route layers=1 | conv filters=8 size=1 activation=swish"
    " | route layers=-1,-3,1,1,1 | conv filters=7 size=1 activation=linear"
    " | upsample scale=2"
)
THIRD_ACTIVATION = EVERY_KIND.replace("size=1 activation=swish", "size=1 activation=mish")


@pytest.fixture
def chaining(device):
    """Options for real chains where they have been tried, and for their twins elsewhere."""

    def options(precision, launch_flops=GPU.launch_flops, **changes):
        emulates = not profile_for(device).chain
        if emulates and device.local_memory < 1024 * (128 if precision == "fp16" else 48):
            pytest.skip("the device has too little local memory for the twins")
        slow = {"patience": 2**31 - 1, "most_cycles": 2**31} if emulates else {}
        chain = replace(GPU.chain, **{"fewest_steps": 2} | slow | changes)
        profile = replace(
            GPU, chain=chain, emulates_tensor_cores=emulates, launch_flops=launch_flops
        )
        return Options(profile=profile, precision=precision)

    return options


def kernels_of(executor, batch=2):
    return [launch.kernel for launch in executor.bind(batch)[1].launches]


def assert_as_single_launches(executor, graph, batch=2):
    x = random_input(graph, batch)
    chained = run_poisoned(executor, x)
    assert_close(chained, forward(graph, x), 4 * TOLERANCES[executor.options.precision])
    singles = Plan(executor.queue, executor.binding(batch).launches)
    np.testing.assert_array_equal(chained, executor.forward(x, singles))
    np.testing.assert_array_equal(chained, run_poisoned(executor, x))  # it has cleared up


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_every_kind_of_step_runs_in_one_launch(tmp_path, device, chaining, precision):
    graph = random_graph(tmp_path, cfg_text(EVERY_KIND))
    executor = Executor(graph, device, chaining(precision))
    assert_as_single_launches(executor, graph)
    assert kernels_of(executor) == ["run_chain"]
    assert_as_single_launches(executor, graph, batch=3)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.sweep
def test_long_sums_are_split_and_short_ones_pool(tmp_path, device, chaining, precision):
    layers = ["conv filters=8 size=5 pad=1 activation=swish | maxpool size=2 stride=2"] * 2
    graph = random_graph(tmp_path, cfg_text(" | ".join(layers), width=4, height=4, channels=512))
    executor = Executor(graph, device, chaining(precision))
    assert "add_parts" in [launch.kernel for launch in executor.binding(2).launches]
    assert_as_single_launches(executor, graph)
    assert kernels_of(executor) == ["run_chain"]


def test_one_group_alone_takes_every_tile(tmp_path, device, chaining):
    graph = random_graph(tmp_path, cfg_text(EVERY_KIND, width=4, height=2))
    options = chaining("fp32", tiles=(replace(GPU.chain.tiles[0], resident=1),), most_cycles=2**31)
    executor = Executor(graph, device_with(device, compute_units=1), options)
    assert_as_single_launches(executor, graph, batch=1)
    (launch,) = executor.bind(1)[1].launches
    assert launch.items == (launch.group,)


def test_what_a_chain_cannot_do_has_its_own_launch(tmp_path, device, chaining):
    graph = random_graph(tmp_path, cfg_text(THIRD_ACTIVATION))
    executor = Executor(graph, device, chaining("fp32"))
    assert_as_single_launches(executor, graph)
    assert kernels_of(executor) == ["run_chain", "convolve_tiled", "run_chain"]


def test_a_chain_ends_before_a_watchdog_would_end_it(tmp_path, device, chaining):
    graph = random_graph(tmp_path, cfg_text(" | ".join(["conv filters=8 size=1"] * 6)))
    flops = next(op.flops for op in graph.operations if isinstance(op, Convolution))
    executor = Executor(graph, device, chaining("fp32", 3.5 * flops // device.compute_units))
    assert kernels_of(executor, 1) == ["run_chain"] * 2


def test_a_chain_that_gives_up_falls_back_to_the_same_values(tmp_path, device, chaining):
    graph = random_graph(tmp_path, cfg_text(EVERY_KIND))
    x, impatient = random_input(graph), Executor(graph, device, chaining("fp32", patience=0))
    assert kernels_of(impatient) == ["run_chain"]
    expected = Executor(graph, device, chaining("fp32")).forward(x)
    np.testing.assert_array_equal(run_poisoned(impatient, x), expected)
    assert "run_chain" not in kernels_of(impatient)


@pytest.mark.parametrize("kind", [BoxPipeline, ScorePipeline])
def test_pictures_survive_a_chain_that_gives_up(tmp_path, device, chaining, kind):
    text = TINY_DETECTOR if kind is BoxPipeline else TINY_DETECTOR.split("[yolo]")[0]
    graph, results = random_graph(tmp_path, text), []
    batches = [[Picture(random_pixels(50, 40, seed))] for seed in range(3)]
    for changes in ({}, {"patience": 0}):
        pipeline = kind(graph, device, chaining("fp32", **changes))
        assert "run_chain" in kernels_of(pipeline.executor, 1)
        settings = Settings(STRETCH, 0.2, 0.45)
        pipeline.each(iter(batches), settings, lambda _, found: results.append(found))
        assert ("run_chain" in kernels_of(pipeline.executor, 1)) == (not changes)
    assert all(len(found) for found in results)
    assert [found.tobytes() for found in results[:3]] == [one.tobytes() for one in results[3:]]


def test_chains_are_only_for_devices_that_they_were_tried_on(device):
    assert bool(profile_for(device.with_profile("gpu")).chain) == ("NVIDIA H100" in device.name)


def test_branches_do_not_wait_for_each_other(tmp_path, device, chaining):
    branch = " | route layers=0" + " | conv filters=8 size=1 activation=leaky" * 2
    text = cfg_text("conv filters=8 size=1 activation=leaky" + 2 * branch + " | route layers=3,6")
    executor = Executor(random_graph(tmp_path, text), device, chaining("fp32"))
    operations, target = executor.schedule.operations, executor.place(1)
    repertoire = Repertoire(operations, target, target.views[executor.graph.input])
    waits = waits_of([step for op in operations for step in repertoire.steps_of(op)])
    assert waits[:3] == [[], [0], [0]]
    assert 3 not in waits[4]


def test_a_step_comes_after_all_that_touch_its_values(device):
    """Random slices of three maps, checked value by value."""
    buffer, generator = Buffer(Queue(device)), np.random.default_rng(0)

    def view():
        stride, first, count = generator.choice([16, 64]), *(4 * generator.integers(1, 3, 2))
        offset = 128 * generator.integers(40) + first
        return View(buffer, offset, stride, 1, Shape(count, 1, 2), DType.FP32)

    def values(one):
        places = np.arange(2)[:, None] * one.pixel_stride + np.arange(one.shape.channels)
        return set((one.offset + places).flat)

    steps = [Step(kind=Kind.POOL, x=view(), y=view(), shares=1) for _ in range(100)]
    everything = View(buffer, 0, 128, 1, Shape(128, 1, 40), DType.FP32)
    for last in ([], [Step(kind=Kind.POOL, x=everything, y=everything, shares=1)]):
        before = []
        for waits in waits_of(steps + last):
            assert len(waits) <= MOST_WAITS
            before.append(set(waits).union(*(before[earlier] for earlier in waits)))
        for (a, first), (b, second) in combinations(enumerate(steps), 2):
            written, read = values(first.y), values(first.x)
            if written & values(second.x) or (written | read) & values(second.y):
                assert a in before[b]
        assert (len(before[-1]) == len(steps)) == bool(last)
