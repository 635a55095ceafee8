"""Pictures as cameras and editors save them, and what is drawn on them."""

import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image, ImageOps

from cldarknet import CldarknetError, Detections
from cldarknet.media.drawing import class_colour
from cldarknet.media.images.reader import as_pixels
from tests.support.builders import random_pixels
from tests.support.isolated import printed_by

PIXELS = random_pixels(12, 8)
GREY = PIXELS[:, :, :1].repeat(3, axis=2)
WITHOUT_HEIC = """
import json, sys
sys.modules["pillow_heif"] = None
from cldarknet import CldarknetError
from cldarknet.media.images.reader import as_pixels
try:
    as_pixels("phone.heic")
except CldarknetError as error:
    print(json.dumps(str(error)))
"""
FEW_COLOURS = Image.fromarray(PIXELS).quantize(16)


@pytest.mark.parametrize(
    ("image", "options", "expected"),
    [
        (Image.fromarray(PIXELS), {"format": "png"}, PIXELS),
        (Image.fromarray(PIXELS), {"format": "webp", "lossless": True}, PIXELS),
        (Image.fromarray(PIXELS).convert("RGBA"), {"format": "png"}, PIXELS),
        (Image.fromarray(PIXELS).convert("CMYK"), {"format": "tiff"}, PIXELS),
        (Image.fromarray(GREY[:, :, 0]), {"format": "png"}, GREY),
        (Image.fromarray(GREY[:, :, 0] * np.uint16(257)), {"format": "png"}, GREY),
        (FEW_COLOURS, {"format": "png"}, FEW_COLOURS.convert("RGB")),
    ],
    ids=["png", "webp", "alpha", "cmyk", "grey", "16-bit", "palette"],
)
def test_decoded_by_content(tmp_path, image, options, expected):
    image.save(tmp_path / "photo.JPG", **options)
    assert np.array_equal(as_pixels(tmp_path / "photo.JPG"), expected)


def test_exif_orientation(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(PIXELS)).save(tmp_path / "phone.png", exif=exif)
    assert np.array_equal(as_pixels(tmp_path / "phone.png"), PIXELS)
    with Image.open(tmp_path / "phone.png") as image:
        assert np.array_equal(as_pixels(image), PIXELS)
        assert found().draw(image).size == (12, 8)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_despite_an_odd_tag(tmp_path, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation], exif[ExifTags.Base.Make] = orientation, "abc"
    Image.fromarray(PIXELS).save(tmp_path / "plain.png", exif=exif)
    text_as_resolution = exif.tobytes().replace(b"\x01\x0f\x00\x02", b"\x01\x1a\x00\x02")
    Image.fromarray(PIXELS).save(tmp_path / "odd.png", exif=text_as_resolution)
    with Image.open(tmp_path / "plain.png") as plain:
        assert np.array_equal(as_pixels(tmp_path / "odd.png"), ImageOps.exif_transpose(plain))


def test_heic(tmp_path):
    pillow_heif.from_pillow(Image.new("RGB", (64, 48), "red")).save(tmp_path / "phone.heic")
    assert np.abs(as_pixels(tmp_path / "phone.heic") - np.array([255, 0, 0])).max() < 8
    assert "pip install pillow-heif" in printed_by(WITHOUT_HEIC, tmp_path)


@pytest.mark.parametrize(
    ("keep", "message"), [(0, "is empty"), (2, "not a picture"), (900, "damaged")]
)
def test_cut_off_file(tmp_path, keep, message):
    path = tmp_path / "photo.jpg"
    Image.fromarray(random_pixels(64, 64)).save(path)
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(CldarknetError, match=f"photo.jpg .*{message}"):
        as_pixels(path)


@pytest.mark.parametrize("wrong", [None, PIXELS / 255, PIXELS.transpose(2, 0, 1), PIXELS[:0]])
def test_what_is_no_picture(wrong):
    with pytest.raises(CldarknetError, match="picture"):
        as_pixels(wrong)


def found(label="dog"):
    box = np.array([[40, 60, 160, 150]], np.float32)
    return Detections(box, np.array([0.9], np.float32), np.array([16], np.int32), [label])


@pytest.mark.parametrize("bgr", [False, True])
def test_drawing_returns_a_marked_copy(bgr):
    picture = np.zeros((200, 300, 3), np.uint8)
    drawn = found().draw(picture, bgr=bgr)
    assert not picture.any()
    assert tuple(drawn[100, 40, :: -1 if bgr else 1]) == class_colour(16)
    assert not drawn[100, 100].any()
    assert drawn[50:58, 42:70].any(axis=2).mean() > 0.5  # the label, above the box


@pytest.mark.parametrize("label", ["собака", "犬", "a\nb\x1b", "", "long " * 99])
def test_any_label_can_be_drawn(label):
    assert found(label).draw(np.zeros((200, 300, 3), np.uint8))[:60].any()


def test_colours_differ():
    assert len({class_colour(class_id) for class_id in range(80)}) == 80
