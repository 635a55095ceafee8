"""The network in PyTorch, on cuDNN."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

from cldarknet.graph import operations as ops
from cldarknet.graph.tensors import Floats
from tools.peers import Job, Peer


def cuda_torch() -> Any:
    """PyTorch with true fp32 arithmetic, if it is installed and has a GPU."""
    if find_spec("torch") is None:
        return None
    import torch

    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    return torch if torch.cuda.is_available() else None


def pytorch(job: Job) -> list[Peer]:
    """In both layouts, since which is the faster depends on the precision and the batch."""
    if (torch := cuda_torch()) is None:
        return []
    layouts = {"channels last": torch.channels_last, "NCHW": torch.contiguous_format}
    return [_peer(torch, job, *layout) for layout in layouts.items()]


def _peer(torch: Any, job: Job, layout_name: str, layout: Any) -> Peer:
    """The network alone, as a CUDA graph, with its input and raw output on the device."""
    kind, graph = torch.half if job.precision == "fp16" else torch.float, job.plain_graph()

    def on_device(values: Floats) -> Any:
        tensor = torch.tensor(values).to("cuda", kind)
        return tensor.contiguous(memory_format=layout) if values.ndim == 4 else tensor

    steps = [(op, _torch_step(torch, op, on_device)) for op in graph.operations]
    x = on_device(job.planes())
    last_readers = {tensor: op for op in graph.operations for tensor in op.inputs}

    def forward() -> list[Any]:
        values = {graph.input: x}
        for op, step in steps:
            values[op.output] = step(*(values[tensor] for tensor in op.inputs))
            # As a model's own code does. All of yolov4's maps for a batch of 32 take 32 GB.
            for tensor in set(op.inputs) - set(graph.outputs):
                if last_readers[tensor] is op:
                    del values[tensor]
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
    heads = [output.float().sigmoid().cpu().numpy() for output in outputs]
    name = f"PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}, {layout_name}"
    return Peer(name, call, job.objectness(heads))


def _torch_step(
    torch: Any, op: ops.Operation, on_device: Callable[[Floats], Any]
) -> Callable[..., Any]:
    """Only what YOLOv3, YOLOv4 and Yolo-Fastest need."""
    nn = torch.nn.functional
    match op:
        case ops.Convolution(window=window, groups=groups):
            weights = on_device(op.weights.values)
            biases = on_device(op.biases.values) if op.biases else None
            geometry = window.stride, window.padding, window.dilation, groups
            return lambda x: nn.conv2d(x, weights, biases, *geometry)
        case ops.Activate(activation="leaky"):
            return lambda x: nn.leaky_relu(x, 0.1)
        case ops.Activate(activation="relu"):
            return lambda x: x.relu()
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
