"""The passes and the plan of memory as plain data, without a device."""

import numpy as np
import pytest

from cldarknet.graph.fusion import INFERENCE_PASSES
from cldarknet.graph.memory import schedule
from cldarknet.graph.operations import Convolution, Copy
from tests.reference.operations import forward
from tests.support.builders import assert_close, cfg_text, random_graph, random_input
from tests.support.layers import BRANCHING
from tests.support.networks import random_network


def fused(graph):
    for rewrite in INFERENCE_PASSES:
        graph = rewrite(graph)
    return graph


@pytest.mark.parametrize("seed", range(10))
def test_fusion_changes_no_output(tmp_path, seed):
    random_network(tmp_path / "random.cfg", seed)
    graph = random_graph(tmp_path, (tmp_path / "random.cfg").read_text())
    x = random_input(graph)
    (ours,), (expected,) = forward(fused(graph), x), forward(graph, x)
    scale = max(np.abs(expected).max(), 1)
    assert_close([ours / scale], [expected / scale])


def test_only_convolutions_are_left_of_a_branching_network(tmp_path):
    graph = fused(random_graph(tmp_path, cfg_text(BRANCHING)))
    assert [type(operation) for operation in schedule(graph).operations] == [Convolution] * 4
    assert Copy in {type(operation) for operation in schedule(graph, views=False).operations}


def test_a_map_that_a_route_reads_keeps_its_value(tmp_path):
    layers = "conv filters=8 activation=linear | activation activation=relu | route layers=0,1"
    graph = random_graph(tmp_path, cfg_text(layers))
    assert fused(graph).operations[0].activation == "linear"


def test_a_chain_of_layers_takes_turns_in_two_buffers(tmp_path):
    graph = fused(random_graph(tmp_path, cfg_text(" | ".join(["conv filters=8"] * 5))))
    assert len(schedule(graph).buffer_bytes) == 2
    assert len(schedule(graph, reuse=False).buffer_bytes) == 6
