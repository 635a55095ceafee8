"""Photos that exceed a small device's largest buffer."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from cldarknet import Trainer
from tests.support.builders import write_square_finder
from tests.support.cards import device_with
from tests.support.cascades import blotches, write_cascade
from tests.support.commands import MODEL, records, run
from tests.support.shapes import write_cfg, write_set

pytestmark = pytest.mark.usefixtures("workplace")

SMALL = "--profile", "embedded"  # buffers of 32 MiB


def test_a_photo_is_shrunk_and_its_boxes_stay():
    write_square_finder()
    pixels = np.zeros((2560, 5120, 3), np.uint8)
    pixels[800:1120, 1600:1920] = 255
    Image.fromarray(pixels).save("a.bmp")
    (expected,) = records(*MODEL, "a.bmp", "--no-save")
    for record in records(*MODEL, "a.bmp", "a.bmp", "--no-save", *SMALL):
        (found,) = record["detections"]
        assert found["box"] == pytest.approx(expected["detections"][0]["box"], abs=0.1)


def test_faces_names_the_photo_and_goes_on():
    write_cascade(Path("cascade.xml"))
    for name in ("a.bmp", "c.bmp"):
        Image.fromarray(blotches(40, 40)).save(name)
    Image.new("1", (3400, 3400)).save("big.bmp")
    result = run("faces", "--cascade", "cascade.xml", "a.bmp", "big.bmp", "c.bmp", *SMALL, status=1)
    assert "big.bmp: this picture needs more than the 33.6 MB" in result.stderr
    assert "c.bmp" in result.stdout


def test_a_mini_batchs_photos_are_shrunk(device):
    write_set(3, 1)
    write_cfg("batch=8 mosaic=1 max_batches=1")
    for path in Path("set/images").iterdir():  # just too small to be shrunk anyway
        with Image.open(path) as photo:
            wide = photo.reduce(8).resize((2000, 250))  # smooth, so that shrinking loses little
        wide.save(path, "BMP")
    losses = []
    for most in (device.max_buffer, 4_000_000):
        small = device_with(device, max_buffer=most)
        trainer = Trainer("set/shapes.data", "shapes.cfg", device=small, evaluate=False, force=True)
        trainer.run(lambda progress: losses.append(progress.loss))
    assert losses[1] != losses[0]
    assert losses[1] == pytest.approx(losses[0], rel=0.005)
