"""`cldarknet detect`."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TypeVar

import click
import numpy as np

from cldarknet.cli import console, options
from cldarknet.cli.arguments import Arguments, sort_arguments
from cldarknet.cli.outputs import Job, json_lines, plan_jobs, prepare_folders
from cldarknet.detect.detections import Detections
from cldarknet.detect.detector import Detector
from cldarknet.errors import CldarknetError, did_you_mean, printable
from cldarknet.kernels.profiles import profile_for
from cldarknet.media.images import Pixels, read_image
from cldarknet.media.sources import expand

Find = Callable[[list[Pixels]], list[Detections]]
_T = TypeVar("_T")

_FRACTION = click.FloatRange(0, 1)
_THREADS = 4  # that decode and draw while the device works


@click.command()
@click.argument("positional", metavar="[CFG WEIGHTS [NAMES]] SOURCE...", nargs=-1)
@click.option("--model", metavar="NAME", help="A model from `cldarknet models`, downloaded once.")
@click.option("--cfg", metavar="FILE", help="A Darknet cfg.")
@click.option("--weights", metavar="FILE", help="Its weights.")
@click.option("--names", metavar="FILE", help="Class names, one to a line.")
@click.option("--thresh", type=_FRACTION, default=0.25, help="Keep scores above this.")
@click.option("--nms", type=_FRACTION, default=0.45, help="The overlap that drops a box; 0: none.")
@options.size
@click.option("--letterbox/--stretch", default=None, help="Keep proportions, or not.")
@click.option("--classes", metavar="NAME,...", help="Report only these, by name or number.")
@click.option("--tile", is_flag=True, help="Also look piece by piece, for small objects.")
@options.device
@options.precision
@click.option("--batch", type=click.IntRange(1), metavar="N", help="Pictures at a time.")
@click.option("--output", metavar="PATH", default="predictions", help="A folder, or one file.")
@click.option("--no-save", is_flag=True, help="Draw no pictures.")
@options.json_file
@click.option("--save-labels", is_flag=True, help="Write Darknet label files to the output.")
@options.force
def detect(
    positional: tuple[str, ...],
    model: str | None,
    cfg: str | None,
    weights: str | None,
    names: str | None,
    thresh: float,
    nms: float,
    size: tuple[int, int] | None,
    letterbox: bool | None,
    classes: str | None,
    tile: bool,
    device: str | None,
    precision: str,
    batch: int | None,
    output: str,
    no_save: bool,
    json_path: str | None,
    save_labels: bool,
    force: bool,
) -> None:
    """Find objects in pictures, print them, and save the pictures with boxes drawn.

    A SOURCE is a picture, a folder, a glob or a .txt list of pictures. Model files and sources
    may come in any order.
    """
    given = sort_arguments(positional, model=model, cfg=cfg, weights=weights, names=names)
    _check_complete(given)
    failures = _Failures()
    paths = [path for source in given.sources for path in failures.of(expand, source) or []]
    if not paths:
        raise SystemExit(1)
    jobs = plan_jobs(paths, Path(output), not no_save, save_labels)
    detector = Detector(
        given.model,
        cfg=given.cfg,
        weights=given.weights,
        names=given.names,
        device=device,
        precision=precision,
        letterbox=letterbox,
        size=size,
    )
    wanted = _class_ids(classes, detector.names) if classes else range(len(detector.names))
    prepare_folders(jobs, force)
    batch = batch or profile_for(detector.device).batch
    find = partial(detector.batch, thresh=thresh, nms=nms, batch=batch, tile=tile)

    done, start = 0, time.perf_counter()
    saves: deque[Future[None]] = deque()
    with (
        json_lines(json_path, force) as write_json,
        console.progress_bar() as bar,
        ThreadPoolExecutor(_THREADS) as pool,
    ):
        _announce(detector)
        task = bar.add_task("Detecting", total=len(jobs))
        for job, pixels, everything in _results(jobs, find, batch, pool, failures):
            found = everything[np.isin(everything.class_id, wanted)]
            write_json(_record(job.source, pixels, found))
            if json_path != "-":
                print(_listing(job.source, found), flush=True)
            saves.append(pool.submit(job.save, pixels, found))
            if len(saves) > _THREADS:
                failures.of(saves.popleft().result)
            done += 1
            bar.update(task, completed=done + failures.count)
        for save in saves:
            failures.of(save.result)
    _summarise(jobs, done, failures.count, time.perf_counter() - start)
    if failures.count:
        raise SystemExit(1)


class _Failures:
    """One bad input among many is named and passed over."""

    count = 0

    def of(self, call: Callable[..., _T], *arguments: object) -> _T | None:
        try:
            return call(*arguments)
        except CldarknetError as error:
            console.report(error)
            self.count += 1
            return None


def _results(
    jobs: Sequence[Job], find: Find, batch: int, pool: ThreadPoolExecutor, failures: _Failures
) -> Iterator[tuple[Job, Pixels, Detections]]:
    """Detect batch by batch, in order, while the next pictures are decoded."""
    reads: deque[Future[Pixels]] = deque()
    for start in range(0, len(jobs), batch):
        upcoming = jobs[start + len(reads) : start + batch + max(batch, _THREADS)]
        reads.extend(pool.submit(read_image, job.source) for job in upcoming)
        read = [(job, failures.of(reads.popleft().result)) for job in jobs[start : start + batch]]
        good = [(job, pixels) for job, pixels in read if pixels is not None]
        for (job, pixels), found in zip(good, find([pixels for _, pixels in good]), strict=True):
            yield job, pixels, found


def _check_complete(given: Arguments) -> None:
    if given.model is None and given.cfg is None and given.weights is None:
        raise click.UsageError("name a model: --model yolov4-tiny, or a cfg and its weights.")
    if given.model is None and (given.cfg is None or given.weights is None):
        missing = "--cfg" if given.cfg is None else "--weights"
        raise click.UsageError(f"a cfg and its weights go together, but {missing} is missing.")
    if not given.sources:
        hint = f" {given.names} is taken as class names." if given.names else ""
        raise click.UsageError(
            f"name a picture, a folder, a glob or a .txt list of pictures.{hint}"
        )


def _class_ids(classes: str, names: Sequence[str]) -> list[int]:
    ids, folded = [], [name.casefold() for name in names]
    for word in filter(None, (word.strip().casefold() for word in classes.split(","))):
        by_name = [number for number, name in enumerate(folded) if name == word]
        by_number = [number for number in range(len(names)) if str(number) == word]
        if not by_name and not by_number:
            raise click.UsageError(f"the model has no class {word!r}.{did_you_mean(word, names)}")
        ids += by_name or by_number
    return ids


def _announce(detector: Detector) -> None:
    width, height = detector.size
    mode = "letterboxed" if detector.letterbox else "stretched"
    console.note(f"Using {detector.device}. Pictures are {mode} to {width}x{height}.", "dim")


def _summarise(jobs: Sequence[Job], done: int, failed: int, seconds: float) -> None:
    summary = f"{console.count(done, 'picture')} in {seconds:.2f} s"
    saved = jobs[0].drawing or jobs[0].labels
    if saved and done > failed * (len(jobs) == 1):
        summary += f", saved as {saved}" if len(jobs) == 1 else f", saved in {saved.parent}"
    console.note(f"{summary}; {failed:,} failed." if failed else f"{summary}.", "dim")


def _rows(found: Detections) -> Iterator[tuple[int, str, float, list[float]]]:
    columns = found.class_id.tolist(), found.labels, found.confidence.tolist(), found.xyxy.tolist()
    return zip(*columns, strict=True)


def _record(source: Path, pixels: Pixels, found: Detections) -> dict[str, object]:
    detections = [
        {
            "class_id": class_id,
            "label": label,
            "confidence": round(confidence, 6),
            "box": [round(edge, 2) for edge in box],
        }
        for class_id, label, confidence, box in _rows(found)
    ]
    height, width, _ = pixels.shape
    still = {"source": str(source), "frame": 0, "time": None}
    return {**still, "width": width, "height": height, "detections": detections}


def _listing(source: Path, found: Detections) -> str:
    width = max(map(len, found.labels), default=0)
    lines = [f"{source}: {console.count(len(found), 'object')}"]
    for _, label, confidence, (left, top, right, bottom) in _rows(found):
        corners = f"({left:.0f}, {top:.0f}) to ({right:.0f}, {bottom:.0f})"
        lines.append(f"  {label:{width}}  {confidence:4.0%}  {corners}")
    return "\n".join(map(printable, lines))
