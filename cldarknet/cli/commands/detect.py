"""`cldarknet detect`."""

from dataclasses import replace
from typing import Any

import click

from cldarknet.base.display import tracked
from cldarknet.cli.arguments import Arguments
from cldarknet.cli.detector_options import DetectorOptions, detector_options
from cldarknet.cli.run.options import job_options, run_job
from cldarknet.runtime.selection import DeviceSpec
from cldarknet.stream.predictor import Predictor


@click.command()
@click.argument("positional", metavar="[MODEL | CFG WEIGHTS] [NAMES] SOURCE...", nargs=-1)
@detector_options
@job_options
def detect(given: Arguments, wanted: DetectorOptions, **shared: Any) -> None:
    """Find objects in pictures and video, print them, and save copies with the boxes drawn.

    MODEL is an .onnx file, or a name from `cldarknet models`. A SOURCE is a picture, a video, a
    folder, a glob, a .txt list, a camera's number or a stream's address. Model files and sources
    may come in any order. Cameras and live streams are saved only with --output.
    """
    given.check_sources()

    def prepare(device: DeviceSpec, track: bool) -> tuple[Predictor[Any], str]:
        detector, sentence = wanted.load(given, device)
        predictor = replace(
            wanted.predictor(detector, track),
            follow_tiles=lambda tiles: tracked(tiles, "Tiles", len(tiles)),
        )
        return predictor, sentence

    run_job(given.sources, prepare, **shared)
