"""From a forward graph with losses to one that also computes every gradient.

The operations are visited in reverse, and each adds the operations that give its inputs' gradients.
Most of those are forward operations themselves: a convolution's is a convolution, a route's is a
view. Nothing is changed in place. Where a tensor has several readers their shares are added, and
fusion then moves that addition into a convolution's store.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import singledispatch

import numpy as np

from cldarknet.graph import operations as ops, training as train
from cldarknet.graph.fusion import absorb, drop_unused, fuse_shortcuts
from cldarknet.graph.operations import Graph, Operation, Window
from cldarknet.graph.tensors import DType, Parameter, Shape, Tensor
from cldarknet.graph.transposed import transposed

Shares = Iterator[tuple[Tensor, Tensor]]  # an input, and this operation's share of its gradient


def with_gradients(graph: Graph, stopped: Collection[Tensor] = ()) -> Graph:
    """No gradient passes through the operations whose outputs are `stopped`."""
    losses = tuple(op.output for op in graph.operations if isinstance(op, train.Loss))
    tape = _Tape(_prepared(replace(graph, outputs=losses)), stopped)
    tape.rewind()
    return _finished(Graph(graph.input, tuple(tape.operations), ()))


def with_supplied_gradients(graph: Graph, of_input: bool, of_parameters: bool) -> Graph:
    """For a loss computed elsewhere. The only output, if it is wanted, is the input's gradient."""
    tape = _Tape(_prepared(graph), (), [graph.input] if of_input else [])
    for number, y in enumerate(graph.outputs):
        tape.accumulate(y, tape.add(train.Supplied((), Tensor(y.shape), number)))
    tape.rewind()
    unwanted = () if of_parameters else train.ParameterGradient
    operations = tuple(op for op in tape.operations if not isinstance(op, unwanted))
    outputs = (tape.gradients[graph.input],) if of_input else ()
    return _finished(Graph(graph.input, operations, outputs))


def without_gradients(graph: Graph) -> Graph:
    """The forward half alone, fused as the whole is."""
    return _finished(_prepared(graph))


def losses_in_fp32(graph: Graph) -> Graph:
    """For a graph that runs in fp16: each loss reads and writes fp32 tensors of its own."""

    def widened(op: Operation) -> list[Operation]:
        if not isinstance(op, train.Loss):
            return [op]
        *others, x = op.inputs
        wide_x, wide_dx = Tensor(x.shape, DType.FP32), Tensor(op.output.shape, DType.FP32)
        loss = replace(op, inputs=(*others, wide_x), output=wide_dx)
        return [train.Widen((x,), wide_x), loss, train.Narrow((wide_dx,), op.output)]

    return replace(graph, operations=tuple(new for op in graph.operations for new in widened(op)))


def _prepared(graph: Graph) -> Graph:
    return absorb(drop_unused(graph), train.Normalize, _fuse_activation)


def _finished(graph: Graph) -> Graph:
    wanted = (op.output for op in graph.operations if _has_side_effect(op))
    whole = drop_unused(replace(graph, outputs=(*graph.outputs, *wanted)))
    return _fuse_statistics(fuse_shortcuts(replace(whole, outputs=graph.outputs)))


def _fuse_activation(norm: train.Normalize, after: Operation) -> train.Normalize | None:
    if isinstance(after, ops.Activate) and norm.activation == "linear":
        return replace(norm, activation=after.activation)
    return None


def _fuse_statistics(graph: Graph) -> Graph:
    by_output = {op.output: op for op in graph.operations}
    for norm in graph.operations:
        if isinstance(norm, train.Normalize) and not norm.is_frozen:
            conv = by_output.get(norm.inputs[0])
            if type(conv) is ops.Convolution and not conv.has_shortcut:
                by_output[conv.output] = train.MeasuredConvolution(**vars(conv), norm=norm)
                by_output[norm.output] = replace(norm, is_measured=True)
    return replace(graph, operations=tuple(by_output.values()))


def _has_side_effect(op: Operation) -> bool:
    """These add to a gradient or leave statistics, so they run though nothing may read them."""
    of_norm = isinstance(op, train.InputGradient) and isinstance(op.of, train.Normalize)
    return of_norm or isinstance(op, train.Normalize | train.Loss | train.ParameterGradient)


class _Tape:
    def __init__(
        self, graph: Graph, stopped: Collection[Tensor], wanted: Collection[Tensor] = ()
    ) -> None:
        self.operations = list(graph.operations)
        self.gradients: dict[Tensor, Tensor] = {}
        self.learning = set(wanted)  # those whose gradient can reach a parameter, or a wanted one
        for op in graph.operations:
            learns = any(isinstance(v, Parameter) and v.is_live for v in vars(op).values())
            if op.output not in stopped and (learns or self.learning.intersection(op.inputs)):
                self.learning.add(op.output)

    def rewind(self) -> None:
        for op in self.operations[::-1]:
            dy = op.output if isinstance(op, train.Loss) else self.gradients.get(op.output)
            if dy is not None and op.output in self.learning:
                for x, share in _shares(op, dy, self):
                    self.accumulate(x, share)

    def add(self, op: Operation) -> Tensor:
        self.operations.append(op)
        return op.output

    def zeros(self, shape: Shape) -> Tensor:
        return self.add(train.Zeros((), Tensor(shape)))

    def accumulate(self, x: Tensor, share: Tensor) -> None:
        if x in self.gradients:
            share = self.add(ops.Add((share, self.gradients[x]), Tensor(x.shape)))
        self.gradients[x] = share


def _nothing() -> Tensor:
    return Tensor(Shape(1, 1, 1))


@singledispatch
def _shares(op: Operation, dy: Tensor, tape: _Tape) -> Shares:
    raise TypeError(f"{type(op).__name__} has no gradient")


