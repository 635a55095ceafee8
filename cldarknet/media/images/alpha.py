"""Transparent pictures as a viewer shows them: on white, so that what was erased stays erased."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cldarknet.media.images.depth import Samples, bits_for, to_eight_bits
from cldarknet.media.images.samples import raw_mode

# Programs often fill the fourth byte of these with zeros, and mean nothing by it.
_PADDED_FORMATS = "BMP", "DIB", "TGA"
_GREY_STEPS = {"L;2": 85, "L;4": 17}


def flattened(image: Image.Image) -> NDArray[np.uint8]:
    """RGB, from any of Pillow's 8-bit modes."""
    step = _GREY_STEPS.get(raw_mode(image), 1)
    image.load()
    if step > 1 and image.info.get("transparency", 255) * step <= 255:
        image.info["transparency"] *= step  # Pillow scales the pixels, but not their key
    if not image.has_transparency_data:
        return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
    rgba = np.asarray((image.convert("LA") if image.mode == "La" else image).convert("RGBA"))
    return on_white_unless_padded(rgba) if image.format in _PADDED_FORMATS else _on_white(rgba)


def flattened_samples(samples: Samples, key: object, is_premultiplied: bool) -> NDArray[np.uint8]:
    """RGB, from deep grey, RGB or RGBA. `key` is the one colour that is transparent, if any."""
    colours, alpha = samples[:, :, :3], None
    if samples.shape[2] == 4:  # alpha may have as few bits as the colours
        alpha = (samples[:, :, 3] >> bits_for(samples.max()) - 8).astype(np.uint8)
        if is_premultiplied:
            colours = (colours * (255 / np.maximum(alpha, 1))[:, :, None]).clip(0, 2**16 - 1)
    elif key is not None:
        alpha = np.where((colours == key).all(axis=2), np.uint8(0), np.uint8(255))
    narrowed = to_eight_bits(colours, None if alpha is None else alpha > 0)
    rgb = np.broadcast_to(narrowed, (*samples.shape[:2], 3))
    return rgb if alpha is None else _on_white(np.dstack([rgb, alpha]))


def on_white_unless_padded(pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """A fourth channel of nothing but zeros, as screen grabbers give, is no alpha."""
    return _on_white(pixels) if pixels[:, :, 3].any() else pixels[:, :, :3]


def _on_white(rgba: NDArray[np.uint8]) -> NDArray[np.uint8]:
    if rgba[:, :, 3].min(initial=255) == 255:
        return rgba[:, :, :3]
    picture = Image.fromarray(rgba)
    page = Image.new("RGB", picture.size, "white")
    page.paste(picture, mask=picture)
    return np.asarray(page)
