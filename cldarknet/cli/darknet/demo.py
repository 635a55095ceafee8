"""`detector demo`: a video, a camera or a stream, to a window, files and two ports."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import click

from cldarknet.base.errors import CldarknetError
from cldarknet.base.output import choose_another, prepare_folder
from cldarknet.cli import console, options
from cldarknet.cli.darknet import flags, json_array, lines, loading
from cldarknet.cli.outputs import (
    check_not_an_input,
    file_identity,
    hasher,
    kind_for,
    prepare_drawings,
)
from cldarknet.formats.data import read_data
from cldarknet.formats.marks import Drawing
from cldarknet.media.discovery import VIDEO_CONTAINERS, expand, open_source
from cldarknet.media.images.writer import write_image
from cldarknet.media.source import FiniteSource, VideoSource
from cldarknet.media.video.live import Live
from cldarknet.media.window import WindowClosed
from cldarknet.results.detections import clipped
from cldarknet.serve.broadcast import JSON_ARRAY, MJPEG, Broadcast, Framing, jpeg_piece
from cldarknet.stream.loop import Frame, Result, Selection, Stream
from cldarknet.stream.predictor import Predictor
from cldarknet.stream.recording import Destination, Drawn, Recorder
from cldarknet.stream.stages import Stages

_Command = Callable[..., None]

_PORT = click.IntRange(-1, 65535)  # in Darknet, 0 and -1 mean none
_COUNT = click.IntRange(0)


def _named(flag: str, metavar: str, text: str) -> Callable[[_Command], _Command]:
    return click.option(flag, metavar=metavar, callback=options.not_an_option, help=text)


@flags.command("demo")
@flags.model_files
@click.argument("video", required=False)
@click.option("-c", "camera", type=_COUNT, metavar="N", default=0, help="Without VIDEO: a camera.")
@flags.thresh
@flags.nms
@flags.skipclasses
@flags.ext_output
@flags.letter_box
@flags.dont_show
@click.option("-dontdraw_bbox", is_flag=True, help="Leave the frames as they are.")
@click.option("-s", "skip", type=_COUNT, metavar="N", default=0, help="Frames to skip after each.")
@click.option("-time_limit_sec", type=click.FloatRange(0), metavar="S", help="Stop after this.")
@_named("-out_filename", "VIDEO", "Save the drawn video.")
@_named("-prefix", "P", "Save the drawn frames as P_00000001.jpg, and open no window.")
@_named("-json_file_output", "FILE", "Write JSON.")
@click.option("-json_port", type=_PORT, metavar="N", help="Serve the JSON over HTTP.")
@click.option("-mjpeg_port", type=_PORT, metavar="N", help="Serve the drawn frames over HTTP.")
@_named("--host", "ADDRESS", "Where the ports listen; 0.0.0.0 is everywhere.  [default: 127.0.0.1]")
@options.force
@flags.on_a_device
def demo(
    data: str,
    cfg: str,
    weights: str,
    video: str | None,
    camera: int,
    thresh: float,
    nms: float,
    skipclasses: list[range],
    ext_output: bool,
    letter_box: bool,
    dont_show: bool,
    dontdraw_bbox: bool,
    skip: int,
    time_limit_sec: float | None,
    out_filename: str | None,
    prefix: str | None,
    json_file_output: str | None,
    json_port: int | None,
    mjpeg_port: int | None,
    host: str | None,
    force: bool,
    device: str | None,
    precision: str,
) -> None:
    """Detect in a VIDEO file, a stream's address or a camera."""
    if out_filename and Path(out_filename).suffix.lower() not in VIDEO_CONTAINERS:
        raise click.UsageError(f"-out_filename ends in {', '.join(VIDEO_CONTAINERS)}.")
    described = read_data(data, needs_pictures=False)
    windows = None if dont_show or prefix else loading.windows_if_possible()
    source = _open(camera if video is None else video)
    destination = _destination(source, out_filename, force)
    prepare_drawings({source: destination})
    is_live = isinstance(source, Live)
    frame_file = partial(
        Drawing,
        force=force,
        advice=choose_another("-prefix"),
        source=destination.source_hash,
        kind=kind_for(source),
        has_boxes=not dontdraw_bbox,
    )
    if prefix:
        prepare_folder(Path(f"{prefix}_").parent)

    with ExitStack() as stack:
        results = json_array.JsonArray(json_file_output, "-json_file_output", force, is_live)
        stack.enter_context(results)
        json_server = _serve(stack, host, json_port, JSON_ARRAY, "JSON")
        frame_server = _serve(stack, host, mjpeg_port, MJPEG, "frames")
        detector = loading.load_detector(described, cfg, weights, device, precision, letter_box)
        predictor = loading.shown_predictor(detector, thresh, nms, skipclasses)
        predictor.warm_up(1 if is_live else predictor.batch)
        wants_pixels = bool(windows or prefix or frame_server)
        recorder = stack.enter_context(Recorder({source: destination}, _raise, wants_pixels))
        pace = _Pace(time_limit_sec or math.inf)

        def give(number: int, frame: Frame, drawn: Drawn) -> None:
            recorder.encode(drawn)
            results.write(entry := json_array.entry(number, frame))
            if json_server:
                json_server.publish(lambda: entry)
            if frame_server:
                frame_server.publish(jpeg_piece(drawn.pixels))
            if prefix:
                write_image(frame_file(f"{prefix}_{number:08}.jpg"), drawn.pixels)
            found = lines.objects(frame.detections, ext_output)
            console.result("\n".join(["Objects:", "", *found, "", pace.next_line()]))
            if windows:
                windows.show("demo", drawn.pixels, with_rate=False)

        def idle() -> None:
            pace.check_limit()
            if windows:
                windows.poll()

        if windows:
            stack.callback(windows.close)
        draw = partial(_draw, recorder, not dontdraw_bbox)
        _watch(source, predictor, Selection(skip + 1), draw, give, idle)


