"""A video's planes must give the network the input that their RGB gives."""

import numpy as np
import pytest

from cldarknet.graph.model import Preprocess
from cldarknet.kernels.detect.pictures import Settings
from cldarknet.media.images.reader import Picture
from cldarknet.media.planes import PlanarPicture, Planes
from cldarknet.network.executor import Options
from cldarknet.tasks.pipeline import BoxPipeline
from tests.reference.detection import rgb_of_planes
from tests.support.builders import LETTERBOX, STRETCH, device_input, random_pixels
from tests.support.heads import head_graph
from tests.support.profiles import PROFILES

FITS = {
    "stretch": STRETCH,
    "letterbox": LETTERBOX,
    "opencv": Preprocess("letterbox", "yolox", "opencv", fill=114, scale=1, is_bgr=True),
    "pillow": Preprocess("crop", "ultralytics", "pillow"),
}


def planar_and_rgb(width, height, is_bt709=True, is_full_range=False, gap=5):
    """The same picture twice. The first cannot be converted on the host."""
    random = np.random.default_rng(width)
    y, u, v = (
        random.integers(0, 256, (height // step, width // step + gap), np.uint8)[:, gap:]
        for step in (1, 2, 2)
    )
    planes = Planes(y, u, v, is_bt709, is_full_range)
    return PlanarPicture(planes, pytest.fail), Picture(rgb_of_planes(*planes))


@pytest.mark.parametrize("is_full_range", [False, True])
@pytest.mark.parametrize("is_bt709", [False, True])
def test_each_matrix(device, is_bt709, is_full_range):
    planar, rgb = planar_and_rgb(46, 30, is_bt709, is_full_range, gap=0)
    x = device_input(device, planar, (3, 30, 46), FITS["opencv"])
    assert np.array_equal(x[::-1].transpose(1, 2, 0), rgb.pixels)


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize("size", [(2, 2), (6, 34), (102, 30), (298, 2)], ids=str)
def test_each_way_to_resize(device, size, fit):
    for channels in (3, 1):
        ours, expected = (
            device_input(device, picture, (channels, 14, 22), FITS[fit])
            for picture in planar_and_rgb(*size)
        )
        assert np.array_equal(ours, expected)


@pytest.mark.parametrize("profile", ["cpu16", "gpu"])
def test_a_batch_may_mix_planes_and_triples(tmp_path, device, profile):
    pipeline = BoxPipeline(head_graph(tmp_path, "yolo"), device, Options(PROFILES[profile]))
    still = Picture(random_pixels(9, 7))  # what follows it starts at an odd address
    pairs = planar_and_rgb(30, 18), (still, still), planar_and_rgb(10, 22, False, True)
    ours, expected = (
        pipeline.submit(pictures, Settings(STRETCH, 0.1, 0.3))()
        for pictures in zip(*pairs, strict=True)
    )
    assert set(ours["picture"]) == {0, 1, 2}
    assert ours.tobytes() == expected.tobytes()
