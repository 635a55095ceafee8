"""A network as an ONNX model for any batch size. docs/migrating.md lists its inputs and outputs."""

import json

from cldarknet.base.errors import CldarknetError
from cldarknet.export.onnx_heads import decoded
from cldarknet.export.onnx_nodes import Nodes
from cldarknet.export.onnx_operations import translate
from cldarknet.graph.fusion import drop_unused, fold_batch_norm
from cldarknet.graph.model import Model
from cldarknet.graph.operations import Activate, Graph, Head, Operation


class UnknownOperationError(CldarknetError):
    def __init__(self, operation: Operation) -> None:
        what = operation.activation if isinstance(operation, Activate) else type(operation).__name__
        super().__init__(f"the operation '{what}' cannot be exported to ONNX.")
        self.operation = operation


def model_as_onnx(model: Model) -> bytes:
    if len({op.classes for op in model.graph.operations if isinstance(op, Head)}) > 1:
        raise CldarknetError(f"the heads of {model.file} differ in their number of classes.")
    metadata = {"letterbox": json.dumps(model.preprocess.fit == "letterbox")}
    if model.names is not None:
        metadata["names"] = json.dumps(model.names)
    try:
        return graph_as_onnx(model.graph, metadata)
    except UnknownOperationError as error:
        layer = model.layers[model.graph.layer_of[error.operation.output]]
        raise CldarknetError(f"{layer.place}: in [{layer.kind}], {error}") from None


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
