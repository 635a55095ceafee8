"""An ONNX node, and what it makes of arrays on the host.

That serves only to read a file: to fold its constants, and to find out what its nodes mean.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from cldarknet.base.errors import CldarknetError
from cldarknet.base.limits import MOST_COMPUTED_VALUES

Array = NDArray[Any]

# Each value of the result comes from the same place in the operands.
ELEMENTWISE = frozenset(
    """Abs Add And Ceil Clip Cos Div Elu Equal Erf Exp Floor Gelu Greater GreaterOrEqual
    HardSigmoid HardSwish LeakyRelu Less LessOrEqual Log Max Min Mish Mod Mul Neg Not Or Pow
    Reciprocal Relu Selu Sigmoid Sin Softplus Sqrt Sub Swish Tanh Where""".split()
)
# The result's values are the first operand's, moved.
MOVES = frozenset(
    """DepthToSpace Flatten Gather Reshape Slice SpaceToDepth Split Squeeze Transpose
    Unsqueeze""".split()
)
# In floats, these change nothing.
COPIES = frozenset("Cast CastLike DequantizeLinear Dropout Identity QuantizeLinear".split())
_OTHERS = frozenset(
    """Concat ConstantOfShape Conv Expand MatMul Range ReduceMax ReduceMean ReduceMin ReduceProd
    ReduceSum ScatterND Shape Size Softmax Tile""".split()
)
COMPUTABLE = ELEMENTWISE | MOVES | COPIES | _OTHERS

FLOAT_TYPES = TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.DOUBLE


class UnreadableError(Exception):
    """Why a node cannot be read. `Node.refusal` makes the message of it."""


@dataclass(frozen=True, eq=False)
class Node:
    kind: str
    name: str  # for messages alone
    inputs: tuple[str, ...]  # an empty name is an operand that is left out
    outputs: tuple[str, ...]
    opset: int
    attributes: Mapping[str, Any] = field(default_factory=dict)

    def refusal(self, file: str, cause: object) -> CldarknetError:
        return CldarknetError(
            f"cannot run {file}: the {self.kind[:80]} at node '{self.name[:200]}' {cause}."
        )

    def compute(self, operands: Sequence[Array | None]) -> list[Array]:
        """Every kind of float becomes float32."""
        if self.kind not in COMPUTABLE:
            raise UnreadableError("is not an operator that cldarknet has")
        try:
            with np.errstate(all="ignore"):
                return [in_float32(np.asarray(result)) for result in self._evaluated(*operands)]
        except UnreadableError:
            raise
        except Exception as error:  # whatever NumPy makes of operands that do not fit
            raise UnreadableError("does not fit its operands") from error

    def _evaluated(self, x: Any, *others: Any) -> Sequence[Any]:
        if self.kind == "DequantizeLinear" and x.dtype.kind != "f":
            return [_dequantised(self.attributes.get("axis", 1), x, *others)]
        if self.kind in COPIES - {"Cast", "CastLike"}:
            return [x] * len(self.outputs)
        if self._result_size(x, *(one for one in others if one is not None)) > MOST_COMPUTED_VALUES:
            raise UnreadableError(f"makes more than {MOST_COMPUTED_VALUES:,} values")
        attributes = {
            key: numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
            for key, value in self.attributes.items()
        }
        if attributes.get("to") in FLOAT_TYPES:
            attributes["to"] = TensorProto.FLOAT
        names = ["" if one is None else f"in{k}" for k, one in enumerate((x, *others))]
        outputs = [f"out{k}" for k in range(len(self.outputs))]
        node = helper.make_node(self.kind, names, outputs, **attributes)
        ends = list(map(helper.make_empty_tensor_value_info, outputs))
        graph = helper.make_graph([node], "", [], ends)  # a bare node would ignore its opset
        evaluator = ReferenceEvaluator(graph, opsets={"": self.opset})
        return list(evaluator.run(None, dict(zip(names, (x, *others), strict=True))))

    def _result_size(self, x: Array, *others: Array) -> float:
        """At most. A few bytes of a file must not be able to ask for all the memory."""
        match self.kind:
            case kind if kind in ELEMENTWISE:
                return math.prod(np.broadcast_shapes(x.shape, *(one.shape for one in others)))
            case "Concat":
                return x.size + sum(one.size for one in others)
            case "ConstantOfShape":
                return float(math.prod(x.tolist()))
            case "Conv":  # only DFL's is computed
                return math.inf if any(self.attributes.get("pads", ())) else x.size * len(others[0])
            case "Expand":
                return math.prod(np.broadcast_shapes(x.shape, tuple(others[0].tolist())))
            case "Gather":
                return float(x.size / x.shape[self.attributes.get("axis", 0)] * others[0].size)
            case "MatMul":
                return float(x.size * others[0].size / x.shape[-1] ** 2)
            case "Range":
                return float((others[0].item() - x.item()) / others[1].item())
            case "Tile":
                return float(x.size * math.prod(others[0].tolist()))
        return x.size


def in_float32(values: Array) -> Array:
    is_float = values.dtype.kind == "f" or "float" in values.dtype.name  # bfloat16 is no kind's
    with np.errstate(over="ignore"):
        return values.astype(np.float32, copy=False) if is_float else values


def _dequantised(axis: int, x: Any, scale: Any = 1, zero: Any = None) -> Array:
    sides = [-1 if k == axis % x.ndim else 1 for k in range(x.ndim)]

    def spread(values: Any) -> Array:
        return np.reshape(values, sides if np.size(values) > 1 else ()).astype(np.float32)

    return np.asarray((x.astype(np.float32) - spread(0 if zero is None else zero)) * spread(scale))