def _destination(source: VideoSource, name: str | None, force: bool) -> Destination:
    source_hash, flag = hasher(source), "-out_filename"
    if not name:
        return Destination(source_hash)
    is_input = source.path and file_identity(source.path) == file_identity(Path(name))
    check_not_an_input(Path(name), source if is_input else None, False, force, flag)
    drawing = Drawing(name, force, choose_another(flag), source_hash, kind_for(source), True)
    return Destination(source_hash, drawing)


def _raise(error: CldarknetError) -> None:
    raise error


def _watch(
    source: VideoSource,
    predictor: Predictor,
    selection: Selection,
    draw: Callable[[Result], Drawn],
    give: Callable[[int, Frame, Drawn], None],
    idle: Callable[[], None],
) -> None:
    """`draw` runs on a stage's thread, and the others on this one."""
    failures: list[CldarknetError] = []
    stream, number = Stream(predictor, selection, failures.append), 0
    try:
        with suppress(WindowClosed, _TimeIsUp), Stages() as stages:
            results = _results(stream, source, stages)
            pairs = ((result.frame, draw(result)) for result in results)
            for number, (frame, drawn) in enumerate(stages.ahead(pairs, 1, idle), 1):
                give(number, frame, drawn)
                idle()
    except KeyboardInterrupt:
        if not (number and isinstance(source, Live)):  # it is how a watch usually ends
            raise CldarknetError("interrupted.") from None
    if failures:
        raise failures[0]


def _draw(recorder: Recorder, with_boxes: bool, result: Result) -> Drawn:
    frame = result.frame
    marked = clipped(frame.detections, frame.image)[: None if with_boxes else 0]
    return recorder.draw(replace(result, frame=replace(frame, detections=marked)))


def _open(name: str | int) -> VideoSource:
    first, *others = expand(name)
    if others or not isinstance(source := open_source(first), VideoSource):
        raise click.UsageError(f"{name} is not one video. `cldarknet detect` takes any sources.")
    return source


def _serve(
    stack: ExitStack, host: str | None, port: int | None, framing: Framing, what: str
) -> Broadcast | None:
    if port is None or port <= 0:
        return None
    server = stack.enter_context(Broadcast(host or "127.0.0.1", port, framing))
    advice = "" if host else ", to this machine alone. --host 0.0.0.0 lets others in"
    console.note(f"Serving {what} at {server.url}{advice}.", "dim")
    return server


def _results(stream: Stream, source: VideoSource, stages: Stages) -> Iterator[Result]:
    if isinstance(source, Live):
        return stages.ahead(stream.of_live([source], stages), 1)
    assert isinstance(source, FiniteSource)
    return stream.of_files([source], stages)


class _TimeIsUp(Exception):  # noqa: N818
    pass


class _Pace:
    """Frames a second: of the last ten, and of all."""

    def __init__(self, limit: float) -> None:
        self._began, self._limit, self._count = time.perf_counter(), limit, 0
        self._recent = deque([self._began], maxlen=11)

    def check_limit(self) -> None:
        if time.perf_counter() - self._began > self._limit:
            raise _TimeIsUp

    def next_line(self) -> str:
        self._count += 1
        self._recent.append(now := time.perf_counter())
        recent = (len(self._recent) - 1) / (now - self._recent[0])
        return f"FPS:{recent:.1f} \t AVG_FPS:{self._count / (now - self._began):.1f}"
