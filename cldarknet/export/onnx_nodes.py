"""An ONNX graph in the making, whose values can be combined like numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from cldarknet.base.errors import CldarknetError, megabytes
from cldarknet.graph.tensors import Shape

_OPSET, _IR_VERSION = 13, 7  # old enough for the runtimes of small boards
_LARGEST_FILE = 2**31 - 2**24  # protobuf's limit, less room for the nodes


@dataclass(frozen=True)
class Value:
    nodes: "Nodes"
    name: str

    def then(self, kind: str, *others: "Operand", **attributes: Any) -> "Value":
        """The result of an ONNX operator whose first input is this value."""
        return self.nodes.add(kind, self, *others, **attributes)

    def __add__(self, other: "Operand") -> "Value":
        return self if _is_all(other, 0) else self.then("Add", other)

    def __sub__(self, other: "Operand") -> "Value":
        return self.then("Sub", other)

    def __mul__(self, other: "Operand") -> "Value":
        return self if _is_all(other, 1) else self.then("Mul", other)

    def __truediv__(self, other: "Operand") -> "Value":
        return self if _is_all(other, 1) else self.then("Div", other)

    def part(self, axis: int, start: int, end: int, step: int = 1) -> "Value":
        return self.then("Slice", [start], [end], [axis], [step])

    def reshaped(self, *sides: int) -> "Value":
        """The batch comes before these sides, and stays as it is."""
        return self.then("Reshape", [0, *sides])

    def shaped(self, shape: Shape) -> "Value":
        return self.reshaped(shape.channels, shape.height, shape.width)

    def clipped(self, least: float, most: float) -> "Value":
        return self.then("Clip", least, most)


# A list is of int64, a number is a float32, and None is an input that is left out.
Operand = Value | NDArray[Any] | list[int] | float | None


class Nodes:
    def __init__(self, input_name: str, shape: Shape) -> None:
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._outputs: list[Any] = []
        self._bytes = 0
        self._input = self._described(input_name, (shape.channels, shape.height, shape.width))
        self.input = Value(self, input_name)

    def add(self, kind: str, *inputs: Operand, **attributes: Any) -> Value:
        return self._node(kind, inputs, f"{kind}_{len(self._nodes)}", attributes)

    def join(self, parts: Sequence[Value], axis: int) -> Value:
        return parts[0] if len(parts) == 1 else self.add("Concat", *parts, axis=axis)

    def give(self, name: str, value: Value, sides: Sequence[int]) -> None:
        """Make a value an output. `sides` follow the batch."""
        self._node("Identity", [value], name, {})
        self._outputs.append(self._described(name, sides))

    def model(self, metadata: dict[str, str]) -> bytes:
        graph = helper.make_graph(
            self._nodes, "darknet", [self._input], self._outputs, self._constants
        )
        versions = {"ir_version": _IR_VERSION, "opset_imports": [helper.make_opsetid("", _OPSET)]}
        model = helper.make_model(graph, producer_name="cldarknet", **versions)
        helper.set_model_props(model, metadata)
        return bytes(model.SerializeToString())

    def _node(
        self, kind: str, inputs: Sequence[Operand], name: str, attributes: dict[str, Any]
    ) -> Value:
        names = [self._name(operand) for operand in inputs]
        self._nodes.append(helper.make_node(kind, names, [name], name, **attributes))
        return Value(self, name)

    def _name(self, operand: Operand) -> str:
        if operand is None or isinstance(operand, Value):
            return operand.name if operand else ""
        values = np.asarray(operand)
        is_whole = values.dtype.kind == "i" and not isinstance(operand, int)
        values = values.astype(np.int64 if is_whole else np.float32)
        self._bytes += values.nbytes
        if self._bytes > _LARGEST_FILE:
            limit = megabytes(_LARGEST_FILE)
            raise CldarknetError(f"the weights exceed {limit}, which is all that ONNX can hold.")
        name = f"constant_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(values, name))
        return name

    def _described(self, name: str, sides: Sequence[int]) -> Any:
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", *sides])


def _is_all(operand: Operand, number: float) -> bool:
    return not isinstance(operand, Value) and bool(np.all(np.asarray(operand) == number))
