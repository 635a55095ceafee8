"""Pictures that are transparent, or have more than 8 bits."""

import struct
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image, TiffImagePlugin

from cldarknet import darknet
from cldarknet.base.resources import SAMPLE_PHOTO
from cldarknet.media.images.reader import as_pixels, read_image
from tests.support.builders import random_pixels
from tests.support.commands import records

pytestmark = pytest.mark.usefixtures("workplace")

PHOTO = np.array(Image.open(SAMPLE_PHOTO).resize((160, 120)))
PHOTO[50:54, :4], PHOTO[60:64, :4] = 0, 255
GREY = np.asarray(Image.fromarray(PHOTO).convert("L"))
WIDE_PHOTO, WIDE_GREY = PHOTO.astype(np.uint16), GREY.astype(np.uint16)
ALPHA = np.full(GREY.shape, 255, np.uint8)
ALPHA[:32] = 0
CUT = Image.fromarray(np.dstack([PHOTO, ALPHA]))


def difference(picture, expected):
    return np.abs(as_pixels(picture).astype(int) - np.atleast_3d(expected))


def erased(pixels):
    return np.where(ALPHA[:, :, None], np.atleast_3d(pixels), 255)


def write_deep(name, samples):
    order = [2, 1, 0, 3][: samples.shape[2]] if samples.ndim == 3 else slice(None)
    assert cv2.imwrite(name, samples[..., order])
    return name


