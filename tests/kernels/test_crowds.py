"""Very many boxes: more than one slice of NMS takes, and more than the device can list at once."""

import json
import math
from pathlib import Path

import numpy as np
import pyopencl as cl
import pytest
from PIL import Image

from cldarknet import CldarknetError
from cldarknet.formats.darknet.weights import Weights, write_weights
from cldarknet.kernels.detect.boxes import CANDIDATE
from cldarknet.kernels.detect.pictures import Settings
from cldarknet.media.images.reader import Picture
from cldarknet.models.darknet.architecture import Architecture
from cldarknet.network.executor import Options
from cldarknet.tasks.pipeline import BoxPipeline
from tests.reference import detection
from tests.support.builders import STRETCH, box_rows, cfg_text, random_pixels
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
    kept = pipeline.merge(generator.permutation(crowd), (1, 1), Settings(STRETCH, 0, overlap))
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
    with pytest.raises(CldarknetError, match=r"924 boxes .* can list 554\. Raise the threshold"):
        pipeline.submit(pictures, Settings(STRETCH, 0, 0.45))()
    assert len(pipeline.submit(pictures, Settings(STRETCH, 0.3, 0.45))())


def test_a_crowded_picture_does_not_cost_its_batch_their_results(workplace):
    """A red cell gives one box, and a white one 150. The profile has room for a million."""
    layers = "conv filters=155 size=1 activation=linear | yolo classes=150 anchors=24,24"
    Path("net.cfg").write_text(cfg_text(layers, 128, 64, 3))
    biases, weights = Architecture("net.cfg").specs
    arrays = {spec: np.zeros(spec.shape, np.float32) for spec in (biases, weights)}
    arrays[biases][4:], arrays[weights][4:6, 0], arrays[weights][6:, 1] = -9, 18, 18
    write_weights("net.weights", Weights(arrays))
    dot = Image.new("RGB", (128, 64))
    dot.putpixel((30, 30), (255, 0, 0))
    for name, picture in (("a", dot), ("b", Image.new("RGB", dot.size, "white")), ("c", dot)):
        picture.save(f"{name}.png")
    pictures = "a.png", "b.png", "c.png"
    options = "--profile", "embedded", "--batch", "3", "--json", "-"
    result = run("detect", *MODEL, *pictures, *options, status=1)
    lines = map(json.loads, result.stdout.splitlines())
    assert [(one["source"], len(one["detections"])) for one in lines] == [
        ("a.png", 1),
        ("c.png", 1),
    ]
    assert [name for name in pictures if f"{name}: " in result.stderr] == ["b.png"]


def test_an_interrupt_among_the_launches_waits_for_the_device(tmp_path, device, monkeypatch):
    class Interrupted(cl.CommandQueue):
        def flush(self):
            if interrupts:
                raise interrupts.pop()
            super().flush()

        def finish(self):
            waits.append(super().finish())

    interrupts, waits = [], []
    monkeypatch.setattr(cl, "CommandQueue", Interrupted)
    pipeline = BoxPipeline(head_graph(tmp_path, "yolo"), device)
    results = pipeline.submit([Picture(random_pixels(9, 9))], Settings(STRETCH, 0.3, 0.45))
    interrupts.append(KeyboardInterrupt)
    waits.clear()
    with pytest.raises(KeyboardInterrupt):
        results()
    assert len(waits) == 1
