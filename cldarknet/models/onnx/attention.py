"""Attention, from a product of two views, its softmax, and the product of that with a third."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from cldarknet.graph.operations import Attention
from cldarknet.graph.tensors import Tensor
from cldarknet.models.onnx.nodes import Array, Node, UnreadableError
from cldarknet.models.onnx.views import Builder, View

_NOT_ATTENTION = "is not part of any attention that cldarknet has"
_Stage = Literal["products", "largest", "powers", "total", "weights"]
# Some spell the softmax out. Each row has a node's kind and its operands' stages.
_STEPS: dict[tuple[str, ...], _Stage] = {
    ("Softmax", "products"): "weights",
    ("ReduceMax", "products"): "largest",
    ("Sub", "products", "largest"): "products",
    ("Exp", "products"): "powers",
    ("ReduceSum", "powers"): "total",
    ("Div", "powers", "total"): "weights",
}


@dataclass(frozen=True, eq=False)
class Table:
    """A number for each query and key, on the way from their products to their weights."""

    queries: View  # [...][query][channel]
    keys: View  # [...][key][channel]
    scale: float
    stage: _Stage = "products"
    is_transposed: bool = False

    @property
    def sides(self) -> tuple[int, ...]:
        return *self.queries.sides[:-1], self.keys.sides[-2]


def step(node: Node, operands: Sequence[object], builder: Builder) -> Table | View:
    """A MatMul of two views, or any node that reads a Table."""
    tables = [one for one in operands if isinstance(one, Table)]
    numbers = [one for one in operands if isinstance(one, np.ndarray)]
    match node.kind, *operands:
        case "MatMul", View() as queries, View() as keys:
            return Table(queries, _transposed(keys), queries.scale * keys.scale)
        case "MatMul", Table(stage="weights", is_transposed=False) as table, View() as values:
            return attend(table, values, builder)
        case "MatMul", View() as values, Table(stage="weights", is_transposed=True) as table:
            return _transposed(attend(table, _transposed(values), builder))
        case "Transpose", Table() as table:
            *others, row, column = range(len(table.sides))
            if node.attributes.get("perm") == [*others, column, row]:
                return replace(table, is_transposed=not table.is_transposed)
        case (("Mul" | "Div"), Table(stage="products") as table, np.ndarray(size=1) as factor):
            power = 1 if node.kind == "Mul" else -1
            return replace(table, scale=table.scale * float(factor.item()) ** power)
        case "Mul", np.ndarray(size=1) as factor, Table(stage="products") as table:
            return replace(table, scale=table.scale * float(factor.item()))
    stage = _STEPS.get((node.kind, *(table.stage for table in tables)))
    if stage is None or len({(one.queries, one.scale) for one in tables}) > 1:
        raise UnreadableError(_NOT_ATTENTION)
    table, rank = tables[0], len(tables[0].sides)
    if node.kind.startswith(("Softmax", "Reduce")):
        usual = node.attributes.get("axis", -1 if node.opset >= 13 else 1)
        axes = numbers[0].tolist() if numbers else node.attributes.get("axes", [usual])
        if [axis % rank for axis in axes] != [rank - 1] or table.is_transposed:
            raise UnreadableError(_NOT_ATTENTION)
    return replace(table, stage=stage)


def attend(table: Table, values: View, builder: Builder) -> View:
    """`values` are [...][key][channel], and the result is [...][query][channel]."""
    views, shape = (table.queries, table.keys, values), values.tensor.shape
    *others, length, width = values.sides
    if any(view.sides[:-1] != values.sides[:-1] for view in views) or shape.pixels % length:
        raise UnreadableError(_NOT_ATTENTION)
    # Each run of the other axes is one head of one area of one picture.
    picture, _, first_pixel = _places(values, values.numbers[..., 0, 0].ravel())
    _, head = np.unique(_places(values, values.numbers[..., 0, 0].ravel())[1], return_inverse=True)
    pixels = (first_pixel // length * length)[:, None, None] + np.arange(length)[:, None]

    def numbers(channels: Array, x: Tensor) -> Array:
        planes = picture[:, None, None] * x.shape.channels + channels[head][:, None, :]
        return np.asarray(planes * shape.pixels + pixels)

    inputs = []
    for view in views:
        runs = view.numbers.reshape(len(head), length, -1)
        channels = np.empty((head.max() + 1, runs.shape[2]), int)
        channels[head] = _places(view, runs[:, 0])[1]
        if (
            view.tensor.shape.pixels != shape.pixels
            or (runs != numbers(channels, view.tensor)).any()
        ):
            raise UnreadableError(_NOT_ATTENTION)
        inputs.append(builder.pick(view.tensor, tuple(channels.ravel().tolist())))
    y, heads = Tensor(inputs[2].shape), int(head.max()) + 1
    builder.add(Attention(tuple(inputs), y, heads, shape.pixels // length, table.scale))
    picks = numbers(np.arange(heads * width).reshape(heads, width), y)
    return View(y, builder.batch, picks.reshape(*others, length, width), values.scale)


def _places(view: View, numbers: Array) -> tuple[Array, ...]:
    """The picture, channel and pixel of each."""
    shape = view.tensor.shape
    return np.unravel_index(numbers, (view.batch, shape.channels, shape.pixels))


def _transposed(view: View) -> View:
    return replace(view, picks=view.numbers.swapaxes(-1, -2))
