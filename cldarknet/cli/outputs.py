"""Where results are saved. All is checked before the work starts, so that nothing is lost."""

import itertools
import json
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np
from PIL import Image

from cldarknet.detect.detections import Detections
from cldarknet.errors import CldarknetError, file_errors
from cldarknet.formats.files import replacing
from cldarknet.media.images import Pixels
from cldarknet.media.sources import is_picture

_WRITABLE = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff")


@dataclass(frozen=True)
class Job:
    source: Path
    drawing: Path | None
    labels: Path | None

    def save(self, pixels: Pixels, found: Detections) -> None:
        if self.labels:
            with replacing(self.labels) as temporary:
                temporary.write_text(_label_text(found, pixels), encoding="utf-8")
        if self.drawing:
            with replacing(self.drawing) as temporary:
                found.draw(Image.fromarray(pixels)).save(temporary, quality=92)


def plan_jobs(sources: Sequence[Path], output: Path, draw: bool, label: bool) -> list[Job]:
    if is_picture(output) and not output.is_dir():
        if len(sources) > 1:
            raise click.UsageError(f"--output must be a folder for {len(sources)} pictures.")
        if output.suffix.lower() not in _WRITABLE:
            raise click.UsageError(f"--output can end in {', '.join(_WRITABLE)}.")
        drawings = [output]
    else:
        suffixes = (s.suffix if s.suffix.lower() in _WRITABLE else ".jpg" for s in sources)
        names = zip(_distinct_stems(sources), suffixes, strict=True)
        drawings = [output / f"{stem}{suffix}" for stem, suffix in names]
    return [
        Job(source, drawing if draw else None, drawing.with_suffix(".txt") if label else None)
        for source, drawing in zip(sources, drawings, strict=True)
    ]


def prepare_folders(jobs: Sequence[Job], force: bool) -> None:
    """Refuse to replace inputs and labels, then make sure that the folders can be written."""
    inputs = {_identity(job.source) for job in jobs} - {None}
    for job in [] if force else jobs:
        if job.drawing and _identity(job.drawing) in inputs:
            raise _refusal(f"{job.drawing} is an input", "--output")
        if job.labels and _identity(job.labels):
            raise _refusal(f"{job.labels} exists", "--output")
    for folder in {path.parent for job in jobs for path in (job.drawing, job.labels) if path}:
        with file_errors("write in", folder):
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()


@contextmanager
def json_lines(name: str | None, force: bool) -> Iterator[Callable[[object], None]]:
    """Yield a function that writes one line at once: to a file, to stdout ("-") or nowhere."""
    if name is None or name == "-":
        yield (
            lambda record: print(json.dumps(record), file=sys.stdout, flush=True) if name else None
        )
        return
    path = Path(name)
    with file_errors("write", path):
        # In "--json a.jpg b.jpg" the file's name was forgotten.
        if path.is_file() and path.suffix.lower() not in (".json", ".jsonl") and not force:
            raise _refusal(f"{path} exists and is not named as JSON", "--json")
        path.parent.mkdir(parents=True, exist_ok=True)
        file = path.open("wb", buffering=0)

    def write(record: object) -> None:
        with file_errors("write", path):
            file.write(f"{json.dumps(record)}\n".encode())

    with file:
        yield write


def _refusal(reason: str, option: str) -> CldarknetError:
    return CldarknetError(f"{reason}. Choose another {option}, or replace it with --force.")


def _identity(path: Path) -> tuple[int, int] | None:
    """The same for every name of one file."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino


def _distinct_stems(sources: Sequence[Path]) -> Iterator[str]:
    """Number the repeats, in a way that also suits disks that ignore letter case."""
    natural = {source.stem.casefold() for source in sources}
    numbers: dict[str, Iterator[int]] = {}
    for source in sources:
        key = source.stem.casefold()
        if key in numbers:
            yield f"{source.stem}-{next(n for n in numbers[key] if f'{key}-{n}' not in natural)}"
        else:
            numbers[key] = itertools.count(2)
            yield source.stem


def _label_text(found: Detections, pixels: Pixels) -> str:
    """Darknet's training labels. A box that has several classes gets only its best."""
    _, firsts = np.unique(found.xyxy, axis=0, return_index=True)
    best = found[np.sort(firsts)]
    low, high = np.split(best.xyxy / np.tile(pixels.shape[1::-1], 2), 2, axis=1)
    rows = zip(best.class_id, np.hstack(((low + high) / 2, high - low)), strict=True)
    return "".join(
        f"{class_id} {x:.6f} {y:.6f} {width:.6f} {height:.6f}\n"
        for class_id, (x, y, width, height) in rows
        if width > 0 and height > 0
    )
