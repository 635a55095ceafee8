"""Very many boxes: more than one slice of NMS takes, and more than the device can list at once."""

import json
import math

import numpy as np
import pytest
from PIL import Image

from cldarknet import CldarknetError
from cldarknet.kernels.detect.boxes import CANDIDATE, BoxFinder
from cldarknet.kernels.detect.pictures import Settings
from cldarknet.media.images.reader import Picture
from cldarknet.network.executor import Options
from cldarknet.tasks.pipeline import BoxPipeline
from tests.reference import detection
from tests.support.builders import STRETCH, box_rows, random_pixels, write_square_finder
from tests.support.cards import device_with
from tests.support.commands import MODEL, run
from tests.support.heads import check_pipeline, head_graph
from tests.support.profiles import PROFILES


def check_crowd(tmp_path, device, profile, count, overlap, case="yolo"):
    """Sizes differ 100-fold, many scores tie, and some centres are outside the picture."""
    graph, generator = head_graph(tmp_path, case), np.random.default_rng(count)
    crowd = np.zeros(count, CANDIDATE)
    crowd["xywh"][:, :2] = generator.uniform(-0.1, 1.1, (count, 2))
    sizes = 0.005 * 100 ** generator.random((count, 1))
    crowd["xywh"][:, 2:] = sizes * generator.uniform(0.6, 1.4, (count, 2))
    crowd["score"], crowd["box"] = generator.integers(1, 50, count) / 50, np.arange(count)
    crowd["class_id"] = generator.choice(3, count, p=[0.02, 0.8, 0.18])
    pipeline = BoxPipeline(graph, device, Options(PROFILES[profile]))
    kept = pipeline.merge(generator.permutation(crowd), overlap)
    expected = detection.suppress(box_rows(crowd), overlap, graph.operations[-1].nms_beta)
    assert 0 < len(expected) < count
    np.testing.assert_array_equal(box_rows(kept), expected)


@pytest.mark.parametrize("profile", ["cpu16", "gpu"])
def test_nms_over_a_few_slices(tmp_path, device, profile):
    """The second slice takes the keepers past 256, so a grid that was in use is made anew."""
    check_crowd(tmp_path, device, profile, 1400, 0.003)


@pytest.mark.parametrize("profile", ["cpu16", "gpu"])
@pytest.mark.parametrize(
    ("count", "overlap", "case"),
    [(5000, 0.45, "yolo"), (3001, 0.8, "yolo"), (2700, 0, "yolo"), (4000, 0.2, "two heads")],
)
def test_nms_over_a_large_crowd(tmp_path, device, profile, count, overlap, case):
    check_crowd(tmp_path, device, profile, count, overlap, case)


@pytest.mark.parametrize("overlap", [0.1, math.inf])
def test_a_crowded_batch_is_done_in_parts(tmp_path, device, overlap):
    """Each picture has 924 candidates of 32 bytes, so the lists of two fit."""
    device = device_with(device, max_buffer=70_000)
    graph, pictures = (
        head_graph(tmp_path, "yolo", 28, 22),
        [random_pixels(9, 9, n) for n in range(5)],
    )
    counts = check_pipeline(
        BoxPipeline(graph, device), graph, pictures, Settings(STRETCH, 0, overlap)
    )
    assert (counts == [924] * 5) == (overlap == math.inf)


def test_a_picture_that_is_too_crowded_says_what_to_do(tmp_path, device):
    device = device_with(device, max_buffer=20_000)
    pipeline = BoxPipeline(head_graph(tmp_path, "yolo", 28, 22), device)
    pictures = [Picture(random_pixels(9, 9))]
    with pytest.raises(CldarknetError, match=r"924 boxes .* can list 624\. Raise the threshold"):
        pipeline.submit(pictures, Settings(STRETCH, 0, 0.45))()
    assert len(pipeline.submit(pictures, Settings(STRETCH, 0.3, 0.45))())


def test_a_crowded_picture_does_not_cost_its_batch_their_results(tmp_path, device, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("cldarknet.kernels.detect.boxes._SHARE_OF_MEMORY", device.memory // 64_000)
    write_square_finder()
    for name, side in (("a", 16), ("b", 256), ("c", 16)):
        pixels = np.zeros((128, 256), np.uint8)
        pixels[:side, :side] = 255
        Image.fromarray(pixels).save(f"{name}.png")
    pictures = "a.png", "b.png", "c.png"
    result = run("detect", *MODEL, *pictures, "--batch", "3", "--json", "-", status=1)
    lines = map(json.loads, result.stdout.splitlines())
    assert [(one["source"], len(one["detections"])) for one in lines] == [
        ("a.png", 1),
        ("c.png", 1),
    ]
    assert [name for name in pictures if f"{name}: " in result.stderr] == ["b.png"]


def test_an_interrupt_among_the_launches_waits_for_the_device(tmp_path, device, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    pipeline, waits = BoxPipeline(head_graph(tmp_path, "yolo"), device), []
    finish = pipeline.executor.queue.finish
    monkeypatch.setattr(BoxFinder, "start", interrupt)
    monkeypatch.setattr(pipeline.executor.queue, "finish", lambda: waits.append(finish()))
    with pytest.raises(KeyboardInterrupt):
        pipeline.submit([Picture(random_pixels(9, 9))], Settings(STRETCH, 0.3, 0.45))()
    assert len(waits) == 1
