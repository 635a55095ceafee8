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


def test_a_photo_is_shrunk_and_its_boxes_stay(device, monkeypatch):
    write_square_finder()
    pixels = np.zeros((1280, 2560, 3), np.uint8)
    pixels[400:560, 800:960] = 255
    Image.fromarray(pixels).save("a.bmp")
    (expected,) = records(*MODEL, "a.bmp", "--no-save")
    monkeypatch.setattr(device, "max_buffer", pixels.size // 3)
    for record in records(*MODEL, "a.bmp", "a.bmp", "--no-save"):
        (found,) = record["detections"]
        assert found["box"] == pytest.approx(expected["detections"][0]["box"], abs=0.1)


def test_faces_names_the_photo_and_goes_on(device, monkeypatch):
    write_cascade(Path("cascade.xml"))
    for name, side in (("a.bmp", 40), ("big.bmp", 1200), ("c.bmp", 40)):
        Image.fromarray(blotches(side, side)).save(name)
    monkeypatch.setattr(device, "max_buffer", 2_000_000)
    result = run("faces", "--cascade", "cascade.xml", "a.bmp", "big.bmp", "c.bmp", status=1)
    assert "big.bmp: this picture needs more than the 2.0 MB" in result.stderr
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
