"""Where drawings and labels are saved. What can be checked is checked before the work starts."""

import itertools
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from uuid import uuid4

import click

from cldarknet.base.errors import CldarknetError, logger
from cldarknet.base.output import Kind, choose_another, file_identity, numbered, prepare_folder
from cldarknet.formats.marks import (
    CROPS_FOLDER,
    DRAWN_FOLDER,
    Drawing,
    hash_file,
    hash_set,
    hash_text,
)
from cldarknet.media.discovery import is_picture, is_video
from cldarknet.media.feeds.pipe import PipedPictures
from cldarknet.media.pyav import require_pyav
from cldarknet.media.source import Pages, Source, Still, VideoSource
from cldarknet.media.video.live import Live
from cldarknet.stream.recording import Destination, Series

log = logger(__name__)

DEFAULT_FOLDER = "predictions"
_PAGE_SUFFIXES = (".tif", ".tiff")
_PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", *_PAGE_SUFFIXES)


@dataclass(frozen=True, kw_only=True)
class Outputs:
    json_path: str | None
    force: bool
    csv_path: str | None = None
    events_path: str | None = None
    no_save: bool = True
    output: str | None = None
    blur: bool = False
    save_labels: bool = False
    save_crops: bool = False
    clips: bool = False
    show: bool = False


def plan_destinations(sources: Sequence[Source], outputs: Outputs) -> dict[Source, Destination]:
    output, label, force = outputs.output, outputs.save_labels, outputs.force
    place = Path(output or DEFAULT_FOLDER)
    is_named = _is_one_file(place, output or "", sources)
    inputs = {file_identity(source.path): source for source in sources if source.path}
    inputs.pop(None, None)
    if outputs.clips and outputs.no_save:
        raise click.UsageError("--clips saves video, and --no-save forbids that.")
    if outputs.clips and not any(isinstance(source, VideoSource) for source in sources):
        raise click.UsageError("--clips needs a video, a camera or a stream.")
    names, destinations = _Names(place, sources), {}
    for source in sources:
        paths = iter([place]) if is_named else names.candidates(source)
        path, drawing, source_hash = next(paths), None, hasher(source)
        kind = Kind.BLURRED if outputs.blur and not isinstance(source, Live) else kind_for(source)
        clips = pictures = undrawn = None
        if outputs.clips and isinstance(source, VideoSource):
            is_dated = isinstance(source, Live) and not is_named  # each clip has a date of its own
            undated = path.with_stem(source.stem) if is_dated else path
            clips = Series(undated, force, source_hash, kind)
        elif isinstance(source, PipedPictures):
            pictures = None if outputs.no_save else Series(path, force, source_hash, kind)
        elif not outputs.no_save and (output is not None or not isinstance(source, Live)):
            check_not_an_input(path, inputs.get(file_identity(path)), label, force)
            advice = choose_another("--output")
            if label and isinstance(source, Still) and not is_named:
                undrawn, drawing = _labelled_still(path, paths, force, source_hash, outputs.blur)
                path = undrawn.path
            else:
                drawing = Drawing(path, force, advice, source_hash, kind, is_named, paths)
                path = drawing.path
        names.take(path)
        folder = path.with_name(path.stem.strip(".") or "labels")  # never ".."
        labels = path.with_suffix(".txt") if isinstance(source, Still) else folder
        if label and path.stem != source.stem and not isinstance(source, Live):
            log.warning(f"the labels of {source.name} go to {labels}.")
        crop = path.parent / CROPS_FOLDER / f"{path.stem}.jpg"
        destinations[source] = Destination(
            source_hash,
            drawing,
            labels if label else None,
            force,
            saves_frames=not outputs.no_save,
            undrawn=undrawn,
            pictures=pictures,
            clips=clips,
            crops=Series(crop, force, source_hash, kind) if outputs.save_crops else None,
        )
    return destinations


def _labelled_still(
    path: Path, others: Iterator[Path], force: bool, source_hash: Callable[[], str], blurs: bool
) -> tuple[Drawing, Drawing | None]:
    """The picture beside the label file, and the drawn one. A network would learn to find boxes."""
    advice, kind = choose_another("--output"), Kind.BLURRED if blurs else Kind.FRAME
    undrawn = Drawing(path, force, advice, source_hash, kind, other_names=others)
    if blurs:
        return undrawn, None
    path = path.parent / DRAWN_FOLDER / undrawn.path.name
    return undrawn, Drawing(path, force, advice, source_hash, other_names=numbered(path))


