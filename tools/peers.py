"""The same network in other libraries: what they are given, what they give back, and OpenCV."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Any

import numpy as np

from cldarknet.base.errors import StrPath
from cldarknet.graph import operations as ops
from cldarknet.graph.fusion import drop_unused, fold_batch_norm
from cldarknet.graph.tensors import Floats
from cldarknet.media.images.reader import Pixels
from cldarknet.models.darknet.architecture import Architecture


@dataclass(frozen=True)
class Peer:
    name: str
    call: Callable[[], object]
    objectness: Floats  # of every box, sorted: an output that all libraries hold alike


@dataclass(frozen=True)
class Job:
    architecture: Architecture
    weights: StrPath
    picture: Pixels  # of the network's size
    batch: int
    precision: str

    def planes(self) -> Floats:
        """The batch as a network takes it."""
        one = (self.picture.transpose(2, 0, 1) / 255).astype(np.float32)
        return np.ascontiguousarray(np.stack([one] * self.batch))

    def raw_graph(self) -> ops.Graph:
        """To the heads' raw inputs, with nothing fused."""
        graph = self.architecture.load(self.weights)
        raw = tuple(op.inputs[0] for op in graph.operations if isinstance(op, ops.Head))
        return drop_unused(replace(graph, outputs=raw))

    def plain_graph(self) -> ops.Graph:
        return fold_batch_norm(self.raw_graph())

    def objectness(self, heads: list[Floats]) -> Floats:
        entries = 5 + self.architecture.heads[0].classes
        return np.sort(np.concatenate([head[-1, 4::entries].ravel() for head in heads]))


def opencv(job: Job) -> list[Peer]:
    """From 8-bit pictures to decoded boxes, in fp32, without NMS. OpenCV 5 has no reader."""
    if find_spec("cv2") is None:
        return []
    import cv2

    if not hasattr(cv2.dnn, "readNetFromDarknet"):
        return []
    net = cv2.dnn.readNetFromDarknet(str(job.architecture.cfg), str(job.weights))
    outputs = net.getUnconnectedOutLayersNames()

    def call() -> Any:
        net.setInput(cv2.dnn.blobFromImages([job.picture] * job.batch, 1 / 255))
        return net.forward(outputs)

    objectness = np.hstack([boxes[..., 4].reshape(job.batch, -1) for boxes in call()])[-1]
    return [Peer(f"OpenCV {cv2.__version__} dnn, CPU", call, np.sort(objectness))]
