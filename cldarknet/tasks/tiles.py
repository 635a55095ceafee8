"""Finding small objects in a large picture, by looking at it piece by piece.

Tiles start at the network's size and double until one holds the whole picture. They overlap by
a quarter, so an object that one tile cuts is whole in a neighbour or in a larger tile. Boxes that
touch a cut are therefore dropped. So are those longer than half a tile, which may be a part of
something that a larger tile sees well. NMS merges the rest.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cldarknet.kernels.detect.boxes import Candidates, upright
from cldarknet.media.images.reader import Pixels

_OVERLAP = 0.25
_EDGE = 0.03  # the share of a tile within which a box counts as touching its side


@dataclass(frozen=True)
class Region:
    left: int
    top: int
    width: int
    height: int

    def of(self, picture: Pixels) -> Pixels:
        return picture[self.top : self.top + self.height, self.left : self.left + self.width]


def cover(picture: Pixels, network_size: tuple[int, int]) -> list[Region]:
    """Every tile, with the whole picture last."""
    full_height, full_width, _ = picture.shape
    regions, (width, height) = [], network_size
    # Tiles that are nearly the whole picture would show nothing new.
    while max(full_width / width, full_height / height) > 1 + _OVERLAP:
        size = min(width, full_width), min(height, full_height)
        tops, lefts = _starts(full_height, size[1]), _starts(full_width, size[0])
        regions += [Region(left, top, *size) for top in tops for left in lefts]
        width, height = 2 * width, 2 * height
    return [*regions, Region(0, 0, full_width, full_height)]


def gather(regions: Sequence[Region], found: Sequence[Candidates]) -> Candidates:
    """The boxes that no tile's side cuts, in fractions of the whole picture."""
    full = np.array([regions[-1].width, regions[-1].height])
    parts, fields = [], found[0].dtype.names or ()
    for region, boxes in zip(regions, found, strict=True):
        start, size = np.array([region.left, region.top]), np.array([region.width, region.height])
        centres, sides = np.split(upright(boxes, size), 2, axis=1)
        halves = sides / 2
        cut_before = (centres - halves < _EDGE) & (start > 0)
        cut_after = (centres + halves > 1 - _EDGE) & (start + size < full)
        too_long = (2 * halves > 0.5) & (size < full)
        whole = boxes[~(cut_before | cut_after | too_long).any(axis=1)]
        whole["xywh"] = (whole["xywh"] * np.tile(size, 2) + [*start, 0, 0]) / np.tile(full, 2)
        if "keypoints" in fields:
            points = whole["keypoints"][..., :2]
            points[...] = (points * size + start) / full
        if "mask" in fields:
            whole["mask"] = [
                replace(one, corner=(region.left, region.top)) for one in whole["mask"]
            ]
        parts.append(whole)
    candidates = np.concatenate(parts)
    candidates["picture"], candidates["box"] = 0, np.arange(len(candidates))
    return candidates


def _starts(length: int, tile: int) -> list[int]:
    steps = math.ceil((length - tile) / (tile * (1 - _OVERLAP)))
    return [(length - tile) * step // max(steps, 1) for step in range(steps + 1)]