def prepare_drawings(destinations: Mapping[Source, Destination]) -> None:
    """Make sure that all can be written."""
    drawn = (source for source, to in destinations.items() if to.drawing or to.clips)
    if any(isinstance(source, VideoSource) for source in drawn):
        require_pyav("saving video")
        from cldarknet.media.video.writer import check_encoders

        check_encoders()
    files = (one for to in destinations.values() for one in (to.drawing, to.series, to.crops))
    for folder in {one.path.parent for one in files if one}:
        prepare_folder(folder)


def drawing_of_set(path: Path, data: str, force: bool, is_named: bool = False) -> Drawing:
    """A plot or a sheet. Its source is the file, or the folder, that describes the data set."""
    source_hash = partial(hash_set, Path(data))
    others = () if is_named else numbered(path)
    advice = choose_another("--output")
    drawing = Drawing(path, force, advice, source_hash, is_named=is_named, other_names=others)
    prepare_folder(path.parent)
    return drawing


def kind_for(source: Source) -> Kind:
    return Kind.LIVE if source.is_fleeting else Kind.PLAIN


def hasher(source: Source) -> Callable[[], str]:
    """A file is known by its content, which moves with it, and differs when a name is reused."""

    @cache
    def source_hash() -> str:
        if source.content_hash:
            return source.content_hash
        if source.path is None:
            return hash_text(source.name)  # which has no secrets
        with suppress(OSError):
            if source.path.is_file():
                return hash_file(source.path)
        return hash_text(uuid4().hex)  # a pipe is like nothing else

    return source_hash


def check_not_an_input(
    path: Path, as_input: Source | None, with_labels: bool, force: bool, option: str = "--output"
) -> None:
    # No --force helps here. A video cannot be replaced while it is read, and with labels the
    # --force was meant for them.
    if as_input and (with_labels or not isinstance(as_input, Still)):
        other_way = ", or use --no-save" if option == "--output" else ""
        raise CldarknetError(f"{path} is an input. Choose another {option}{other_way}.")
    if as_input and not force:
        raise CldarknetError(f"{path} is an input. {choose_another(option)}")


class _Names:
    """One stem for each source of a run, in a way that also suits disks that ignore letter case."""

    def __init__(self, folder: Path, sources: Sequence[Source]) -> None:
        self._folder, self._now = folder, time.strftime("-%Y%m%d-%H%M%S")
        self._natural = {self._stem(source).casefold() for source in sources}
        self._taken: set[str] = set()
        self._first_free: dict[str, int] = {}

    def candidates(self, source: Source) -> Iterator[Path]:
        """dog.jpg, dog-2.jpg and so on, without those of other sources."""
        stem, own = self._stem(source), source.path.suffix if source.path else ""
        suffix = own if own.lower() in _suffixes(source) else _suffixes(source)[0]
        key = stem.casefold()
        for number in itertools.count(self._first_free.setdefault(key, 1)):
            name = stem if number == 1 else f"{stem}-{number}"
            if name.casefold() in self._taken or (number > 1 and name.casefold() in self._natural):
                if number == self._first_free[key]:
                    self._first_free[key] += 1
            else:
                yield self._folder / f"{name}{suffix}"

    def take(self, path: Path) -> None:
        self._taken.add(path.stem.casefold())

    def _stem(self, source: Source) -> str:
        return source.stem + self._now if isinstance(source, Live) else source.stem


def _is_one_file(place: Path, typed: str, sources: Sequence[Source]) -> bool:
    if os.path.isdir(place) or typed.endswith(("/", os.sep)):  # noqa: PTH112
        return False
    if place.suffix.lower() in (".json", ".jsonl", ".csv", ".txt"):
        raise click.UsageError("--output is for drawn pictures. For the boxes, use --json FILE.")
    if not (is_picture(place) or is_video(place)):
        return False
    if len(sources) > 1:
        raise click.UsageError(f"--output must be a folder for {len(sources)} sources.")
    if isinstance(sources[0], PipedPictures):
        raise click.UsageError(f"--output must be a folder for the pictures of {sources[0].name}.")
    if place.suffix.lower() not in (suffixes := _suffixes(sources[0])):
        raise click.UsageError(f"--output for {sources[0].name} ends in {', '.join(suffixes)}.")
    return True


def _suffixes(source: Source) -> tuple[str, ...]:
    if isinstance(source, VideoSource):
        return (".mp4",)
    return _PAGE_SUFFIXES if isinstance(source, Pages) else _PICTURE_SUFFIXES
