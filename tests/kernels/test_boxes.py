"""Resizing, the heads, decoding and NMS against NumPy."""

import math

import numpy as np
import pytest

from cldarknet.kernels.detect.boxes import CANDIDATE
from cldarknet.kernels.detect.pictures import Settings
from cldarknet.media.images.reader import Picture
from cldarknet.network.executor import Executor, Options
from cldarknet.tasks.pipeline import BoxPipeline
from tests.reference import detection
from tests.reference.operations import forward
from tests.support.builders import (
    LETTERBOX,
    STRETCH,
    assert_close,
    device_input,
    random_input,
    random_pixels,
    run_poisoned,
)
from tests.support.cards import device_with
from tests.support.heads import HEADS, check_pipeline, head_graph
from tests.support.profiles import PROFILES


@pytest.mark.parametrize("letterbox", [False, True])
@pytest.mark.parametrize("size", [(22, 14), (7, 31), (100, 33), (1, 1), (300, 1)], ids=str)
def test_resize(device, size, letterbox):
    pixels = random_pixels(*size)
    x = device_input(device, Picture(pixels), (3, 14, 22), LETTERBOX if letterbox else STRETCH)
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
    pipeline = BoxPipeline(graph, device, Options(PROFILES[profile]))
    pictures = [random_pixels(*size) for size in [(22, 14), (40, 15), (9, 30), (50, 31)]]
    all_boxes = check_pipeline(pipeline, graph, pictures, Settings(STRETCH, 0.1, math.inf))
    kept = check_pipeline(pipeline, graph, pictures, Settings(STRETCH, 0.1, 0.3))
    assert 0 < sum(kept) < sum(all_boxes)
    check_pipeline(pipeline, graph, pictures, Settings(LETTERBOX, 0.15, 0.45))
    assert sum(check_pipeline(pipeline, graph, pictures, Settings(STRETCH, 1e9, 0.45))) == 0


@pytest.mark.parametrize("profile", ["cpu16", "gpu"])
def test_no_candidate_is_lost_when_buffers_overflow(tmp_path, device, profile):
    graph = head_graph(tmp_path, "yolo", 60, 50)
    pipeline = BoxPipeline(graph, device, Options(PROFILES[profile]))
    pictures = [random_pixels(60, 50, seed) for seed in range(2)]
    assert check_pipeline(pipeline, graph, pictures, Settings(STRETCH, 0, math.inf)) == [4500] * 2


@pytest.mark.parametrize("max_group", [12, 256])
def test_equal_scores_go_to_the_earlier_box(tmp_path, device, max_group):
    device = device_with(device, max_group=min(max_group, device.max_group))
    pipeline = BoxPipeline(head_graph(tmp_path, "yolo"), device, Options(PROFILES["gpu"]))
    candidates = np.zeros(300, CANDIDATE)
    candidates["box"] = np.random.default_rng(0).permutation(300)
    candidates["score"], candidates["xywh"] = 0.5, 1
    candidates["xywh"][:, 0] = candidates["box"] * 0.3  # each overlaps only its neighbours enough
    assert pipeline.merge(candidates, (1, 1), Settings(STRETCH, 0, 0.45))["box"].tolist() == list(
        range(0, 300, 2)
    )
