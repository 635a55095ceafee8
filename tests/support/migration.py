"""Comparing what a script gets from us with what it got before."""

from pathlib import Path

import numpy as np
from PIL import Image

from tests.support.builders import assert_close


def assert_alike(ours, theirs, tolerance):
    """Types, shapes, order and whole numbers must be equal, and other numbers close."""
    assert type(ours) is type(theirs)
    if isinstance(theirs, tuple | list):
        assert len(ours) == len(theirs)
        for pair in zip(ours, theirs, strict=True):
            assert_alike(*pair, tolerance)
    elif isinstance(theirs, np.ndarray | np.generic | float):
        ours, theirs = np.asarray(ours), np.asarray(theirs)
        assert ours.dtype == theirs.dtype
        assert ours.flags.c_contiguous
        assert_close([ours], [theirs], tolerance if theirs.dtype.kind == "f" else 0)
    else:
        assert ours == theirs


def tutorial(name, module):
    """A script's `main`, with nothing changed but the module in its one `from cv2 import`."""
    path = Path(__file__).with_name("tutorials") / f"{name}.py"
    before, after = path.read_text().split("from cv2 import")
    scope = {}
    exec(compile(f"{before}from {module} import{after}", path, "exec"), scope)
    return scope["main"]


def run_both_ways(name, *arguments, tolerance):
    """Return our results, once they are seen to be OpenCV's."""
    ours, theirs = (list(tutorial(name, module)(*arguments)) for module in ("cldarknet", "cv2"))
    assert_alike(ours, theirs, tolerance)
    return ours


def with_a_blank(folder, *photos):
    """The last photo has nothing in it."""
    Image.new("RGB", (200, 120), "grey").save(folder / "blank.png")
    return [*map(str, photos), str(folder / "blank.png")]
