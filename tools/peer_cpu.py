"""The peers on the CPU, in fp32 and with a thread for each core.

All but OpenCV run the network alone, from an ONNX file: the user's own, or our export of a cfg.
"""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from cldarknet.export.onnx_model import graph_as_onnx
from cldarknet.graph.tensors import Floats
from tools.peers import Job, Peer

Run = Callable[[], list[Floats]]


def cpu_peers(job: Job) -> Iterator[Peer]:
    """Those that are installed."""
    yield from _opencv(job)
    head, x = job.model.graph.head, job.planes()
    for packages, start in _RUNTIMES.items():
        if not all(map(find_spec, packages)):
            continue
        with TemporaryDirectory() as folder:
            file, answer = Path(job.model.file).resolve(), job.answer_of_file
            # ncnn cannot convert the slices with which YOLOX's own file begins.
            if head is None or (start is _ncnn and head.boxes == "exponents"):
                file, answer = Path(folder, "raw.onnx"), job.answer_of_heads
                file.write_bytes(graph_as_onnx(job.raw_graph(), {}))
            takes_batch = head is None and start is not _ncnn
            name, run = start(file, x if takes_batch else x[:1], Path(folder))
        yield Peer(f"{name}, CPU", run if takes_batch else _repeated(run, job.batch), answer(run()))


def _repeated(run: Run, times: int) -> Callable[[], object]:
    return lambda: [run() for _ in range(times)]


def _onnx_runtime(file: Path, x: Floats, _: Path) -> tuple[str, Run]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = os.cpu_count()
    session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
    (port,) = session.get_inputs()
    feed = {port.name: x.astype(np.float16) if "16" in port.type else x}
    return f"ONNX Runtime {onnxruntime.__version__}", lambda: session.run(None, feed)


def _openvino(file: Path, x: Floats, _: Path) -> tuple[str, Run]:
    import openvino

    core = openvino.Core()
    model = core.read_model(file)
    model.reshape(list(x.shape))
    hints = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",  # newer processors would get bfloat16
        "INFERENCE_NUM_THREADS": os.cpu_count(),
        "ENABLE_HYPER_THREADING": True,
    }
    request = core.compile_model(model, "CPU", hints).create_infer_request()

    def run() -> list[Floats]:
        return list(request.infer(x, share_inputs=True, share_outputs=True).values())

    return f"OpenVINO {openvino.__version__.split('-')[0]}", run


def _ncnn(file: Path, x: Floats, folder: Path) -> tuple[str, Run]:
    import ncnn

    # Its converter's program, since the Python package around that needs PyTorch.
    package = Path(str(getattr(find_spec("pnnx"), "origin", ""))).parent
    converter = package / ("pnnx.exe" if sys.platform == "win32" else "pnnx")
    (folder / "net.onnx").write_bytes(file.read_bytes())
    command = converter, "net.onnx", f"inputshape=[{','.join(map(str, x.shape))}]", "fp16=0"
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    net = ncnn.Net()
    net.opt.num_threads, net.opt.use_vulkan_compute = os.cpu_count(), False
    for option in "fp16_packed", "fp16_storage", "fp16_arithmetic", "bf16_storage":
        setattr(net.opt, f"use_{option}", False)
    net.load_param(str(folder / "net.ncnn.param"))
    net.load_model(str(folder / "net.ncnn.bin"))
    names = sorted(net.output_names(), key=lambda name: int(name.removeprefix("out")))

    def run() -> list[Floats]:
        with net.create_extractor() as extractor:
            extractor.input("in0", ncnn.Mat(x[0]))
            return [np.array(extractor.extract(name)[1])[None] for name in names]

    return f"ncnn {ncnn.__version__}", run


_RUNTIMES = {("onnxruntime",): _onnx_runtime, ("openvino",): _openvino, ("ncnn", "pnnx"): _ncnn}


def _opencv(job: Job) -> Iterator[Peer]:
    """A cfg, from 8-bit pictures to decoded boxes, without NMS. OpenCV 5 has no reader for it."""
    import cv2

    if not (job.weights and hasattr(cv2.dnn, "readNetFromDarknet")):
        return
    net = cv2.dnn.readNetFromDarknet(job.model.file, str(job.weights))
    outputs = net.getUnconnectedOutLayersNames()

    def call() -> Any:
        net.setInput(cv2.dnn.blobFromImages([job.picture] * job.batch, 1 / 255))
        return net.forward(outputs)

    objectness = np.hstack([boxes[..., 4].reshape(job.batch, -1) for boxes in call()])[-1]
    yield Peer(f"OpenCV {cv2.__version__} dnn, CPU", call, np.sort(objectness))
