"""`cldarknet detect`."""

from collections.abc import Sequence
from dataclasses import replace

import click

from cldarknet.cli import console, options
from cldarknet.cli.arguments import Arguments, sort_arguments
from cldarknet.cli.job import Job, Outputs
from cldarknet.cli.launching import joined
from cldarknet.detect.detector import Detector, search_with
from cldarknet.detect.streaming import Selection
from cldarknet.errors import did_you_mean
from cldarknet.ranks import Ranks
from cldarknet.runtime.devices import select_for_rank

_FRACTION, _COUNT = click.FloatRange(0, 1), click.IntRange(1)


@click.command()
@click.argument("positional", metavar="[CFG WEIGHTS [NAMES]] SOURCE...", nargs=-1)
@click.option("--model", metavar="NAME", help="From `cldarknet models`.  [default: built in]")
@click.option("--cfg", metavar="FILE", help="A Darknet cfg.")
@click.option("--weights", metavar="FILE", help="Its weights.")
@click.option("--names", metavar="FILE", help="Class names, one to a line.")
@click.option("--thresh", type=_FRACTION, default=0.25, help="Keep scores above this.")
@click.option("--nms", type=_FRACTION, default=0.45, help="The overlap that drops a box; 0: none.")
@options.size
@click.option("--letterbox/--stretch", default=None, help="Keep proportions, or not.")
@click.option("--classes", metavar="NAME,...", help="Report only these, by name or number.")
@click.option("--tile", is_flag=True, help="Also look piece by piece, for small objects.")
@click.option("--track", is_flag=True, help="Give objects ids that last from frame to frame.")
@click.option("--stride", type=_COUNT, metavar="N", default=1, help="Take every Nth frame.")
@click.option("--max-frames", type=_COUNT, metavar="N", help="Stop each source after N frames.")
@click.option(
    "--reconnect",
    type=click.FloatRange(0),
    metavar="SECONDS",
    default=30.0,
    help="How long a live source may be away.",
)
@options.devices
@options.precision
@click.option("--batch", type=_COUNT, metavar="N", help="Pictures at a time.")
@click.option(
    "--output",
    metavar="PATH",
    callback=options.not_an_option,
    help="A folder, or one file.  [default: predictions]",
)
@click.option("--no-save", is_flag=True, help="Save no drawn pictures or video.")
@options.json_file
@click.option("--save-labels", is_flag=True, help="Write Darknet label files to the output.")
@click.option("--show", is_flag=True, help="Show the results in a window; q or Esc closes it.")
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
    track: bool,
    stride: int,
    max_frames: int | None,
    reconnect: float,
    device: str | None,
    precision: str,
    batch: int | None,
    output: str | None,
    no_save: bool,
    json_path: str | None,
    save_labels: bool,
    show: bool,
    force: bool,
) -> None:
    """Find objects in pictures and video, print them, and save copies with the boxes drawn.

    A SOURCE is a picture, a video, a folder, a glob, a .txt list, a camera's number or a stream's
    address. Model files and sources may come in any order. Cameras and live streams are saved only
    with --output.
    """
    given = sort_arguments(positional, model=model, cfg=cfg, weights=weights, names=names)
    _check_complete(given)
    outputs = Outputs(output, not no_save, save_labels, json_path, show, force)
    with joined(device) as comm:
        ranks = Ranks(comm)
        with ranks.together():
            job = Job(
                given.sources, Selection(stride, max_frames, reconnect), outputs, ranks, track
            )
            detector = Detector(
                given.model,
                cfg=given.cfg,
                weights=given.weights,
                names=given.names,
                device=select_for_rank(device, ranks) if comm else device,
                precision=precision,
                letterbox=letterbox,
                size=size,
            )
            if given.is_default and given.names is None:
                _introduce(detector)
            search = search_with(detector, thresh, nms, batch, tile, track)
            if classes is not None:
                search = replace(search, classes=_class_ids(classes, detector.names))
        _announce(detector, ranks)
        job.run(search)


def _check_complete(given: Arguments) -> None:
    if given.lacks_a_file:
        missing = "--cfg" if given.cfg is None else "--weights"
        problem = f"a cfg and its weights go together, but {missing} is missing."
        raise click.UsageError(f"{problem} A file with an unusual suffix needs that option.")
    if not given.sources:
        hint = f" {given.names} is taken as class names." if given.names else ""
        raise click.UsageError(f"name a picture, a video, a camera or another SOURCE.{hint}")


def _class_ids(classes: str, names: Sequence[str]) -> list[int]:
    ids, folded = [], [name.casefold() for name in names]
    for word in filter(None, (word.strip().casefold() for word in classes.split(","))):
        by_name = [number for number, name in enumerate(folded) if name == word]
        by_number = [number for number in range(len(names)) if str(number) == word]
        if not by_name and not by_number:
            hint = " Give --names to use names." if names[0] == "0" else did_you_mean(word, names)
            raise click.UsageError(f"the model has no class {word!r}.{hint}")
        ids += by_name or by_number
    if not ids:
        raise click.UsageError("--classes names no class.")
    return ids


def _introduce(built_in: Detector) -> None:
    known = f"{len(built_in.names)} classes: {', '.join(built_in.names)}"
    console.note(f"The built-in model knows {known}. --model yolov4-tiny knows 80.", "dim")


def _announce(detector: Detector, ranks: Ranks) -> None:
    width, height = detector.size
    mode = "letterboxed" if detector.letterbox else "stretched"
    devices = console.devices(detector.device, ranks)
    console.note(f"Using {devices}. Pictures are {mode} to {width}x{height}.", "dim")
