"""Time the default face cascade beside OpenCV's, and show what each technique gains.

    python -m tools.benchmark_faces [PHOTO...]

Pictures of each size are tiled from the photos, unscaled. OpenCV 4 is timed if it is installed.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np

from cldarknet import Detections, FaceDetector
from cldarknet.base.resources import SAMPLE_PHOTO
from cldarknet.cli import console, options
from cldarknet.diagnostics.bench import time_calls
from cldarknet.kernels.cascade.program import CascadeProgram
from cldarknet.kernels.cascade.pyramid import Pyramid
from cldarknet.kernels.cascade.tables import Planes
from cldarknet.media.images.reader import Picture, Pixels, read_image
from cldarknet.media.opencv import import_opencv
from cldarknet.runtime.program import Program
from cldarknet.runtime.queue import Argument, Buffer, Launch, Queue
from cldarknet.tasks.faces.catalogue import find_cascade
from cldarknet.tasks.faces.predictor import CascadePredictor

SIZES = {"480p": (640, 480), "1080p": (1920, 1080), "4K": (3840, 2160)}

_PLAIN = Path(__file__).with_name("plain_cascade.cl").as_posix()


class PlainProgram(CascadeProgram):
    """For 1080p pictures and a scale factor of 1.1."""

    _ROW_WORDS, _ROWS = 1921, 12_000

    def launches(
        self,
        pyramid: Pyramid,
        source: tuple[Argument, ...],
        found: tuple[Argument, ...],
        scratch: Buffer,
    ) -> Iterator[Launch]:
        rows, levels, tiles = pyramid.levels["height"] + 1, pyramid.levels.size, pyramid.tiles
        tops = Queue(self.device).constant((rows.cumsum() - rows).astype(np.int32))
        plain = *source, tops, scratch.reserve(4 * self.planes.words)
        group = self.profile.group
        yield Launch(self.program, "clear_misses", (tiles,), group, (*found, tiles))
        yield Launch(self.program, "integrate_columns", (self._ROW_WORDS, levels), group, plain)
        yield Launch(self.program, "integrate_rows", (int(rows.max()), levels), group, plain)
        arguments = *plain, *self._tables, *found, tiles
        yield Launch(self.program, "search_plain", (32 * tiles,), group, arguments)

    def _choose(self) -> tuple[Planes, Program, int]:
        planes = Planes(32, 1, 2, 0, self._ROW_WORDS, self._ROW_WORDS * self._ROWS)
        return planes, self._program(_PLAIN, planes), self.profile.group


def tiled(photos: Sequence[Pixels], width: int, height: int) -> Pixels:
    """Rows of photos, each as high as its lowest."""
    supply, rows = itertools.cycle(photos), list[Pixels]()
    while sum(map(len, rows)) < height:
        row = [next(supply)]
        while sum(photo.shape[1] for photo in row) < width:
            row.append(next(supply))
        rows.append(np.hstack([photo[: min(map(len, row))] for photo in row])[:, :width])
    return np.ascontiguousarray(np.vstack(rows)[:height])


def compare_with_opencv(detector: FaceDetector, photos: Sequence[Pixels], seconds: float) -> None:
    cv2, rows = import_opencv("the comparison"), []
    cv2.ocl.setUseOpenCL(False)
    peer = hasattr(cv2, "CascadeClassifier") and cv2.CascadeClassifier(str(find_cascade(None)[0]))
    for name, size in SIZES.items():
        pixels = tiled(photos, *size)
        found, ours = detector(pixels), time_calls(partial(detector, pixels), seconds).median
        row = [name, len(found), f"{1e3 * ours:.2f}", "", "", ""]
        if peer:
            call = partial(peer.detectMultiScale, pixels[:, :, ::-1].copy(), 1.1, 3)
            theirs = time_calls(call, seconds).median
            row[3:] = f"{1e3 * theirs:.1f}", f"{theirs / ours:.1f}", _agreement(found, call())
        rows.append(row)
    console.note(f"OpenCV {cv2.__version__} on {cv2.getNumThreads()} threads.")
    console.print_table(["Size", "Faces", "Ours, ms", "OpenCV, ms", "Ratio", "Same boxes"], rows)


def compare_techniques(detector: FaceDetector, photos: Sequence[Pixels], seconds: float) -> None:
    picture = Picture(tiled(photos, *SIZES["1080p"]))
    predictor = detector.predictor(1.1, 3, None, None, track=False)
    code, expected = predictor.code, detector(picture.pixels).xyxy
    variants: dict[str, CascadeProgram] = {}
    variants["Plain"] = PlainProgram(code.cascade, code.device, code.profile)
    if not code.profile.is_serial:
        tiles = tuple(replace(tile, most_sharers=1) for tile in code.profile.cascade_tiles)
        unshared = replace(code.profile, cascade_tiles=tiles)
        variants["+ local memory"] = CascadeProgram(code.cascade, code.device, unshared)
    variants["+ tiles and vectors" if code.profile.is_serial else "+ granularity"] = code
    calls: dict[str, Callable[[], Detections]] = {
        name: partial(_alone, replace(predictor, code=variant, idle=[]), picture)
        for name, variant in variants.items()
    }
    times = {}
    for name, call in {**calls, "+ overlap": _overlapped(predictor, picture)}.items():
        if not np.array_equal(call().xyxy, expected):
            raise click.ClickException(f"{name} finds other boxes.")
        times[name] = time_calls(call, seconds).median
    rows = [(name, f"{1e3 * t:.2f}", f"{times['Plain'] / t:.1f}") for name, t in times.items()]
    console.print_table(["At 1080p", "ms", "Gain"], rows)


def _alone(predictor: CascadePredictor, picture: Picture) -> Detections:
    return predictor.submit([picture], ahead=False)()[0]


def _overlapped(predictor: CascadePredictor, picture: Picture) -> Callable[[], Detections]:
    """As on video: the next frame is sent before this one's boxes are fetched."""
    pending = [predictor.submit([picture], ahead=True)]

    def call() -> Detections:
        pending.append(predictor.submit([picture], ahead=True))
        return pending.pop(0)()[0]

    return call


def _agreement(found: Detections, boxes: Any) -> str:
    ours = set(map(tuple, found.xyxy.tolist()))
    theirs = {(x, y, x + w, y + h) for x, y, w, h in np.reshape(boxes, (-1, 4)).tolist()}
    return f"{len(ours & theirs)} of {len(ours | theirs)}"


@click.command(help=__doc__)
@click.argument("paths", metavar="[PHOTO...]", nargs=-1, type=click.Path(exists=True))
@options.device
@click.option("--seconds", default=2.0, help="For each timing.")
def main(paths: tuple[str, ...], device: str | None, seconds: float) -> None:
    photos = [read_image(path) for path in paths or [SAMPLE_PHOTO]]
    detector = FaceDetector(device=device)
    console.note(f"{detector.device}, driver {detector.device.driver}.")
    compare_with_opencv(detector, photos, seconds)
    compare_techniques(detector, photos, seconds)


if __name__ == "__main__":
    main()
