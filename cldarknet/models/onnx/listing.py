"""The layers that `info` and `bench --layers` show for an ONNX file: one for each operation."""

from dataclasses import replace

from cldarknet.graph import operations as ops
from cldarknet.graph.model import LayerInfo
from cldarknet.models.onnx.lowering import Lowering


def layers_of(graph: ops.Graph, lowering: Lowering) -> tuple[ops.Graph, list[LayerInfo]]:
    """The graph with its layers' numbers, and those layers."""
    numbers = {op.output: number for number, op in enumerate(graph.operations)}
    layers = []
    for op in graph.operations:
        node = lowering.node_of.get(op.output)
        sources = ", ".join(str(numbers.get(x, "input")) for x in op.inputs)
        arrays = (one for conv in op.convolutions for one in (conv.weights, conv.biases) if one)
        layers.append(
            LayerInfo(
                kind=type(op).__name__.lower(),
                summary=_summary(op, sources),
                place=lowering.file.path + (f", node '{node.name}'" if node else ""),
                output=op.output.shape,
                parameters=sum(one.values.size for one in arrays),
                flops=op.flops if isinstance(op, ops.Convolution | ops.Attention) else 0,
            )
        )
    return replace(graph, layer_of=numbers), layers


def _summary(op: ops.Operation, sources: str) -> str:
    match op:
        case ops.Convolution(window=window):
            groups = f" in {op.groups} groups" if op.groups > 1 else ""
            return "{}x{}/{} ".format(*window.size, window.stride[1]) + op.activation + groups
        case ops.Pool(window=window):
            return "{}x{}/{} ".format(*window.size, window.stride[1]) + op.method
        case ops.Attention():
            return f"{sources}: heads {op.heads}, areas {op.areas}"
        case ops.Activate():
            return op.activation
        case ops.Slice():
            return f"{sources} from channel {op.start}"
    return sources if len(op.inputs) > 1 else ""
