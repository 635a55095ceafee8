"""`detector demo`: a video, a camera or a stream, to a window, files and two ports."""

import math
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from cldarknet.base.output import check_spares_inputs, choose_another, file_identity, prepare_folder
from cldarknet.cli import console, options
from cldarknet.cli.darknet import flags, loading
from cldarknet.cli.darknet.sinks import DrawnFrames, Entries, Objects
from cldarknet.cli.run import outputs
from cldarknet.cli.run.progress import Failures
from cldarknet.cli.run.result_files import JsonArray
from cldarknet.formats.data import read_data
from cldarknet.formats.marks import Drawing
from cldarknet.media.discovery import VIDEO_CONTAINERS, expand, open_source
from cldarknet.media.source import VideoSource
from cldarknet.media.video.live import Live
from cldarknet.serve.broadcast import JSON_ARRAY, MJPEG, Broadcast, Framing
from cldarknet.stream.loop import Loop, Selection
from cldarknet.stream.recording import Destination, Recorder

_PORT = click.IntRange(-1, 65535)  # in Darknet, 0 and -1 mean none
_COUNT = click.IntRange(0)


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
@click.option("-time_limit_sec", type=options.FloatRange(0), metavar="S", help="Stop after this.")
@options.path("-out_filename", metavar="VIDEO", help="Save the drawn video.")
@options.path(
    "-prefix", metavar="P", help="Save the drawn frames as P_00000001.jpg, and open no window."
)
@options.path("-json_file_output", metavar="FILE", help="Write JSON.")
@click.option("-json_port", type=_PORT, metavar="N", help="Serve the JSON over HTTP.")
@click.option("-mjpeg_port", type=_PORT, metavar="N", help="Serve the drawn frames over HTTP.")
@click.option(
    "--host",
    metavar="ADDRESS",
    callback=options.not_an_option,
    help="Where the ports listen; 0.0.0.0 is everywhere.  [default: 127.0.0.1]",
)
@options.force
@flags.on_a_device
def demo(
    data: str,
    video: str | None,
    camera: int,
    ext_output: bool,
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
    **detection: Any,
) -> None:
    """Detect in a VIDEO file, a stream's address or a camera."""
    if out_filename and Path(out_filename).suffix.lower() not in VIDEO_CONTAINERS:
        raise click.UsageError(f"-out_filename ends in {', '.join(VIDEO_CONTAINERS)}.")
    described = read_data(data, needs_pictures=False)
    windows = None if dont_show or prefix else loading.windows_if_possible()
    source = _open(camera if video is None else video)
    destination = _destination(source, out_filename, force)
    outputs.prepare_drawings({source: destination})
    check_spares_inputs(json_file_output, [source.path], "-json_file_output")
    if prefix:
        prepare_folder(Path(f"{prefix}_").parent)

    def frame_file(number: int) -> Drawing:
        path, advice = f"{prefix}_{number:08}.jpg", choose_another("-prefix")
        origin = destination.source_hash, outputs.kind_for(source)
        return Drawing(path, force, advice, *origin, has_boxes=not dontdraw_bbox)

    with ExitStack() as stack:
        results = JsonArray(json_file_output, "-json_file_output", force, source.is_fleeting)
        stack.enter_context(results)
        json_server = _serve(stack, host, json_port, JSON_ARRAY, "JSON")
        frame_server = _serve(stack, host, mjpeg_port, MJPEG, "frames")
        predictor = loading.shown_predictor(described, **detection)
        predictor.warm_up(1 if isinstance(source, Live) else predictor.batch)
        failures, wants_pixels = Failures(), bool(windows or prefix or frame_server)
        sinks = (
            Recorder({source: destination}, failures, wants_pixels, not dontdraw_bbox),
            Entries(results, json_server),
            DrawnFrames(frame_server, frame_file if prefix else None, windows),
            Objects(ext_output, time_limit_sec or math.inf),
        )
        Loop(predictor, Selection(skip + 1), failures).run([source], sinks)
        failures.exit_if_any()


def _destination(source: VideoSource, name: str | None, force: bool) -> Destination:
    source_hash, flag = outputs.hasher(source), "-out_filename"
    if not name:
        return Destination(source_hash)
    identity = file_identity(Path(name))
    is_input = source.path and file_identity(source.path) == identity
    outputs.check_not_an_input(Path(name), source if is_input else None, False, force, flag)
    advice = choose_another(flag)
    drawing = Drawing(name, force, advice, source_hash, outputs.kind_for(source), is_named=True)
    return Destination(source_hash, drawing)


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
