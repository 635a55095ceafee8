"""The same network in other libraries: what they are given, and what they give back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cldarknet.base.errors import StrPath
from cldarknet.graph import operations as ops
from cldarknet.graph.fusion import drop_unused
from cldarknet.graph.model import Model
from cldarknet.graph.tensors import Floats
from cldarknet.media.images.reader import Pixels

_COMPARED_SCORES = 50


@dataclass(frozen=True)
class Peer:
    name: str
    call: Callable[[], object]
    answer: Floats  # an output that all libraries hold alike; see Job.answer_of_heads


@dataclass(frozen=True)
class Job:
    model: Model
    weights: StrPath | None  # for a cfg; an ONNX file has its own
    picture: Pixels  # of the network's size
    batch: int
    precision: str

    def planes(self) -> Floats:
        """The batch as a network takes it."""
        preprocess = self.model.preprocess
        colours = self.picture[..., ::-1] if preprocess.is_bgr else self.picture
        one = (colours.transpose(2, 0, 1) * preprocess.scale).astype(np.float32)
        return np.ascontiguousarray(np.stack([one] * self.batch))

    def raw_graph(self) -> ops.Graph:
        """To the heads' raw inputs."""
        graph = self.model.graph
        raw = tuple(op.inputs[0] for op in graph.operations if isinstance(op, ops.Head))
        return drop_unused(replace(graph, outputs=raw or graph.outputs))

    def answer_of_heads(self, outputs: Sequence[Floats]) -> Floats:
        """From `raw_graph`'s outputs: every objectness of a cfg, or else the best few scores."""
        graph = self.raw_graph()
        maps = {
            x: (1 + np.tanh(y[-1] / 2)) / 2 for x, y in zip(graph.outputs, outputs, strict=True)
        }
        if (head := graph.head) is None:
            entries = 5 + self.model.classes
            return np.sort(np.concatenate([y[4::entries].ravel() for y in maps.values()]))
        scores = []
        for level in head.levels:
            sides = len(level.anchors), -1, level.scores.tensor.shape.pixels
            own = maps[level.scores.tensor].reshape(sides)[:, level.scores.start :]
            if part := level.objectness:
                own = own * maps[part.tensor].reshape(sides)[:, part.start, None]
            scores.append(own[:, : head.classes].ravel())
        return self._best(np.concatenate(scores))

    def answer_of_file(self, outputs: Sequence[Floats]) -> Floats:
        """The same from an ONNX file's own outputs."""
        rows, classes, head = outputs[0][-1], self.model.classes, self.model.graph.head
        if self.model.postprocess.most_boxes:
            return self._best(rows[:, 4])
        if head and head.boxes == "sides":
            return self._best(rows[4 : 4 + classes])
        return self._best(rows[:, 4:5] * rows[:, 5 : 5 + classes])

    def _best(self, scores: Floats) -> Floats:
        """A file that chooses its own boxes is sure to keep only the very best."""
        count = 1 if self.model.postprocess.most_boxes else _COMPARED_SCORES
        return np.sort(scores, axis=None)[-count:]
