"""An encoded picture that is in memory, or in a file that is already open."""

import io
import os
import struct
import subprocess
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageFile

from cldarknet import CldarknetError
from cldarknet.media.images.reader import as_pixels, read_image
from tests.support.builders import assert_same_detections, random_pixels

PIXELS = random_pixels(64, 48)


def encoded(kind, pixels=PIXELS, **options):
    Image.fromarray(pixels).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def turned():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return encoded("jpeg", exif=exif)


def outcome(image, name):
    try:
        return as_pixels(image).tolist()
    except CldarknetError as error:
        return str(error).replace(name, "it")


@pytest.mark.parametrize(
    "content",
    [
        *(encoded(kind) for kind in ("png", "gif", "ico", "tga", "webp")),
        turned(),
        encoded("jpeg")[:-2],
        encoded("jpeg")[:900] + bytes(2000),
        encoded("tiff", save_all=True, append_images=[Image.new("RGB", (4, 4))]),
        b"",
        b"<html>",
    ],
    ids="png gif ico tga webp turned unended padded pages empty page".split(),
)
def test_bytes_are_read_as_their_file_is(tmp_path, content):
    (path := tmp_path / "photo").write_bytes(content)
    expected = outcome(path, str(path))
    for kind in bytes, bytearray, memoryview, io.BytesIO:
        assert outcome(kind(content), "the data") == expected
    with path.open("rb") as file:
        assert outcome(file, str(path)) == outcome(file, str(path)) == expected


def test_a_pipe_and_files_that_cannot_give_bytes(tmp_path):
    reading, writing = os.pipe()
    os.write(writing, encoded("png", PIXELS[:8, :8]))
    os.close(writing)
    with os.fdopen(reading, "rb") as pipe:
        assert np.array_equal(as_pixels(pipe), PIXELS[:8, :8])
    with (tmp_path / "a").open("wb") as written, (tmp_path / "a").open() as text:
        for file in pipe, written, text:
            with pytest.raises(CldarknetError, match="read"):
                as_pixels(file)


def test_a_detector_takes_bytes(detector):
    content = encoded("png")
    assert_same_detections(detector(content), detector(PIXELS))
    assert_same_detections(detector.batch([content], bgr=True)[0], detector(PIXELS))
    assert detector(content).draw(content).size == (64, 48)
    for one in content, io.BytesIO(content):
        with pytest.raises(CldarknetError, match="takes several pictures"):
            detector.batch(one)


def png_with_a_second_header():
    header = b"IHDR" + struct.pack(">IIBBBBB", 64, 48, 8, 2, 0, 0, 0)
    chunk = struct.pack(">I", 13) + header + struct.pack(">I", zlib.crc32(header))
    small = encoded("png", PIXELS[:4, :4], save_all=True, append_images=[Image.new("RGB", (4, 4))])
    return small[:33] + chunk + small[33:]


def gif_larger_than_its_screen():
    content = encoded("gif", disposal=2, comment="a, b")
    return content[:6] + struct.pack("<HH", 4, 4) + content[10:]


def tiff_smaller_than_its_tiles():
    content = encoded("tiff", PIXELS[:4, :4], tiffinfo={0xEEEE: 64, 0xEEEF: 48})
    return content.replace(b"\xee\xee", b"\x42\x01").replace(b"\xef\xee", b"\x43\x01")


def icon_larger_than_it_says():
    content = encoded("png")
    return struct.pack("<3H4B2H2I", 0, 1, 1, 4, 4, 0, 0, 1, 32, len(content), 22) + content


@pytest.mark.parametrize(
    "content",
    [
        *(encoded(kind) for kind in ("jpeg", "png", "webp", "tiff", "bmp", "avif", "jpeg2000")),
        tiff_smaller_than_its_tiles(),
        png_with_a_second_header(),
        gif_larger_than_its_screen(),
        icon_larger_than_it_says(),
    ],
    ids="jpeg png webp tiff bmp avif jpeg2000 tiles apng gif icon".split(),
)
def test_a_callers_limit_comes_before_any_pixel(content, monkeypatch):
    monkeypatch.setattr(ImageFile.ImageFile, "load_prepare", lambda _: pytest.fail("decoded"))
    monkeypatch.setattr(Image.core, "fill", lambda *_: pytest.fail("painted"))
    with pytest.raises(CldarknetError, match=r"the upload is too large: the limit is 0\.003 mega"):
        read_image(content, 3000, "the upload")


def test_a_picture_at_the_limit_is_read():
    assert np.array_equal(read_image(encoded("png"), 64 * 48), PIXELS)


def test_postscript_starts_no_program(monkeypatch):
    monkeypatch.setattr(subprocess, "Popen", lambda *_, **__: pytest.fail("a program was run"))
    with pytest.raises(CldarknetError, match="in EPS format"):
        read_image(encoded("eps"))