def write_png(rows, width, bits, kind, key=b""):
    """Layouts that no library here writes."""
    chunks = {
        b"IHDR": struct.pack(">2I5B", width, len(rows), bits, kind, 0, 0, 0),
        **({b"tRNS": key} if key else {}),
        b"IDAT": zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows)),
        b"IEND": b"",
    }
    parts = (
        struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))
        for name, data in chunks.items()
    )
    Path("a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(parts))
    return "a.png"


@pytest.mark.parametrize("suffix", ["png", "webp", "tif", "avif", "gif", "tga", "jp2", "qoi"])
def test_what_alpha_erased_is_white(suffix):
    CUT.save(name := f"a.{suffix}", exact=True, lossless=True, quality=100)
    assert (as_pixels(name)[:32] == 255).all()
    assert difference(name, erased(PHOTO)).mean() < (5 if suffix in ("avif", "gif") else 1e-9)


@pytest.mark.parametrize("mode", ["RGBA", "RGBa", "LA", "La", "PA"])
def test_alpha_in_pil_images(mode):
    base = CUT.convert("RGB").convert({"R": "RGB", "L": "L", "P": "P"}[mode[0]])
    cut = base.convert(mode.upper())
    cut.putalpha(Image.fromarray(ALPHA))
    assert not difference(cut.convert(mode), erased(base.convert("RGB"))).any()


@pytest.mark.parametrize("mode", ["RGB", "L", "P", "I;16"])
def test_a_transparent_colour(mode):
    base = Image.fromarray(WIDE_GREY * 257 if mode == "I;16" else PHOTO).convert(mode)
    key, plain = base.getpixel((9, 9)), as_pixels(base)
    base.save("a.png", transparency=key)
    is_key = (np.atleast_3d(base) == key).all(axis=2, keepdims=True)
    assert not difference("a.png", np.where(is_key, 255, plain)).any()


def test_a_transparent_grey_of_two_bits():
    name = write_png(np.array([[0b00011011]], np.uint8), 4, 2, 0, key=b"\0\1")
    assert as_pixels(name)[0, :, 0].tolist() == [0, 255, 170, 255]


def test_partial_alpha_fades():
    faded = np.dstack([PHOTO, GREY])
    share = GREY[:, :, None] / 255
    assert difference(faded, PHOTO * share + 255 * (1 - share)).max() <= 0.5


def test_a_fourth_channel_of_zeros_is_alpha_only_where_the_format_says_so():
    grabbed = np.dstack([PHOTO, np.zeros_like(GREY)])
    for name in "a.png", "a.tga":
        Image.fromarray(grabbed).save(name)
    assert not difference(grabbed, PHOTO).any()
    assert not difference("a.tga", PHOTO).any()
    assert (as_pixels("a.png") == 255).all()


@pytest.mark.parametrize(("factor", "opaque"), [(257, 257), (16, 257), (16, 16)])
@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_alpha_in_sixteen_bits(name, factor, opaque):
    alpha = ALPHA.astype(np.uint16) * opaque
    write_deep(name, np.dstack([WIDE_PHOTO * factor, alpha]))
    assert not difference(name, erased(PHOTO)).any()
    grey = write_png(np.dstack([WIDE_GREY * factor, alpha]).astype(">u2"), 160, 16, 4)
    assert not difference(grey, erased(GREY)).any()


def test_the_drop_in_does_not_bring_back_what_was_erased():
    CUT.save("a.png")
    image = darknet.load_image(b"a.png", 0, 0)
    assert set(image.data[: 32 * 160]) == {1.0}


@pytest.mark.parametrize("suffix", ["png", "tif", "pnm"])
@pytest.mark.parametrize("factor", [1, 4, 16, 64, 256, 257])
def test_fewer_bits_in_sixteen(suffix, factor):
    for wide in WIDE_GREY, WIDE_PHOTO:
        name = write_deep(f"a.{suffix}", wide * factor)
        assert not difference(name, wide).any()
        with Image.open(name) as image:
            assert not difference(image, wide).any()
            assert not difference(image, wide).any()  # as when it is searched, then drawn on


def test_twelve_bit_colour_in_jpeg_2000():
    assert difference(write_deep("a.jp2", WIDE_PHOTO * 16), PHOTO).mean() < 4  # it is lossy


def test_a_tiff_that_stores_its_channels_apart_and_turned():
    tags, names = TiffImagePlugin.ImageFileDirectory_v2(), ExifTags.Base
    size = GREY.size * 2
    tags.update({names.ImageWidth: 120, names.ImageLength: 160, names.Orientation: 6})
    tags.update({names.BitsPerSample: (16,) * 3, names.SamplesPerPixel: 3})
    tags.update({names.PhotometricInterpretation: 2, names.PlanarConfiguration: 2})
    tags.update({names.StripOffsets: (0, size, 2 * size), names.StripByteCounts: (size,) * 3})
    with Path("a.tif").open("wb") as file:
        tags.save(file)
        file.write(np.rot90(WIDE_PHOTO * 16).transpose(2, 0, 1).tobytes())
    assert not difference("a.tif", PHOTO).any()


def test_a_picture_that_uses_sixteen_bits_keeps_its_high_bytes():
    noise = random_pixels(160, 120)
    small_object = 9000 + noise.astype(np.uint16)
    small_object[50:56, 50:56] = 60000
    dim, dark, flat = (
        WIDE_PHOTO * 100 + 9000,
        WIDE_PHOTO // 9 * 257,
        np.full_like(WIDE_PHOTO, 25000),
    )
    for samples in WIDE_PHOTO * 256 + noise, dim, dark, flat, small_object:
        for channels in samples, samples[:, :, 0]:
            assert not difference(write_deep("a.png", channels), channels >> 8).any()


@pytest.mark.parametrize("flaw", ["none", "dead and hot pixels", "dead column", "flame", "border"])
@pytest.mark.parametrize("coldest", [7000, 29000, 60000])
def test_a_thermal_picture_is_stretched(coldest, flaw):
    samples = WIDE_GREY * 4 + coldest
    if flaw == "dead and hot pixels":
        samples[::17, ::13], samples[5::19, 5::11] = 0, 65535
    elif flaw == "dead column":
        samples[:, 80] = 0
    elif flaw == "flame":
        samples[8:16, 8:16] = 64000 + random_pixels(8, 8)[:, :, 0].astype(np.uint16)
    elif flaw == "border":
        samples[-30:] = 0
    is_sound = samples == WIDE_GREY * 4 + coldest
    assert difference(write_deep("a.png", samples), GREY)[is_sound].max() <= 1


@pytest.mark.parametrize(("far", "spread"), [(26000, 200), (40000, 2000)], ids=["sky", "stove"])
def test_a_large_cold_or_hot_part_leaves_a_thermal_scene_its_detail(far, spread):
    samples = WIDE_GREY * 4 + 29000
    samples[:16] = far + np.linspace(0, spread, samples.shape[1]).astype(np.uint16)
    pixels = read_image(write_deep("a.png", samples))[:, :, 0]
    assert np.ptp(pixels[16:]) > 0.7 * np.ptp(GREY[16:])
    assert np.corrcoef(pixels[16:].ravel(), GREY[16:].ravel())[0, 1] > 0.99
    assert np.ptp(pixels[:16]) > 20


@pytest.mark.parametrize(
    ("kind", "step", "lowest"),
    [("i2", 4, -500), ("i4", 70000, -9), ("f4", 1 / 255, 0), ("f4", 1, 0), ("f4", 0.1, -5)],
)
def test_signed_and_float_tiffs(kind, step, lowest):
    samples = (GREY * float(step) + lowest).astype(kind)
    if kind == "f4":
        samples[50:54, :2] = np.nan
    assert difference(write_deep("a.tif", samples), GREY).max() <= 1


def test_the_small_model_sees_what_a_person_would(shared):
    model = [str(shared(f"models/yolo-fastest-1.1.{end}")) for end in ("cfg", "weights")]
    photo = read_image(shared("images/dog.jpg"))
    grey = np.asarray(Image.fromarray(photo).convert("L"), np.uint16)
    deep = [grey * 4, grey * 16, grey * 64, photo.astype(np.uint16) * 16, grey * 4 + 29000]
    names = [write_deep(f"{number}.png", samples) for number, samples in enumerate(deep)]
    cut = np.dstack([photo, np.full(grey.shape, 255, np.uint8)])
    cut[200:560, 100:340, 3] = 0
    Image.fromarray(cut).save("cut.png")
    results = records(*model, str(shared("models/coco.names")), *names, "cut.png")
    *whole, without_dog = ({one["label"] for one in result["detections"]} for result in results)
    assert [labels >= {"dog", "car"} for labels in whole] == [True] * 5
    assert without_dog & {"dog", "car"} == {"car"}
    assert np.median(read_image("predictions/cut.png")[200:560, 100:340]) == 255
