"""A sheet of augmented samples with their boxes: what the network will really see."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cldarknet.data.dataset import Example
from cldarknet.graph.operations import Graph
from cldarknet.graph.tensors import Floats, Tensor
from cldarknet.kernels.ops.rearrange import to_planes
from cldarknet.media.canvas import Canvas
from cldarknet.media.drawing import Mark, class_colour, draw_caption, draw_marks
from cldarknet.media.images.reader import Pixels
from cldarknet.models.darknet.architecture import Architecture
from cldarknet.network.executor import Executor
from cldarknet.runtime.device import Device
from cldarknet.runtime.queue import Buffer, Plan
from cldarknet.train.augment.augmentation import Augmentation
from cldarknet.train.augment.loader import Loader

_ROWS, _COLUMNS, _GAP = 3, 4, 4


def augmented(
    architecture: Architecture, examples: Sequence[Example], device: Device, count: int
) -> tuple[Floats, list[NDArray[Any]]]:
    """A mini-batch as NCHW, and each picture's truths."""
    x, shape = Tensor(architecture.input), architecture.input
    target, _ = Executor(Graph(x, (), (x,)), device).bind(count)
    result = np.empty((count, shape.channels, shape.height, shape.width), np.float32)
    planes, view = Buffer(target.queue, result.nbytes), target.views[x]
    with Loader(examples, Augmentation(architecture), target, 1) as loader:
        batch = loader.mini_batch([0], count, (shape.width, shape.height))
        batch.send_input()
        Plan(target.queue, [*loader.fill_input(view), to_planes(view, planes, target)]).run()
        planes.read(result)
    return result, np.split(batch.truths, batch.starts[1:-1])


def sample_sheet(
    architecture: Architecture, examples: Sequence[Example], names: Sequence[str], device: Device
) -> Pixels:
    some = [examples[i] for i in np.random.default_rng(0).permutation(len(examples))[:100]]
    inputs, truths = augmented(architecture, some, device, _ROWS * _COLUMNS)
    _, _, height, width = inputs.shape
    sheet = np.full((_ROWS, height + _GAP, _COLUMNS, width + _GAP, 3), 255, np.uint8)
    for (row, column), x, own in zip(np.ndindex(_ROWS, _COLUMNS), inputs, truths, strict=True):
        pixels = sheet[row, :height, column, :width]
        pixels[...] = (255 * x.transpose(1, 2, 0)).round()
        centres, halves = own["xywh"][:, :2], own["xywh"][:, 2:] / 2
        boxes = np.hstack((centres - halves, centres + halves)).clip(0, 1) * ((width, height) * 2)
        pairs = zip(boxes.round().astype(int).tolist(), own["class_id"].tolist(), strict=True)
        marks = [Mark(tuple(box), (names[k],), class_colour(k)) for box, k in pairs]
        if architecture.heads:
            draw_marks(Canvas.of_rgb(pixels), marks)
        else:
            draw_caption(
                Canvas.of_rgb(pixels), " + ".join(dict.fromkeys(m.words[0] for m in marks))
            )
    return sheet.reshape(_ROWS * (height + _GAP), -1, 3)