@_shares.register
def _loss(op: train.Loss, dy: Tensor, tape: _Tape) -> Shares:
    yield op.inputs[0], dy


@_shares.register
def _convolution(op: ops.Convolution, dy: Tensor, tape: _Tape) -> Shares:
    (x,) = op.inputs
    if op.weights.is_live:
        tape.add(train.WeightGradient((dy, x), _nothing(), op))
    if op.biases and op.biases.is_live:
        tape.add(train.BiasGradient((dy,), _nothing(), op.biases))
    if x in tape.learning:
        tape.operations += transposed(op, dy)
        yield x, tape.operations[-1].output


@_shares.register(train.Normalize)
@_shares.register(ops.Activate)
@_shares.register(ops.NormalizeChannels)
@_shares.register(ops.DepthMax)
def _by_its_own_kernel(op: Operation, dy: Tensor, tape: _Tape) -> Shares:
    (x,) = op.inputs
    yield x, tape.add(train.InputGradient((dy, x), Tensor(x.shape), op))


@_shares.register
def _custom(op: ops.Custom, dy: Tensor, tape: _Tape) -> Shares:
    (x,) = op.inputs
    if op.parameters:
        tape.add(train.CustomGradient((dy, x, op.output), _nothing(), op))
    yield x, tape.add(train.InputGradient((dy, x, op.output), Tensor(x.shape), op))


@_shares.register(train.Dropout)
def _dropout(op: Operation, dy: Tensor, tape: _Tape) -> Shares:
    yield op.inputs[0], tape.add(replace(op, inputs=(dy,), output=Tensor(dy.shape)))


@_shares.register
def _weigh(op: ops.Weigh, dy: Tensor, tape: _Tape) -> Shares:
    product = tape.add(ops.Multiply((dy, op.inputs[0]), Tensor(dy.shape)))
    tape.add(train.OperandGradient((product,), _nothing(), op))
    yield op.inputs[0], tape.add(replace(op, inputs=(dy,), output=Tensor(dy.shape)))


@_shares.register
def _pool(op: ops.Pool, dy: Tensor, tape: _Tape) -> Shares:
    (x,) = op.inputs
    is_max = op.method == "max"
    choice = [tape.add(train.PoolChoice((x,), Tensor(dy.shape), op))] if is_max else []
    yield x, tape.add(train.InputGradient((dy, *choice), Tensor(x.shape), op))


@_shares.register
def _upsample(op: ops.Upsample, dy: Tensor, tape: _Tape) -> Shares:
    (x,) = op.inputs
    block = (dy.shape.width // x.shape.width,) * 2
    yield x, tape.add(ops.Pool((dy,), Tensor(x.shape), "sum", Window(block, block), op.scale))


@_shares.register
def _reorg(op: ops.Reorg, dy: Tensor, tape: _Tape) -> Shares:
    (x,) = op.inputs
    yield x, tape.add(replace(op, inputs=(dy,), output=Tensor(x.shape), to_depth=not op.to_depth))


@_shares.register
def _add(op: ops.Add, dy: Tensor, tape: _Tape) -> Shares:
    x, source = op.inputs
    if op.factors is None and source.shape == x.shape:
        yield from ((x, dy), (source, dy))
        return
    # With the two maps' roles swapped, sampling becomes spreading and the reverse.
    own, other = op.factors.values if op.factors else np.ones((2, x.shape.channels), np.float32)
    for_x = Parameter(np.stack((own, 0 * own)))
    yield x, tape.add(ops.Add((dy, source), Tensor(x.shape), for_x)) if op.factors else dy
    for_source = Parameter(np.stack([np.resize(other, source.shape.channels)] * 2))
    zeros = tape.zeros(source.shape)
    yield source, tape.add(ops.Add((zeros, dy), Tensor(source.shape), for_source))


@_shares.register
def _multiply(op: ops.Multiply, dy: Tensor, tape: _Tape) -> Shares:
    (x, factor), shape = op.inputs, dy.shape
    yield x, tape.add(ops.Multiply((dy, factor), Tensor(shape)))
    share = tape.add(ops.Multiply((dy, x), Tensor(shape)))
    if factor.shape.pixels < shape.pixels:
        rows = Tensor(replace(shape, width=1))
        tape.add(ops.Pool((share,), rows, "sum", Window((1, shape.width))))
        share = tape.add(ops.Pool((rows,), Tensor(factor.shape), "sum", Window((shape.height, 1))))
    elif factor.shape.channels < shape.channels:
        ones = Parameter(np.ones((1, shape.channels, 1, 1), np.float32))
        summed = ops.Convolution((share,), Tensor(factor.shape), ones, None, Window((1, 1)))
        share = tape.add(summed)
    yield factor, share


@_shares.register
def _concat(op: ops.Concat, dy: Tensor, tape: _Tape) -> Shares:
    start = 0
    for part in op.inputs:
        yield part, tape.add(ops.Slice((dy,), Tensor(part.shape), start))
        start += part.shape.channels


@_shares.register
def _slice(op: ops.Slice, dy: Tensor, tape: _Tape) -> Shares:
    (x,) = op.inputs
    counts = op.start, x.shape.channels - op.start - dy.shape.channels
    before, after = ([tape.zeros(replace(x.shape, channels=n))] if n else [] for n in counts)
    yield x, tape.add(ops.Concat((*before, dy, *after), Tensor(x.shape)))


@_shares.register(ops.Head)
@_shares.register(ops.Softmax)
def _ends_the_network(op: Operation, dy: Tensor, tape: _Tape) -> Shares:
    """Nothing passes back through these: their losses go straight to their inputs."""
    yield from ()
