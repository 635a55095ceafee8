"""Kernels whose other tests are too large for Oclgrind, or need other processes."""

import numpy as np

from cldarknet.graph.operations import Head
from cldarknet.kernels import ceilings
from cldarknet.kernels.detect.heads import list_boxes
from cldarknet.network.executor import Executor
from cldarknet.runtime.queue import Buffer, Plan
from tests.reference.operations import forward
from tests.support.builders import TINY_DETECTOR, assert_close, random_graph, random_input
from tests.support.cards import device_with
from tests.support.gradients import lesson_on


def test_ceilings(tmp_path, device):
    executor = Executor(
        random_graph(tmp_path, TINY_DETECTOR), device_with(device, max_buffer=2**16)
    )
    found = ceilings.measure_ceilings(executor.target, executor.dtype, rounds=4, items_per_unit=128)
    assert min(found.flops, found.bytes) > 0


def test_box_rows(tmp_path, device):
    graph = random_graph(tmp_path, TINY_DETECTOR)
    executor, x = Executor(graph, device), random_input(graph)
    executor.forward(x)
    (head,) = (op for op in executor.graph.operations if isinstance(op, Head))
    rows = np.empty((len(x), head.boxes, 8), np.float32)
    buffer = Buffer(executor.queue, rows.nbytes)
    Plan(executor.queue, [list_boxes(head, 0.0, buffer, executor.place(len(x)))]).run()
    buffer.read(rows)
    expected = forward(graph, x)[0].transpose(0, 2, 3, 1).reshape(rows.shape)
    assert_close([rows[..., 4]], [expected[..., 4]])
    assert_close([rows[..., 5:]], [expected[..., 5:] * expected[..., 4:5]])


def test_statistics_travel_in_the_gradients_places(tmp_path, device):
    optimiser = lesson_on(tmp_path, device, "conv filters=2", None)[0].train_step.optimiser
    before, places = optimiser.read()["values"], np.array([1, 4], np.int32)
    remember, offer, adopt = optimiser.statistics_plans(places, 0.5)
    remember.run()
    optimiser.values.write(before + 2)
    offer.run()
    adopt.run()
    changes = np.where(np.isin(np.arange(before.size), places), 1, 2)
    assert_close([optimiser.read()["values"]], [before + changes])
