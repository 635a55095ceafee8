"""The same network in other libraries. Each gives a call to time and a result to compare."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Any

import numpy as np

from cldarknet.errors import StrPath
from cldarknet.graph import operations as ops
from cldarknet.graph.fusion import drop_unused, fold_batch_norm
from cldarknet.graph.tensors import Floats
from cldarknet.media.images import Pixels
from cldarknet.network.architecture import Architecture


@dataclass(frozen=True)
class Peer:
    name: str
    call: Callable[[], object]
    objectness: Floats  # of every box, sorted: an output that all libraries hold alike


def objectness(architecture: Architecture, heads: list[Floats]) -> Floats:
    entries = 5 + architecture.heads[0].classes
    return np.sort(np.concatenate([head[0, 4::entries].ravel() for head in heads]))


def opencv(architecture: Architecture, weights: StrPath, picture: Pixels) -> Peer | None:
    """From the 8-bit picture to decoded boxes, without NMS. OpenCV 5 cannot read the model."""
    if find_spec("cv2") is None:
        return None
    import cv2

    if not hasattr(cv2.dnn, "readNetFromDarknet"):
        return None
    net = cv2.dnn.readNetFromDarknet(str(architecture.cfg), str(weights))
    outputs = net.getUnconnectedOutLayersNames()

    def call() -> Any:
        net.setInput(cv2.dnn.blobFromImage(picture, 1 / 255))
        return net.forward(outputs)

    return Peer(f"OpenCV {cv2.__version__} dnn, CPU", call, np.sort(np.concatenate(call())[:, 4]))


def cuda_torch() -> Any:
    """PyTorch with true fp32 arithmetic, if it is installed and has a GPU."""
    if find_spec("torch") is None:
        return None
    import torch

    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    return torch if torch.cuda.is_available() else None


def pytorch(architecture: Architecture, weights: StrPath, picture: Pixels) -> Peer | None:
    """The network alone, as a CUDA graph, with its input and raw output on the device."""
    if (torch := cuda_torch()) is None:
        return None
    graph = architecture.load(weights)
    raw = tuple(op.inputs[0] for op in graph.operations if isinstance(op, ops.Head))
    graph = fold_batch_norm(drop_unused(replace(graph, outputs=raw)))
    steps = [(op, _torch_step(torch, op)) for op in graph.operations]
    x = torch.tensor(picture).cuda().permute(2, 0, 1)[None].contiguous() / 255

    def forward() -> list[Any]:
        values = {graph.input: x}
        for op, step in steps:
            values[op.output] = step(*(values[tensor] for tensor in op.inputs))
        return [values[tensor] for tensor in graph.outputs]

    forward()  # cuDNN picks its algorithms
    replay = torch.cuda.CUDAGraph()
    with torch.cuda.graph(replay):
        outputs = forward()

    def call() -> object:
        replay.replay()
        torch.cuda.synchronize()
        return forward  # keeps the tensors alive that the CUDA graph points to

    call()
    heads = [output.sigmoid().cpu().numpy() for output in outputs]
    name = f"PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}"
    return Peer(name, call, objectness(architecture, heads))


def _torch_step(torch: Any, op: ops.Operation) -> Callable[..., Any]:
    """Only what YOLOv3 and YOLOv4 need."""
    nn = torch.nn.functional
    match op:
        case ops.Convolution(window=window, groups=groups):
            weights = torch.tensor(op.weights.values).cuda()
            biases = torch.tensor(op.biases.values).cuda() if op.biases else None
            geometry = window.stride, window.padding, window.dilation, groups
            return lambda x: nn.conv2d(x, weights, biases, *geometry)
        case ops.Activate(activation="leaky"):
            return lambda x: nn.leaky_relu(x, 0.1)
        case ops.Activate(activation="mish"):
            return lambda x: nn.mish(x)
        case ops.Pool(method="max", window=window):
            return lambda x: nn.max_pool2d(x, window.size, window.stride, window.padding)
        case ops.Upsample(output=y):
            return lambda x: nn.interpolate(x, (y.shape.height, y.shape.width))
        case ops.Slice(start=start, output=y):
            return lambda x: x[:, start : start + y.shape.channels]
        case ops.Concat():
            return lambda *parts: torch.cat(parts, 1)
        case ops.Add(factors=None):
            return lambda x, source: x + source
    raise NotImplementedError(f"the PyTorch peer has no {type(op).__name__}")
