"""Pictures on their way to a browser."""

import io

from PIL import Image

from cldarknet.media.images.reader import Pixels

_SCREEN = 1920, 1920


def screen_jpeg(pixels: Pixels) -> bytes:
    image = Image.fromarray(pixels)
    image.thumbnail(_SCREEN, Image.Resampling.BILINEAR)
    image.save(file := io.BytesIO(), "JPEG", quality=85)
    return file.getvalue()
