"""A network as an ONNX model for any batch size. docs/exporting.md lists its inputs and outputs."""

import json
from collections.abc import Sequence

from cldarknet.base.errors import CldarknetError
from cldarknet.export.onnx_heads import decoded
from cldarknet.export.onnx_nodes import Nodes
from cldarknet.export.onnx_operations import translate
from cldarknet.graph.fusion import drop_unused, fold_batch_norm
from cldarknet.graph.model import LayerInfo, Model
from cldarknet.graph.operations import Activate, Graph, Head


def model_as_onnx(model: Model) -> bytes:
    heads = [op for op in model.graph.operations if isinstance(op, Head)]
    if len({head.classes for head in heads}) > 1:
        raise CldarknetError(f"the heads of {model.file} differ in their number of classes.")
    metadata = {"letterbox": json.dumps(model.preprocess.fit == "letterbox")}
    if heads and heads[-1].nms_beta is not None:
        metadata["nms_beta"] = json.dumps(heads[-1].nms_beta)
    if model.names is not None:
        metadata["names"] = json.dumps(model.names)
    return graph_as_onnx(model.graph, metadata, model.layers)


def graph_as_onnx(
    graph: Graph, metadata: dict[str, str], layers: Sequence[LayerInfo] = ()
) -> bytes:
    graph, nodes = fold_batch_norm(drop_unused(graph)), Nodes("images", graph.input.shape)
    values = {graph.input: nodes.input}
    for op in graph.operations:
        value = translate(op, [values[x] for x in op.inputs], nodes)
        if value is None:
            layer = layers[graph.layer_of[op.output]] if layers and graph.layer_of else None
            place = f"{layer.place}: in [{layer.kind}], " if layer else ""
            what = op.activation if isinstance(op, Activate) else type(op).__name__
            raise CldarknetError(f"{place}the operation '{what}' cannot be exported to ONNX.")
        values[op.output] = value

    if heads := [operation for operation in graph.operations if isinstance(operation, Head)]:
        boxes, scores = zip(*(decoded(head, values[head.output]) for head in heads), strict=True)
        count = sum(head.boxes for head in heads)
        nodes.give("boxes", nodes.join(boxes, 1), (count, 4))
        nodes.give("scores", nodes.join(scores, 1), (count, heads[0].classes))
    for number, y in enumerate(graph.outputs):
        nodes.give(f"output_{number}", values[y], (y.shape.channels, y.shape.height, y.shape.width))
    return nodes.model(metadata)
