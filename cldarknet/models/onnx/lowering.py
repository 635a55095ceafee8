"""From ONNX nodes to our operations, for one size of input.

Every node is tried in turn. What cannot be read is not refused until something needs it, since a
detector's last nodes decode its boxes, and our own kernels do that instead.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from cldarknet.base.errors import CldarknetError
from cldarknet.base.limits import MOST_PARAMETERS
from cldarknet.graph import operations as ops
from cldarknet.graph.tensors import Parameter, Shape, Tensor
from cldarknet.models.onnx import attention
from cldarknet.models.onnx.activations import SAMPLES, activation_of
from cldarknet.models.onnx.attention import Table
from cldarknet.models.onnx.file import OnnxFile
from cldarknet.models.onnx.layers import LAYERS
from cldarknet.models.onnx.nodes import (
    COPIES,
    ELEMENTWISE,
    FLOAT_TYPES,
    MOVES,
    Array,
    Node,
    UnreadableError,
)
from cldarknet.models.onnx.views import Builder, View

_LONGEST_ACTIVATION = 8  # nodes
_ARITHMETIC = {"Add", "Sub", "Mul", "Div"}


@dataclass(frozen=True)
class Stack:
    """Maps along a new first axis, as YOLOv9e has them before it sums them."""

    maps: tuple[Tensor, ...]


Value = Array | View | Table | Stack | CldarknetError | None


class Lowering:
    def __init__(self, file: OnnxFile, shape: Shape, parameters: dict[str, Parameter]) -> None:
        self.file, self.input = file, Tensor(shape)
        self.builder = Builder(file.input_sides[0] or 1, parameters)
        self.values: dict[str, Value] = {**file.constants, "": None}
        self.values[file.input] = View(self.input, self.builder.batch)
        self.node_of: dict[Tensor, Node] = {}
        # For the result of elementwise nodes, its curve over each map that it is a function of.
        self._curves: dict[str, dict[Tensor, Array]] = {}
        self._computed = 0
        for node in file.nodes:
            first = len(self.builder.operations)
            self.count(node, results := self._results(node))
            self.values |= zip(node.outputs, results, strict=False)
            self.node_of |= {op.output: node for op in self.builder.operations[first:]}

    def tensor(self, name: str) -> Tensor:
        """The map of this name, or the refusal of the first node that it needs and we have not."""
        if isinstance(value := self.values[name], CldarknetError):
            raise value
        try:
            return self.builder.tensor_of(value)
        except UnreadableError as error:
            raise self.file.makers[name].refusal(self.file.path, error) from error

    def constant(self, name: str) -> Array | None:
        return value if isinstance(value := self.values.get(name), np.ndarray) else None

    def count(self, node: Node, results: Sequence[Value]) -> None:
        """Keep the arrays that reading holds within the limit, however many nodes make them."""
        arrays = (one.picks if isinstance(one, View) else one for one in results)
        self._computed += sum(
            a.size for a in arrays if isinstance(a, np.ndarray) and a.base is None
        )
        if self._computed > MOST_PARAMETERS:
            raise node.refusal(self.file.path, f"brings the values past {MOST_PARAMETERS:,} in all")

    def _results(self, node: Node) -> Sequence[Value]:
        operands = [self.values[name] for name in node.inputs]
        try:
            if node.kind in ELEMENTWISE - _ARITHMETIC and _is_cut(operands[0]):
                x = self.builder.tensor_of(operands[0])  # an activation needs a map
                operands[0] = self.values[node.inputs[0]] = View(x, self.builder.batch)
            if all(one is None or isinstance(one, np.ndarray) for one in operands):
                results: Sequence[Value] = node.compute(operands)  # type: ignore[arg-type]
            elif node.kind in ELEMENTWISE and (activated := self._activation(node, operands)):
                results = [activated]
            elif refusals := [one for one in operands if isinstance(one, CldarknetError)]:
                results = refusals[:1] * len(node.outputs)
            else:
                results = self._lowered(node, operands)
            cause: object = "has an output that cldarknet has not"
        except UnreadableError as error:
            results, cause = [], error
        except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError):
            results, cause = [], "does not fit its operands"
        missing = len(node.outputs) - len(results)
        return [*results, *(node.refusal(self.file.path, cause) for _ in range(missing))]

    def _lowered(self, node: Node, operands: list[Any]) -> Sequence[Value]:
        kind, x, builder = node.kind, operands[0], self.builder
        if kind in COPIES:
            return [self._copied(node, operands)]
        if kind == "Shape":
            return node.compute([np.broadcast_to(np.float32(0), x.sides)])
        is_product = kind == "MatMul" and all(isinstance(one, View) for one in operands)
        if is_product or any(isinstance(one, Table) for one in operands):
            return [attention.step(node, operands, builder)]
        if kind in MOVES:
            return [replace(x, picks=picks) for picks in node.compute([x.numbers, *operands[1:]])]
        if kind in _ARITHMETIC:
            return [self._arithmetic(kind, *operands)]
        if kind == "Concat":
            return [self._joined(node, operands)]
        if kind == "ReduceSum" and isinstance(x, Stack):
            axes = operands[1] if operands[1:] else node.attributes["axes"]
            if list(axes) == [0] and not node.attributes.get("keepdims", 1):
                return [reduce(self._sum, (View(one, builder.batch) for one in x.maps))]
        if kind in LAYERS:
            return [LAYERS[kind](node, builder, *operands)]
        if kind in ELEMENTWISE:
            raise UnreadableError("is not part of any activation that cldarknet has")
        raise UnreadableError("is not an operator that cldarknet has")

    def _activation(self, node: Node, operands: Sequence[Value]) -> View | None:
        """One of ours, if this node and some before it come to that."""
        curves: list[dict[Tensor, Array] | None] = []  # None for a number
        for name, value in zip(node.inputs, operands, strict=True):
            is_map = isinstance(value, View) and value.picks is None
            own = {value.tensor: SAMPLES} if isinstance(value, View) and is_map else {}
            is_number = value is None or (isinstance(value, np.ndarray) and value.size == 1)
            curves.append(None if is_number else self._curves.get(name, {}) | own)
        varying = [one for one in curves if one is not None]
        shared = [x for x in varying[0] if all(x in one for one in varying)][-_LONGEST_ACTIVATION:]
        results = self._curves[node.outputs[0]] = {}
        for x in shared:
            samples: list[Any] = [c[x] if c else v for c, v in zip(curves, operands, strict=True)]
            results[x] = node.compute(samples)[0].ravel()
        for x, curve in results.items():
            if (activation := activation_of(curve)) == "linear":
                return View(x, self.builder.batch)
            if activation:
                return self.builder.add(ops.Activate((x,), Tensor(x.shape), activation))
        return None

    def _copied(self, node: Node, operands: list[Any]) -> Value:
        x, maker = operands[0], self.file.makers.get(node.inputs[0])
        self._curves[node.outputs[0]] = self._curves.get(node.inputs[0], {})
        if node.kind == "Cast" and node.attributes["to"] not in FLOAT_TYPES:
            raise UnreadableError("makes whole numbers of a map")
        # A quantiser leaves a ReLU out, if the range that follows starts at zero.
        if node.kind == "QuantizeLinear" and maker and maker.kind in ("Conv", "Add"):
            zero = np.zeros((), np.uint8) if len(operands) < 3 else operands[2]
            if isinstance(x, View) and x.picks is None and np.all(zero == np.iinfo(zero.dtype).min):
                return self.builder.add(ops.Activate((x.tensor,), Tensor(x.tensor.shape), "relu"))
        return x  # type: ignore[no-any-return]

    def _arithmetic(self, kind: str, a: Any, b: Any) -> View:
        builder = self.builder
        if isinstance(a, View) and isinstance(b, View):
            if kind == "Add" and a.sides == b.sides:
                return self._sum(a, b)
            x, factor = sorted(map(builder.tensor_of, (a, b)), key=lambda one: -one.shape.size)
            shape = x.shape
            fitting = shape, Shape(shape.channels, 1, 1), replace(shape, channels=1)
            if kind == "Mul" and factor.shape in fitting and len(a.sides) == len(b.sides) == 4:
                return builder.add(ops.Multiply((x, factor), Tensor(shape)))
            raise UnreadableError(f"combines maps of {shape} and {factor.shape}")
        view, values = (a, b) if isinstance(a, View) else (b, a)
        if kind == "Div" and view is b:
            raise UnreadableError("divides by a map")
        with np.errstate(all="ignore"):
            scale, shift = {
                "Add": (1, values),
                "Sub": (1, -values) if view is a else (-1, values),
                "Mul": (values, 0),
                "Div": (1 / values, 0),
            }[kind]
        if not np.isfinite([np.sum(scale), np.sum(shift)]).all():
            raise UnreadableError("has a constant that is not finite")
        if view.picks is not None and kind in ("Mul", "Div") and values.size == 1:
            return replace(view, scale=view.scale * scale.item())
        sides = (1,) * (len(view.sides) - values.ndim) + values.shape
        if len(sides) != len(view.sides) or values.size != sides[1]:  # it differs by the pixel
            if kind not in ("Add", "Mul"):
                raise UnreadableError("has a constant that differs from pixel to pixel")
            return self._arithmetic(kind, view, builder.constant(values, Shape(*view.sides[1:])))
        scaled = builder.scaled(builder.tensor_of(view), np.ravel(scale), np.ravel(shift))
        return scaled if len(sides) == 4 else replace(scaled, picks=scaled.numbers[..., 0, 0])

    def _sum(self, a: View, b: View) -> View:
        x, source = map(self.builder.tensor_of, (a, b))
        return self.builder.add(ops.Add((x, source), Tensor(x.shape)))

    def _joined(self, node: Node, views: list[View]) -> View | Stack:
        builder, first = self.builder, views[0]
        rank = len(first.sides)
        if all(
            one.picks is not None and (one.tensor, one.scale) == (first.tensor, first.scale)
            for one in views
        ):
            return replace(first, picks=node.compute([one.numbers for one in views])[0])
        if (rank, node.attributes["axis"] % rank) == (5, 0) and {one.sides for one in views} == {
            (1, *first.sides[1:])
        }:
            return Stack(
                tuple(builder.tensor_of(replace(one, picks=one.numbers[0])) for one in views)
            )
        if (rank, node.attributes["axis"] % rank) != (4, 1):
            raise UnreadableError("joins along another axis than the channels")
        parts = tuple(map(builder.tensor_of, views))
        if len({(x.shape.height, x.shape.width) for x in parts}) > 1:
            raise UnreadableError(f"joins maps of {' and '.join(str(x.shape) for x in parts[:4])}")
        y = Tensor(replace(parts[0].shape, channels=sum(x.shape.channels for x in parts)))
        return builder.add(ops.Concat(parts, y))


def _is_cut(value: Value) -> bool:
    return isinstance(value, View) and value.picks is not None and value.picks.ndim == 4
