"""Element types in schedules, and the one binder."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from cldarknet.graph import operations as ops, training
from cldarknet.graph.backward import losses_in_fp32, with_gradients
from cldarknet.graph.memory import schedule
from cldarknet.graph.tensors import DType, Parameter, Shape, Tensor
from cldarknet.kernels.train.optimiser import live_parameters
from cldarknet.network.bind import bind
from cldarknet.network.executor import Executor, Options

SHAPE = Shape(3, 5, 7)  # 140 values, with the padding


def chain(*dtypes):
    tensors = [Tensor(SHAPE, dtype) for dtype in dtypes]
    steps = (ops.Activate((x,), y, "tanh") for x, y in pairwise(tensors))
    return ops.Graph(tensors[0], tuple(steps), (tensors[-1],))


def classifier(weights):
    x, y = Tensor(Shape(4, 1, 1)), Tensor(Shape(4, 1, 1))
    conv = ops.Convolution((x,), y, weights, None, ops.Window((1, 1)))
    loss = training.ClassLoss((y, y), Tensor(y.shape), "sse", 1.0, 0.0)
    return with_gradients(ops.Graph(x, (conv, loss), (y,)))


def test_a_schedule_counts_bytes():
    assert schedule(chain(None, None), DType.FP32).buffer_bytes == [560, 560]
    assert schedule(chain(None, None), DType.FP16).buffer_bytes == [280, 280]


def test_a_shared_buffer_holds_its_widest_tenant():
    graph = chain(None, None, DType.FP32)
    mixed = schedule(graph, DType.FP16)
    first, last = (mixed.allocations[tensor] for tensor in (graph.input, *graph.outputs))
    assert (first.dtype, last.dtype) == (DType.FP16, DType.FP32)
    assert first.buffer == last.buffer
    assert mixed.buffer_bytes == [560, 280]


def test_a_launch_takes_the_type_of_its_own_tensors(device):
    x = np.random.default_rng(0).standard_normal((2, 3, 5, 7), np.float32)
    exact, pinned, rounded = (
        Executor(chain(dtype, dtype), device, Options(precision=precision)).forward(x)[0]
        for dtype, precision in ((None, "fp32"), (DType.FP32, "fp16"), (None, "fp16"))
    )
    assert np.array_equal(pinned, exact)
    assert not np.array_equal(rounded, exact)


def test_losses_stay_in_fp32_among_halves():
    graph = losses_in_fp32(classifier(*live_parameters([(4, 4, 1, 1)])))
    places = schedule(graph, DType.FP16).allocations
    (loss,) = (op for op in graph.operations if isinstance(op, training.Loss))
    wide = {tensor for tensor, place in places.items() if place.dtype is DType.FP32}
    assert wide == {loss.inputs[-1], loss.output}


def test_only_a_parameter_that_says_so_learns():
    whole_numbers = Parameter(np.ones((4, 4, 1, 1), np.int32))
    for is_live in (False, True):
        operations = classifier(replace(whole_numbers, is_live=is_live)).operations
        assert any(isinstance(op, training.WeightGradient) for op in operations) == is_live


def test_a_caller_s_buffers_serve_every_schedule(device):
    target, buffers = Executor(chain(None), device).target, []
    bind(schedule(chain(None, None)), target, buffers, 3)
    first = list(buffers)
    binding = bind(schedule(chain(None, None, None), reuse=False), target, buffers, 2)
    assert buffers[:2] == first
    assert [buffer.size for buffer in buffers] == [3 * 560, 3 * 560, 2 * 560]
    assert [len(launches) for launches in binding.by_operation] == [1, 1]
