"""A small network for each kind of head, and its boxes against NumPy's."""

import numpy as np

from cldarknet.graph.operations import Head
from cldarknet.kernels.detect.boxes import by_picture
from cldarknet.media.images.reader import Picture
from tests.reference import detection
from tests.reference.operations import forward
from tests.support.builders import (
    LETTERBOX,
    assert_same_boxes,
    box_rows,
    cfg_text,
    random_graph,
)

BOXES = "classes=3 num=2 anchors=5,4,9,11"


def before(filters, activation="linear"):
    return f"conv filters={filters} size=3 stride=2 pad=1 activation={activation}"


HEADS = {
    "yolo": f"{before(16)} | yolo {BOXES} scale_x_y=1.2",
    "greedynms": f"{before(16)} | yolo {BOXES} nms_kind=greedynms beta_nms=2",
    "new_coords": f"{before(16, 'logistic')} | yolo {BOXES} new_coords=1 scale_x_y=2",
    "two heads": f"{before(8)} | yolo {BOXES} mask=1 | {before(8)} | yolo {BOXES} mask=0 "
    "nms_kind=diounms beta_nms=0.9",
    "gaussian": f"{before(24)} | Gaussian_yolo {BOXES} yolo_point=left_top",
    "region": f"{before(16)} | region {BOXES} softmax=1",
    "raw region": f"{before(16)} | region {BOXES}",
    "detection": "connected output=117 | detection side=3 num=2 classes=3 coords=4 sqrt=1",
    "softmax v1": "connected output=117 | detection side=3 num=2 classes=3 coords=4 softmax=1",
}


def head_graph(folder, case, width=22, height=14):
    return random_graph(folder, cfg_text(HEADS[case], width, height, channels=3))


def expected_boxes(graph, pixels, settings):
    shape = graph.input.shape
    size = np.array([shape.width, shape.height])
    x = detection.network_input(pixels, *size, settings.preprocess == LETTERBOX)
    heads = [op for op in graph.operations if isinstance(op, Head)]
    outputs = zip(heads, forward(graph, x[None]), strict=True)
    rows = np.concatenate([detection.decode(h, y[0], settings.score_threshold) for h, y in outputs])
    share = detection.fitted_size(pixels, *size, settings.preprocess == LETTERBOX) / size
    rows[:, 2:4] = (rows[:, 2:4] - (1 - share) / 2) / share
    rows[:, 4:6] /= share
    return detection.suppress(rows, settings.overlap_threshold, heads[-1].nms_beta)


def check_pipeline(pipeline, graph, pictures, settings):
    finish = pipeline.submit(
        [*map(Picture, pictures)], settings, ahead=settings.preprocess == LETTERBOX
    )
    results = by_picture(finish(), len(pictures))
    for pixels, kept in zip(pictures, results, strict=True):
        assert_same_boxes(box_rows(kept), expected_boxes(graph, pixels, settings), 2e-5)
        assert (np.diff(kept["score"]) <= 0).all()
    return [len(kept) for kept in results]
