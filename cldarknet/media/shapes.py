"""Masks, skeletons and smooth lines. The work grows with a shape, not with the picture.

NumPy draws them, since OpenCV does not load on every server and Pillow's lines are jagged.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cldarknet.media.canvas import Canvas, Colour

Points = NDArray[np.floating[Any]]  # the last axis begins with x and y, in pixels
Area = tuple[int, int, NDArray[np.bool_]]  # left, top, and which pixels from there belong to it

_MASK_COVER = 100  # of 255
_FAINTEST = 0.25  # the lowest score of a keypoint that is drawn
_COCO_POINTS = 17  # the nose, then the left and right eye, ear, shoulder, elbow and so on
_LIMBS: dict[Colour, list[tuple[int, int]]] = {
    (255, 214, 51): [(0, 1), (0, 2), (1, 2), (1, 3), (2, 4), (3, 5), (4, 6), (5, 6), (11, 12)],
    (46, 230, 140): [(5, 7), (7, 9), (5, 11), (11, 13), (13, 15)],  # the person's left
    (255, 92, 138): [(6, 8), (8, 10), (6, 12), (12, 14), (14, 16)],
}
_WHITE = 255, 255, 255
_PIXELS_AT_ONCE = 2**13  # of lines; more would leave the cache, and a huge picture's the memory


def draw_mask(canvas: Canvas, area: Area, colour: Colour, thickness: int) -> None:
    """A tint, with a solid outline that lies inside the mask."""
    left, top, pixels = area
    inner = np.pad(pixels, thickness)
    for _ in range(thickness):
        inner = inner[:-2] & inner[1:-1] & inner[2:]
        inner = inner[:, :-2] & inner[:, 1:-1] & inner[:, 2:]
    canvas.tint(left, top, pixels * np.uint8(255) - inner * np.uint8(255 - _MASK_COVER), colour)


def draw_keypoints(canvas: Canvas, keypoints: Points, colour: Colour, thickness: float) -> None:
    """`keypoints` is [object][point][x, y, score]. Only COCO's are known to have limbs."""
    points, is_seen = keypoints[:, :, :2], keypoints[:, :, 2] >= _FAINTEST
    if points.shape[1] == _COCO_POINTS:
        for side, limbs in _LIMBS.items():
            draw_lines(canvas, points[:, limbs][is_seen[:, limbs].all(axis=2)], side, thickness)
    dots = np.stack((points[is_seen],) * 2, axis=1)
    draw_lines(canvas, dots, _WHITE, 2.4 * thickness)
    draw_lines(canvas, dots, colour, 1.5 * thickness)


def draw_polygons(canvas: Canvas, corners: Points, colour: Colour, thickness: float) -> None:
    """`corners` is [object][corner][x, y]."""
    sides = np.stack((corners, np.roll(corners, 1, axis=1)), axis=2)
    draw_lines(canvas, sides.reshape(-1, 2, 2), colour, thickness)


def draw_lines(canvas: Canvas, lines: Points, colour: Colour, width: float) -> None:
    """[line][end][x, y], anywhere. The ends are round, so a line without length is a dot."""
    lines = lines[np.isfinite(lines).all(axis=(1, 2))].astype(np.float64) - 0.5  # from the centres
    across, down = np.abs(lines[:, 1] - lines[:, 0]).T
    is_steep, side = down > across, max(canvas.width, canvas.height)
    lines[is_steep] = lines[is_steep, :, ::-1]
    shares = ((np.maximum(across, down).clip(0, side) + width) * width).cumsum() // _PIXELS_AT_ONCE
    for share in np.unique(shares):
        line, x, y, cover = _covered(lines[shares == share], width / 2 + 0.5, side)
        is_turned = is_steep[shares == share][line]
        canvas.spray(np.where(is_turned, x, y), np.where(is_turned, y, x), cover, colour)


def _covered(lines: Points, reach: float, side: int) -> tuple[NDArray[Any], ...]:
    """The line, x, y and cover of each pixel within `reach` of one. None is steeper than 45°."""
    first = np.ceil(lines[:, :, 0].min(axis=1) - reach).clip(0, side).astype(int)
    counts = np.ceil(lines[:, :, 0].max(axis=1) + reach).clip(0, side).astype(int) - first
    line = np.repeat(np.arange(len(lines)), counts)
    x = np.arange(len(line)) + (first + counts - counts.cumsum())[line]
    start_x, start_y = lines[line, 0].T
    run, rise = (lines[:, 1] - lines[:, 0])[line].T
    middle = start_y + rise * ((x - start_x) / np.where(run, run, 1)).clip(0, 1)
    spread = math.ceil(reach * math.sqrt(2))
    y = (
        middle.clip(-spread - 1, side + spread).astype(int)
        + np.arange(-spread, spread + 1)[:, None]
    )
    right, below = x - start_x, y - start_y
    along = ((right * run + below * rise) / (run**2 + rise**2 + 1e-9)).clip(0, 1)
    inside = reach - np.sqrt((right - along * run) ** 2 + (below - along * rise) ** 2)
    step = (is_covered := inside > 0).nonzero()[1]
    cover = (255 * inside[is_covered].clip(0, 1)).astype(np.uint8)
    return line[step], x[step], y[is_covered], cover
