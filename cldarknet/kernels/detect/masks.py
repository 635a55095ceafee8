"""Masks: a small map of logits for every box at once, and its pixels only when they are used."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cldarknet.base.errors import TooManyBoxesError, megabytes
from cldarknet.graph.model import Preprocess
from cldarknet.graph.tensors import ALIGNMENT, Floats, Shape
from cldarknet.kernels.detect.boxes import Candidates, with_field
from cldarknet.kernels.detect.placement import place_picture
from cldarknet.kernels.target import Target, View
from cldarknet.results.masks import Patch
from cldarknet.runtime.program import Program
from cldarknet.runtime.queue import Buffer, Launch, Plan

# Axis and Mask in cl/detect/masks.cl.
_AXIS = "first_cell cells first_fine fines length first_pixel pixels".split()
_MASK = np.dtype(
    [
        ("axes", [(name, "i4") for name in _AXIS], 2),
        *((name, "i4") for name in "fineness picture row first_logit first_byte".split()),
    ]
)
_FILE = "detect/masks.cl"
_BYTES_AT_ONCE = 2**26  # of logits or pixels
_MOST_LOGIT_BYTES = 2**30  # of one batch, on the host
_SHARERS = 16  # groups for each mask, since one may be most of the work


@dataclass(frozen=True, eq=False)
class Logits:
    """All that one mask is made from."""

    record: NDArray[Any]  # one _MASK
    values: Floats
    corner: tuple[int, int] = (0, 0)  # of its tile in the picture


class MaskMaker:
    def __init__(self, target: Target) -> None:
        self._target, self._room = target, min(_BYTES_AT_ONCE, target.queue.max_buffer)
        self._masks, self._logits, self._answers = (Buffer(target.queue) for _ in range(3))

    def add_logits(
        self,
        kept: Candidates,
        prototypes: View,
        coefficients: Buffer,
        rows: NDArray[np.intp],
        sizes: Sequence[tuple[int, ...]],
        shape: Shape,
        preprocess: Preprocess,
        is_yolov5: bool,
    ) -> Candidates:
        """Add the field `mask`. A box whose mask is empty is dropped, except by YOLOv5."""
        windows = [_window((x, y), shape, prototypes.shape, preprocess) for x, y in sizes]
        masks = _records(kept, np.array(sizes), np.array(windows), prototypes.shape)
        masks["row"], counts = rows, masks["axes"]["cells"].prod(axis=1)
        if (size := 4 * int(counts.sum())) > _MOST_LOGIT_BYTES:
            raise TooManyBoxesError(
                f"the masks of {len(kept):,} boxes need {megabytes(size)}. Raise the threshold."
            )
        program, group = prototypes.program(_FILE, WIDTH=ALIGNMENT), self._target.profile.nms_group
        logits, stays = np.empty(len(kept), object), np.ones(len(kept), bool)
        for part in self._parts(4 * counts):
            own, values = masks[part], np.empty(counts[part].sum(), np.float32)
            starts = own["first_logit"] = counts[part].cumsum() - counts[part]
            self._masks.reserve(own.nbytes).write(own)
            lists = (
                self._masks,
                self._logits.reserve(values.nbytes),
                self._answers.reserve(4 * len(own)),
            )
            mixing = *prototypes.arguments, coefficients, is_yolov5, *lists
            mix = Launch(program, "mix_prototypes", (_SHARERS * group, len(own)), group, mixing)
            find = Launch(program, "find_pixels", (group, len(own)), group, lists)
            Plan(self._target.queue, [mix, find]).run()
            pieces = np.split(self._logits.read(values), starts[1:])
            logits[part] = [Logits(own[k : k + 1], piece.copy()) for k, piece in enumerate(pieces)]
            stays[part] = self._answers.read(np.empty(len(own), np.int32)) | is_yolov5
        return with_field(kept, "mask", logits)[stays]

    def patches(self, logits: Sequence[Logits]) -> list[Patch]:
        masks = np.concatenate([one.record for one in logits])
        sides, counts = masks["axes"]["pixels"], masks["axes"]["cells"].prod(axis=1)
        areas, patches, group = sides.prod(axis=1), [], self._target.profile.nms_group
        corners = masks["axes"]["first_pixel"] + [one.corner for one in logits]
        for part in self._parts(np.maximum(areas, 4 * counts)):
            own, values = masks[part], np.concatenate([one.values for one in logits[part]])
            own["first_logit"] = counts[part].cumsum() - counts[part]
            starts = own["first_byte"] = areas[part].cumsum() - areas[part]
            pixels = np.empty(max(areas[part].sum(), 1), bool)
            with self._target.queue.lock:
                self._masks.reserve(own.nbytes).write(own)
                self._logits.reserve(values.nbytes).write(values)
                lists = self._masks, self._logits, self._answers.reserve(pixels.size)
                program, items = (
                    Program.of(_FILE, WIDTH=ALIGNMENT, IS_HALF=False),
                    (group, len(own), _SHARERS),
                )
                Plan(self._target.queue, [Launch(program, "draw_masks", items, group, lists)]).run()
                self._answers.read(pixels)
            for (left, top), (x, y), start in zip(
                corners[part].tolist(), sides[part], starts, strict=True
            ):
                patches.append(Patch(left, top, pixels[start : start + x * y].reshape(y, x)))
        return patches

    def _parts(self, sizes: NDArray[Any]) -> Iterator[slice]:
        """Runs of masks that fit a buffer together."""
        start, ends = 0, np.cumsum(sizes + _MASK.itemsize)
        while start < len(sizes):
            before = ends[start - 1] if start else 0
            end = max(int(ends.searchsorted(before + self._room)), start + 1)
            yield slice(start, end)
            start = end


def _window(size: tuple[int, int], shape: Shape, grid: Shape, preprocess: Preprocess) -> list[int]:
    """The fineness, and then the picture's left, top, width and height in fine cells."""
    at, stride = place_picture(size, shape, preprocess), shape.width // grid.width
    if preprocess.placement == "yolov5":  # which rounds the picture's edges down to whole cells
        left, top = (edge / stride for edge in at.frame[:2])
        width, height = int(grid.width - left) - int(left), int(grid.height - top) - int(top)
        return [1, int(left), int(top), max(width, 1), max(height, 1)]
    step = math.gcd(stride, *at[:4])
    return [stride // step, *(edge // step for edge in at[:4])]


def _records(
    kept: Candidates, sizes: NDArray[Any], windows: NDArray[Any], grid: Shape
) -> NDArray[Any]:
    masks = np.zeros(len(kept), _MASK)
    axes, lengths, windows = masks["axes"], sizes[kept["picture"]], windows[kept["picture"]]
    fineness, first_fine, fines = np.split(windows, (1, 3), axis=1)
    centres, halves = kept["xywh"][:, :2], kept["xywh"][:, 2:] / 2
    edges = np.nan_to_num([centres - halves, centres + halves]).clip(0, 1)
    first, end = pixels = np.ceil(edges * lengths.astype(np.float32))
    cells = (first_fine + pixels * fines / lengths) // fineness
    # A pixel mixes no cell that is more than two from its own.
    last = grid.width - 1, grid.height - 1
    low = np.clip(cells[0] - 2, 0, last)
    axes["first_cell"], axes["cells"] = low, np.clip(cells[1] + 2, low, last) - low + 1
    axes["first_fine"], axes["fines"], axes["length"] = first_fine, fines, lengths
    axes["first_pixel"], axes["pixels"] = first, np.maximum(end - first, 0)
    masks["fineness"], masks["picture"] = fineness[:, 0], kept["picture"]
    return masks
