"""The network in ONNX Runtime, on the CPU."""

import os
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np

from cldarknet.graph import operations as ops
from cldarknet.graph.tensors import Tensor
from tools.peers import Job, Peer


def onnx_runtime(job: Job) -> list[Peer]:
    """The network alone, in fp32, from a float input to the raw heads."""
    if not (find_spec("onnx") and find_spec("onnxruntime")):
        return []
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = os.cpu_count()
    model = _model(job.plain_graph()).SerializeToString()
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    feed = {"input": job.planes()}
    heads = [(1 + np.tanh(raw / 2)) / 2 for raw in session.run(None, feed)]
    name = f"ONNX Runtime {onnxruntime.__version__}, CPU"
    return [Peer(name, lambda: session.run(None, feed), job.objectness(heads))]


def _model(graph: ops.Graph) -> Any:
    from onnx import TensorProto, helper, numpy_helper

    nodes: list[Any] = []
    constants: list[Any] = []
    names = {graph.input: "input"}

    def node(kind: str, *inputs: Any, **attributes: Any) -> str:
        """An input is a tensor, a name or an array."""
        known = []
        for value in inputs:
            if isinstance(value, np.ndarray):
                constants.append(numpy_helper.from_array(value, f"constant {len(constants)}"))
                value = constants[-1].name
            known.append(names[value] if isinstance(value, Tensor) else value)
        nodes.append(helper.make_node(kind, known, [f"value {len(nodes)}"], **attributes))
        return str(nodes[-1].output[0])

    def described(x: Tensor) -> Any:
        shape = "batch", x.shape.channels, x.shape.height, x.shape.width
        return helper.make_tensor_value_info(names[x], TensorProto.FLOAT, shape)

    for op in graph.operations:
        names[op.output] = _add(node, op)
    ends = [described(graph.input)], list(map(described, graph.outputs))
    body = helper.make_graph(nodes, "darknet", *ends, constants)
    return helper.make_model(body, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def _add(node: Callable[..., str], op: ops.Operation) -> str:
    """Only what YOLOv3, YOLOv4 and Yolo-Fastest need."""
    x = op.inputs[0]
    match op:
        case ops.Convolution(window=window, biases=biases) if biases:
            geometry = {"strides": window.stride, "pads": 2 * window.padding, "group": op.groups}
            return node("Conv", x, op.weights.values, biases.values, **geometry)
        case ops.Activate(activation="leaky"):
            return node("LeakyRelu", x, alpha=0.1)
        case ops.Activate(activation="relu"):
            return node("Relu", x)
        case ops.Activate(activation="mish"):
            return node("Mul", x, node("Tanh", node("Softplus", x)))
        case ops.Pool(method="max", window=window):
            geometry = {"strides": window.stride, "pads": 2 * window.padding}
            return node("MaxPool", x, kernel_shape=window.size, **geometry)
        case ops.Upsample(output=y):
            factor = y.shape.width // x.shape.width
            return node("Resize", x, "", np.array([1, 1, factor, factor], np.float32), **_NEAREST)
        case ops.Slice(start=start, output=y):
            return node("Slice", x, *np.array([[start], [start + y.shape.channels], [1]], np.int64))
        case ops.Concat():
            return node("Concat", *op.inputs, axis=1)
        case ops.Add(factors=None):
            return node("Add", *op.inputs)
    raise NotImplementedError(f"the ONNX peer has no {type(op).__name__}")


# ONNX Runtime keeps its blocked layout through this kind of resizing.
_NEAREST = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
