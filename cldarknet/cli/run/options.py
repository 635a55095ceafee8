"""The options that `detect`, `faces` and `classify` share, and the run that they describe."""

from collections.abc import Callable, Sequence
from typing import Any

import click

from cldarknet.base.ranks import Ranks
from cldarknet.cli import console, options
from cldarknet.cli.launching import joined
from cldarknet.cli.run.job import Job
from cldarknet.cli.run.outputs import Outputs
from cldarknet.cli.run.zone_options import zone_options
from cldarknet.runtime.selection import DeviceSpec, select_for_rank
from cldarknet.stream.loop import Selection
from cldarknet.stream.predictor import Predictor
from cldarknet.stream.zoning import Zoning

# Given a device and whether to track, it returns the predictor and a sentence about it.
Prepare = Callable[[DeviceSpec, bool], tuple[Predictor[Any], str]]

_COUNT = click.IntRange(1)


every_option = click.option(
    "--every",
    type=options.FloatRange(0.001, 10**6),
    metavar="SECONDS",
    help="Fetch a snapshot address again and again.",
)
frame_options = options.all_of(
    click.option("--stride", type=_COUNT, metavar="N", default=1, help="Take every Nth frame."),
    click.option("--max-frames", type=_COUNT, metavar="N", help="Stop each source after N frames."),
    click.option(
        "--reconnect",
        type=options.FloatRange(0),
        metavar="SECONDS",
        default=30.0,
        help="How long a live source may be away.",
    ),
    every_option,
)
job_options = options.all_of(
    options.devices,
    click.option("--track", is_flag=True, help="Give objects ids that last from frame to frame."),
    zone_options(),
    frame_options,
    options.path("--output", metavar="PATH", help="A folder, or one file.  [default: predictions]"),
    click.option("--blur", is_flag=True, help="Hide what is found, instead of drawing boxes."),
    click.option("--no-save", is_flag=True, help="Save no drawn pictures or video."),
    click.option("--clips", is_flag=True, help="Save video only around events."),
    options.json_file,
    options.path("--csv", "csv_path", metavar="FILE|-", help="Write a row for each object."),
    click.option("--save-crops", is_flag=True, help="Save each object's picture; a track's best."),
    click.option("--save-labels", is_flag=True, help="Write a set to correct and to train on."),
    click.option("--show", is_flag=True, help="Show the results in a window; q or Esc closes it."),
    options.force,
)


def run_job(
    sources: Sequence[str],
    prepare: Prepare,
    title: str = "Detecting",
    *,
    device: str | None,
    stride: int,
    max_frames: int | None,
    reconnect: float,
    every: float | None,
    track: bool = False,
    zoning: Zoning | None = None,
    **outputs: Any,
) -> None:
    with joined(device) as comm:
        ranks = Ranks(comm)
        with ranks.together():
            selection = Selection(stride, max_frames, reconnect, every)
            job = Job(sources, selection, Outputs(**outputs), ranks, track, zoning or Zoning())
            own = select_for_rank(device, ranks) if comm else device
            predictor, sentence = prepare(own, job.tracks)
        console.share_warnings(ranks)
        console.note(f"Using {console.devices(predictor.device, ranks)}. {sentence}", "dim")
        job.run(predictor, title)
