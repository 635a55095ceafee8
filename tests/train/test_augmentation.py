"""Blur, noise and the mixing of a classifier's photos, against NumPy."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from cldarknet import CldarknetError
from cldarknet.data.dataset import Example
from cldarknet.models.darknet.architecture import Architecture
from cldarknet.train.augment.augmentation import Augmentation
from cldarknet.train.augment.preview import augmented
from tests.support.builders import random_pixels, write_model
from tests.support.commands import run
from tests.support.learning import Lesson
from tests.support.shapes import BODY, write_cfg, write_set

pytestmark = pytest.mark.usefixtures("workplace")

CLASSIFIER = f"{BODY} | avgpool | connected output=3 activation=linear | softmax"
AS_IT_IS = "flip=0 min_crop=64 max_crop=64"
STILL = "conv filters=6 | yolo classes=1 anchors=9,9 jitter=0"
COUNT = 240


def example(pixels, *boxes, name="photo.png"):
    Image.fromarray(pixels).save(name)
    rows = np.array(boxes, np.float32).reshape(-1, 5)
    return Example(Path(name), rows, rows[:0], pixels.shape[1::-1])


def drawn(device, net, layers, *examples):
    write_cfg(f"{AS_IT_IS} {net}", layers=layers)
    return augmented(Architecture("shapes.cfg"), examples, device, COUNT)


def blurred(x, size):
    """With the deviation and the border of OpenCV's GaussianBlur."""
    radius = size // 2
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / (0.3 * (radius - 1) + 0.8)) ** 2)
    padded = np.pad(x, ((0, 0), (radius, radius), (radius, radius)), "reflect")
    windows = np.lib.stride_tricks.sliding_window_view(padded, (size, size), (1, 2))
    return np.einsum("chwij,i,j->chw", windows, taps, taps) / taps.sum() ** 2


def shares(inputs, *candidates):
    """How many of the inputs are each candidate. Every input must be one."""
    is_same = np.array([np.abs(inputs - x).max(axis=(1, 2, 3)) < 1e-4 for x in candidates])
    assert is_same.any(axis=0).all()
    return is_same.mean(axis=1)


@pytest.mark.parametrize(
    ("blur", "side", "size", "expected"),
    [
        (5, 48, 5, [1 / 3, 1 / 3, 1 / 3]),
        (4, 48, 5, [1 / 3, 1 / 3, 1 / 3]),
        (99, 24, 3, [1 / 3, 1 / 3, 1 / 3]),  # a small box limits it
        (5, 6, 5, [2 / 3, 1 / 3, 0]),
        (1, 48, 3, [1 / 3, 2 / 3, 0]),
    ],
)
def test_a_detectors_blur(device, blur, side, size, expected):
    pixels = random_pixels(64, 64)
    box = 0, (4 + side / 2) / 64, (10 + side / 2) / 64, side / 64, side / 64
    inputs, _ = drawn(device, f"blur={blur}", STILL, example(pixels, box))
    sharp = pixels.transpose(2, 0, 1) / 255
    background, inside = blurred(sharp, 17), np.s_[:, 10 : 10 + side, 4 : 4 + side]
    background[inside] = sharp[inside]
    found = shares(inputs, sharp, background, blurred(sharp, size))
    assert found == pytest.approx(expected, abs=0.09)


@pytest.mark.parametrize(("blur", "size"), [(1, 15), (7, 7)])
def test_a_classifiers_blur(device, blur, size):
    pixels = random_pixels(64, 64)
    inputs, _ = drawn(device, f"blur={blur}", CLASSIFIER, example(pixels, [0] * 5))
    sharp = pixels.transpose(2, 0, 1) / 255
    assert shares(inputs, sharp, blurred(sharp, size)) == pytest.approx([0.75, 0.25], abs=0.09)


def test_noise_is_normal_and_independent(device):
    inputs, _ = drawn(device, "gaussian_noise=20", STILL, example(np.full((64, 64, 3), 128, "u1")))
    noise = (255 * inputs.astype(float) - 128) / 20
    noise = noise[np.abs(noise).max(axis=(1, 2, 3)) > 1e-4]
    assert len(noise) / COUNT == pytest.approx(0.5, abs=0.09)
    moments = [np.mean(noise**power) for power in (1, 2, 3, 4)]
    assert moments == pytest.approx([0, 1, 0, 3], abs=0.03)
    for axis in range(4):
        assert abs(np.mean(noise * np.roll(noise, 1, axis))) < 0.005
    inputs, _ = drawn(device, "gaussian_noise=900", STILL, example(random_pixels(64, 64)))
    assert (inputs.min(), inputs.max()) == (0, 1)


