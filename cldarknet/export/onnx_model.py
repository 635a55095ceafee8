"""A network as an ONNX model for any batch size. docs/migrating.md lists its inputs and outputs."""

import json
from collections.abc import Sequence

from cldarknet.base.errors import CldarknetError, StrPath
from cldarknet.export.onnx_heads import decoded
from cldarknet.export.onnx_nodes import Nodes
from cldarknet.export.onnx_operations import translate
from cldarknet.formats.darknet.weights import read_weights
from cldarknet.graph.fusion import drop_unused, fold_batch_norm
from cldarknet.graph.operations import Activate, Graph, Head, Operation
from cldarknet.models.darknet.architecture import Architecture


class UnknownOperationError(CldarknetError):
    def __init__(self, operation: Operation) -> None:
        what = operation.activation if isinstance(operation, Activate) else type(operation).__name__
        super().__init__(f"the operation '{what}' cannot be exported to ONNX.")
        self.operation = operation


def network_as_onnx(
    architecture: Architecture, weights: StrPath, names: Sequence[str] | None = None
) -> bytes:
    if len({head.classes for head in architecture.heads}) > 1:
        raise CldarknetError(f"the heads of {architecture.cfg} differ in their number of classes.")
    arrays = read_weights(weights, architecture.specs).arrays
    graph, makers, _ = architecture.lower_by_layer(arrays, None)
    facts = {"letterbox": architecture.letterbox} | ({} if names is None else {"names": names})
    try:
        return graph_as_onnx(graph, {key: json.dumps(value) for key, value in facts.items()})
    except UnknownOperationError as error:
        layer = architecture.layers[makers[error.operation.output]]
        raise layer.section.error(f"in [{layer.kind}], {error}") from None


def graph_as_onnx(graph: Graph, metadata: dict[str, str]) -> bytes:
    graph, nodes = fold_batch_norm(drop_unused(graph)), Nodes("images", graph.input.shape)
    values = {graph.input: nodes.input}
    for operation in graph.operations:
        value = translate(operation, [values[x] for x in operation.inputs], nodes)
        if value is None:
            raise UnknownOperationError(operation)
        values[operation.output] = value

    if heads := [operation for operation in graph.operations if isinstance(operation, Head)]:
        boxes, scores = zip(*(decoded(head, values[head.output]) for head in heads), strict=True)
        count = sum(head.boxes for head in heads)
        nodes.give("boxes", nodes.join(boxes, 1), (count, 4))
        nodes.give("scores", nodes.join(scores, 1), (count, heads[0].classes))
    for number, y in enumerate(graph.outputs):
        nodes.give(f"output_{number}", values[y], (y.shape.channels, y.shape.height, y.shape.width))
    return nodes.model(metadata)
