"""Resizing, the heads, decoding and NMS against NumPy."""

import math

import numpy as np
import pytest

from cldarknet.graph.operations import Head
from cldarknet.kernels.detect.boxes import CANDIDATE, by_picture
from cldarknet.kernels.detect.pictures import Settings
from cldarknet.kernels.profiles import PROFILES
from cldarknet.media.images.reader import Picture
from cldarknet.network.executor import Executor, Options
from cldarknet.tasks.pipeline import Pipeline
from tests.reference import detection
from tests.reference.operations import forward
from tests.support.builders import (
    assert_close,
    assert_same_boxes,
    box_rows,
    cfg_text,
    device_input,
    random_graph,
    random_input,
    random_pixels,
    run_poisoned,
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
    x = detection.network_input(pixels, *size, settings.letterbox)
    heads = [op for op in graph.operations if isinstance(op, Head)]
    outputs = zip(heads, forward(graph, x[None]), strict=True)
    rows = np.concatenate([detection.decode(h, y[0], settings.score_threshold) for h, y in outputs])
    share = detection.fitted_size(pixels, *size, settings.letterbox) / size
    rows[:, 2:4] = (rows[:, 2:4] - (1 - share) / 2) / share
    rows[:, 4:6] /= share
    return detection.suppress(rows, settings.overlap_threshold, heads[-1].nms_beta)


def check_pipeline(pipeline, graph, pictures, settings):
    finish = pipeline.submit([*map(Picture, pictures)], settings, ahead=settings.letterbox)
    results = by_picture(finish(), len(pictures))
    for pixels, kept in zip(pictures, results, strict=True):
        assert_same_boxes(box_rows(kept), expected_boxes(graph, pixels, settings), 2e-5)
        assert (np.diff(kept["score"]) <= 0).all()
    return [len(kept) for kept in results]


@pytest.mark.parametrize("letterbox", [False, True])
@pytest.mark.parametrize("size", [(22, 14), (7, 31), (100, 33), (1, 1), (300, 1)], ids=str)
def test_resize(device, size, letterbox):
    pixels = random_pixels(*size)
    x = device_input(device, Picture(pixels), (3, 14, 22), letterbox)
    assert_close([x], [detection.network_input(pixels, 22, 14, letterbox)])


def test_resize_swaps_bgr_and_makes_grey(device):
    pixels = random_pixels(9, 5)
    swapped = Picture(pixels[:, :, ::-1], is_bgr=True)
    assert_close([device_input(device, swapped, (3, 5, 9))], [pixels.transpose(2, 0, 1) / 255])
    grey = (pixels @ np.array([77, 150, 29]) >> 8)[None] / 255
    assert_close([device_input(device, swapped, (1, 5, 9))], [grey])


@pytest.mark.parametrize("case", HEADS)
def test_head_output(tmp_path, device, case):
    graph = head_graph(tmp_path, case)
    x = random_input(graph)
    assert_close(run_poisoned(Executor(graph, device), x), forward(graph, x))


@pytest.mark.parametrize("profile", ["cpu16", "gpu"])
@pytest.mark.parametrize("case", HEADS)
def test_decoding_and_nms(tmp_path, device, case, profile):
    graph = head_graph(tmp_path, case)
    pipeline = Pipeline(graph, device, Options(PROFILES[profile]))
    pictures = [random_pixels(*size) for size in [(22, 14), (40, 15), (9, 30), (50, 31)]]
    all_boxes = check_pipeline(pipeline, graph, pictures, Settings(False, 0.1, math.inf))
    kept = check_pipeline(pipeline, graph, pictures, Settings(False, 0.1, 0.3))
    assert 0 < sum(kept) < sum(all_boxes)
    check_pipeline(pipeline, graph, pictures, Settings(True, 0.15, 0.45))
    assert sum(check_pipeline(pipeline, graph, pictures, Settings(False, 1e9, 0.45))) == 0


@pytest.mark.parametrize("profile", ["cpu16", "gpu"])
def test_no_candidate_is_lost_when_buffers_overflow(tmp_path, device, profile):
    graph = head_graph(tmp_path, "yolo", 60, 50)
    pipeline = Pipeline(graph, device, Options(PROFILES[profile]))
    pictures = [random_pixels(60, 50, seed) for seed in range(2)]
    assert check_pipeline(pipeline, graph, pictures, Settings(False, 0, math.inf)) == [4500] * 2


@pytest.mark.parametrize("max_group", [12, 256])
def test_equal_scores_go_to_the_earlier_box(tmp_path, monkeypatch, device, max_group):
    monkeypatch.setattr(device, "max_group", min(max_group, device.max_group))
    pipeline = Pipeline(head_graph(tmp_path, "yolo"), device, Options(PROFILES["gpu"]))
    candidates = np.zeros(300, CANDIDATE)
    candidates["box"] = np.random.default_rng(0).permutation(300)
    candidates["score"], candidates["xywh"] = 0.5, 1
    candidates["xywh"][:, 0] = candidates["box"] * 0.3  # each overlaps only its neighbours enough
    assert pipeline.merge(candidates, 0.45)["box"].tolist() == list(range(0, 300, 2))