def primaries():
    """Class k is a photo of channel k alone."""
    return [
        example(np.full((64, 64, 3), colour, "u1"), [k, 0, 0, 0, 0], name=f"{k}.png")
        for k, colour in enumerate(255 * np.eye(3))
    ]


@pytest.mark.parametrize(
    ("net", "expected"),
    [
        ("mixup=1", [0.5, 0.5, 0]),
        ("cutmix=1", [0.5, 0.5, 0]),
        ("mixup=2", [0.5, 0.5, 0]),
        ("mosaic=1 mixup=1", [0.5, 0, 0.5]),
        ("mosaic=1 cutmix=1", [0.5, 0.25, 0.25]),
    ],
)
def test_a_mixed_pictures_classes_have_their_photos_shares(device, net, expected):
    inputs, truths = drawn(device, net, CLASSIFIER, *primaries())
    counts = np.array([len(own) for own in truths])
    assert [np.mean(counts == n) for n in (1, 2, 4)] == pytest.approx(expected, abs=0.09)
    for x, own in zip(inputs, truths, strict=True):
        areas = own["xywh"][1:, 2:].prod(axis=1)
        wanted = np.bincount(own["class_id"], [1 - areas.sum(), *areas], 3)
        assert x.mean(axis=(1, 2)) == pytest.approx(wanted, abs=1e-5)
        if len(set(own["class_id"])) == len(own) == 2:
            second = x[own["class_id"][1]]
            if net == "mixup=1":
                assert second == pytest.approx(np.full((64, 64), 0.5), abs=1e-5)
            else:
                sides = np.ptp(np.nonzero(second > 0.5), axis=1) + 1
                assert sides.prod() == pytest.approx(second.sum())
                assert 19 <= sides.min() <= sides.max() <= 51


def test_the_loss_wants_each_class_by_its_share(device):
    write_cfg("batch=2 label_smooth_eps=.1", layers="avgpool | conv filters=3 | softmax")
    files = write_model(Path(), Path("shapes.cfg").read_text())
    mixed = [[0, 0, 0, 0, 2], [0, 0, 0.5, 0.5, 0], [0, 0, 0.5, 0.2, 2], [0, 0, 1, 0.125, 1]]
    truths = [mixed, [[0, 0, 0, 0, 1]]]
    lesson = Lesson(device, *files, np.ones((2, 3, 64, 64)), truths, reuse=False)
    lesson.step(1)
    first, second = lesson.deltas().reshape(2, 3)  # both pictures give the same output
    assert first - second == pytest.approx(0.85 * np.array([0.25, 0.125 - 1, 0.625]), abs=1e-6)


def test_cutmix_is_not_for_detectors(caplog):
    write_cfg("cutmix=1")
    with pytest.raises(CldarknetError, match="cutmix is only for classifiers"):
        Augmentation(Architecture("shapes.cfg"))
    write_cfg("cutmix=1 mosaic=1")  # as the first yolov4.cfg had it
    _, is_used = Augmentation(Architecture("shapes.cfg")).choose(np.random.default_rng(0), 50, 9)
    assert set(is_used.sum(axis=1)) == {1, 4}
    assert "a detector gets mosaic" in caplog.text


def test_ratios_give_the_crops(device):
    photo = example(random_pixels(90, 70), [0] * 5)
    by_ratio, _ = drawn(device, "min_ratio=1.5 max_ratio=3", CLASSIFIER, photo)
    by_crop, _ = drawn(device, "min_crop=96 max_crop=192", CLASSIFIER, photo)
    assert np.array_equal(by_ratio, by_crop)


def test_each_key_changes_the_weights_in_the_same_way_each_time():
    def trained(net):
        write_cfg(net)
        run("train", "set/shapes.data", "shapes.cfg", "--steps", "2", "--no-map", "--force")
        return Path("backup/shapes_final.weights").read_bytes()

    write_set()
    plain, blur, noise, again = map(trained, ("", "blur=5", *["gaussian_noise=30"] * 2))
    assert len({plain, blur, noise}) == 3
    assert again == noise
