"""Quantised nodes as float ones.

Each operand goes through a DequantizeLinear, which restores a constant and leaves a float as it is.
So weights keep their rounding, and activations lose theirs.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from cldarknet.models.onnx.nodes import Node


def in_floats(node: Node) -> Iterator[Node]:
    inputs, y = node.inputs, node.outputs[0]
    if node.kind == "DynamicQuantizeLinear":  # with a scale of 1 and a zero point of 0
        yield _like(node, "Identity", inputs, y)
        yield _like(node, "Constant", (), node.outputs[1], value=1.0)
        yield _like(node, "Constant", (), node.outputs[2], value=0)
    elif node.kind in ("ConvInteger", "MatMulInteger"):  # a Mul by the scale follows
        kind, one = node.kind.removesuffix("Integer"), f"{y} scale"
        yield _like(node, "Constant", (), one, value=1.0)
        yield from _float_node(node, kind, [inputs[:1], (inputs[1], one, *inputs[3:])])
    elif node.kind == "QLinearConv":
        biases = [(inputs[8], f"{y} scale")] if any(inputs[8:]) else []
        yield _like(node, "Mul", (inputs[1], inputs[4]), f"{y} scale")
        yield from _float_node(node, "Conv", [inputs[:3], inputs[3:6], *biases], inputs[6:8])
    elif node.kind == "QGemm":
        biases = [(inputs[6], f"{y} scale")] if any(inputs[6:7]) else []
        yield _like(node, "Mul", (inputs[1], inputs[4]), f"{y} scale")
        yield from _float_node(node, "Gemm", [inputs[:3], inputs[3:6], *biases], inputs[7:])
    elif node.kind.startswith("QLinear"):  # triples of a value, its scale and its zero point
        is_first = node.kind == "QLinearConcat"
        result, rest = (inputs[:2], inputs[2:]) if is_first else (inputs[-2:], inputs[:-2])
        operands = [rest[k : k + 3] for k in range(0, len(rest), 3)]
        own = {k: v for k, v in node.attributes.items() if k not in ("opset", "channels_last")}
        plain = replace(node, attributes=own, opset=node.attributes.get("opset", node.opset))
        yield from _float_node(plain, node.kind.removeprefix("QLinear"), operands, result)
    else:
        yield node


def _float_node(
    node: Node, kind: str, operands: Sequence[Sequence[str]], result: Sequence[str] = ()
) -> Iterator[Node]:
    """`result` has the scale and zero point of an output that is quantised."""
    y = node.outputs[0]
    names = tuple(f"{y} operand {k}" for k in range(len(operands)))
    is_by_row = kind == "Conv" or node.attributes.get("transB")
    for operand, name in zip(operands, names, strict=True):
        yield _like(node, "DequantizeLinear", operand, name, axis=0 if is_by_row else -1)
    yield replace(node, kind=kind, inputs=names, outputs=(f"{y} float" if result else y,))
    if result:
        yield _like(node, "QuantizeLinear", (f"{y} float", *result), y)


def _like(node: Node, kind: str, inputs: Sequence[str], output: str, **attributes: object) -> Node:
    return Node(kind, node.name, tuple(inputs), (output,), node.opset, attributes)
