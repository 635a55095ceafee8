"""The network in ONNX Runtime, on the CPU."""

import os
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np

from cldarknet.export.onnx_model import graph_as_onnx
from cldarknet.graph.model import Model
from cldarknet.media.images.reader import Pixels
from tools.peers import Job, Peer


def onnx_runtime(job: Job) -> list[Peer]:
    """The network alone, in fp32, from a float input to the raw heads."""
    if not find_spec("onnxruntime"):
        return []
    name, session = session_of(graph_as_onnx(job.raw_graph(), {}))
    feed = {"images": job.planes()}
    heads = [(1 + np.tanh(raw / 2)) / 2 for raw in session.run(None, feed)]
    return [Peer(name, lambda: session.run(None, feed), job.objectness(heads))]


def onnx_file(
    model: Model, picture: Pixels, batch: int, best: float
) -> dict[str, Callable[[], object]]:
    """A user's file as it is, once for each picture. `best` is the highest score that we found."""
    if not find_spec("onnxruntime"):
        return {}
    name, session = session_of(model.file)
    colours = picture[..., ::-1] if model.preprocess.is_bgr else picture
    planes = colours.transpose(2, 0, 1)[None] * model.preprocess.scale
    (port,) = session.get_inputs()
    feed = {port.name: planes.astype("f2" if "16" in port.type else "f4", order="C")}
    rows, head = session.run(None, feed)[0][0], model.graph.head
    if head is None:
        scores = session.run(["scores"], feed)[0]
    elif model.postprocess.most_boxes:
        scores = rows[:, 4]
    elif head.boxes == "sides":
        scores = rows[4 : 4 + head.classes]
    else:
        scores = rows[:, 4:5] * rows[:, 5 : 5 + head.classes]
    np.testing.assert_allclose(best, scores.max(), atol=2e-2, err_msg=name)
    return {name: lambda: [session.run(None, feed) for _ in range(batch)]}


def session_of(model: str | bytes) -> tuple[str, Any]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = os.cpu_count()
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    return f"ONNX Runtime {onnxruntime.__version__}, CPU", session
