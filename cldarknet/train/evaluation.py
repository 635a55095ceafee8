"""Running a network over labelled examples."""

from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image, ImageOps

from cldarknet.detect.network_search import NetworkSearch
from cldarknet.detect.pipeline import Pipeline
from cldarknet.detect.stages import Stages
from cldarknet.display import tracked
from cldarknet.graph.operations import Graph
from cldarknet.graph.tensors import Floats
from cldarknet.kernels.boxes import by_picture
from cldarknet.kernels.pictures import Picture, Settings
from cldarknet.media.images import read_image
from cldarknet.network.executor import DEFAULTS, Executor, Options
from cldarknet.runtime.device import Device
from cldarknet.train.dataset import THREADS, Example
from cldarknet.train.metrics import Judged

THRESH, NMS = 0.005, 0.45  # Darknet's, for mAP


def judge(
    graph: Graph,
    device: Device,
    letterbox: bool,
    examples: Sequence[Example],
    options: Options = DEFAULTS,
) -> list[Judged]:
    """Boxes are not clipped to the picture, since Darknet's are not."""
    pipeline, settings = Pipeline(graph, device, options), Settings(letterbox, THRESH, NMS)
    batch = min(pipeline.executor.target.profile.batch, pipeline.executor.max_batch)
    search = NetworkSearch(
        device=device, batch=batch, pipeline=pipeline, names=(), settings=settings
    )

    def detections(stages: Stages) -> Iterator[Floats]:
        pictures = stages.map("", lambda e: Picture(read_image(e.image)), examples, THREADS)
        for group in search.groups(pictures, lambda p: p):
            for kept in by_picture(pipeline.send(group, settings)(), len(group)):
                yield np.column_stack((kept["class_id"], kept["score"], kept["xywh"]))

    with Stages() as stages:
        found = tracked(detections(stages), "Evaluating", len(examples))
        return [Judged(rows, e.boxes, e.difficult) for rows, e in zip(found, examples, strict=True)]


def right_answers(graph: Graph, device: Device, examples: Sequence[Example]) -> int:
    """How many of a classifier's first answers are right, on the centre of each picture."""
    executor, shape = Executor(graph, device), graph.input.shape

    def planes(example: Example) -> Floats:
        centre = ImageOps.fit(
            Image.fromarray(read_image(example.image)), (shape.width, shape.height)
        )
        pixels = np.atleast_3d(np.asarray(centre.convert("L") if shape.channels == 1 else centre))
        return np.asarray(pixels.transpose(2, 0, 1) / 255, np.float32)

    with Stages() as stages:
        inputs = tracked(stages.map("", planes, examples, THREADS), "Evaluating", len(examples))
        answers = [executor.forward(x[None])[0].argmax() for x in inputs]
    return int(np.sum(np.equal(answers, [example.boxes[0, 0] for example in examples])))
