"""`detector test` and `classifier predict`: one picture, or those that stdin names."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import click

from cldarknet.base.errors import CldarknetError, EndOfRun, file_errors
from cldarknet.base.output import MOVE_IT, Output, check_spares_inputs, prepare_folder, result_if
from cldarknet.base.text import stream_lines
from cldarknet.cli import console, options
from cldarknet.cli.darknet import flags, lines, loading
from cldarknet.cli.darknet.sinks import Entries
from cldarknet.cli.run.outputs import hasher
from cldarknet.cli.run.progress import Failures
from cldarknet.cli.run.result_files import JsonArray
from cldarknet.cli.run.saved_labels import check_hides_no_labels
from cldarknet.formats.data import read_data
from cldarknet.formats.labels import darknet_label_path
from cldarknet.formats.lists import entry_in
from cldarknet.formats.marks import Drawing
from cldarknet.media.images.reader import Pixels, read_image
from cldarknet.media.images.writer import write_image
from cldarknet.media.source import LazyImage, Source, SourceFrame
from cldarknet.media.window import Windows
from cldarknet.results.classifications import Classifications
from cldarknet.results.label_text import label_text
from cldarknet.stream.predictor import Predictor, Result
from cldarknet.stream.sinks import Found, Prediction

_DRAWING = Path("predictions.jpg")


@flags.command("test")
@flags.model_files
@click.argument("image", required=False)
@flags.thresh
@flags.nms
@flags.skipclasses
@flags.ext_output
@flags.letter_box
@flags.dont_show
@click.option("-save_labels", is_flag=True, help="Write each picture's label file.")
@options.path("-out", metavar="FILE", help="Write JSON.")
@options.force
@flags.on_a_device
def test(
    data: str,
    image: str | None,
    ext_output: bool,
    dont_show: bool,
    save_labels: bool,
    out: str | None,
    force: bool,
    **detection: Any,
) -> None:
    """Detect in IMAGE, or in each path on stdin, and draw predictions.jpg."""
    described = read_data(data, needs_pictures=False)
    check_spares_inputs(out, [Path(image) if image else None], "-out")
    results = JsonArray(out, "-out", force)
    # A window waits for a key, which must not hold up a script.
    is_watched = not dont_show and sys.stdin.isatty() and sys.stdout.isatty()
    windows = loading.windows_if_possible() if is_watched else None
    predictor = loading.shown_predictor(described, **detection)

    def report(found: Found) -> None:
        for line in lines.objects(found.result, ext_output):
            console.result(line)
        Entries(results).write(found)
        drawn = found.result.draw(found.image)
        _save_drawing(drawn, found.frame.source, force)
        if save_labels:
            _save_labels(found, force)
        if windows:
            _show(windows, drawn)

    with results:
        failures = _each_picture(image, predictor, report)
    failures.exit_if_any()


@flags.command("predict")
@flags.model_files
@click.argument("image", required=False)
@click.option(
    "-t",
    "top",
    type=click.IntRange(0),
    metavar="N",
    help="Classes to print.  [default: DATA's top]",
)
@flags.on_a_device
def predict(data: str, image: str | None, **classification: Any) -> None:
    """Print the likeliest classes of IMAGE, or of each path on stdin."""
    predictor = loading.load_classifier(read_data(data, needs_pictures=False), **classification)

    def report(best: Prediction[Classifications]) -> None:
        console.result("\n".join(lines.classes(best.result)))

    _each_picture(image, predictor, report).exit_if_any()


def _each_picture(
    image: str | None, predictor: Predictor[Result], report: Callable[[Prediction[Result]], None]
) -> Failures:
    """In place of the loop, which would read ahead."""
    predictor.warm_up(1)
    failures = Failures()
    for index, name in enumerate(_asked_paths() if image is None else [image]):
        source = Source(name, "", Path(name))
        frame = SourceFrame(source, index, None, LazyImage(partial(read_image, name)))
        try:
            picture, began = frame.image.picture(), time.perf_counter()
            (found,) = predictor.submit([picture], ahead=False)()
            console.result(lines.timing(name, time.perf_counter() - began))
            report(Prediction(frame, picture, found))
        except CldarknetError as error:
            failures(error)
    return failures


def _asked_paths() -> Iterator[str]:
    """Nothing is read ahead, so another program can wait for the prompt and answer it."""
    lines = stream_lines(sys.stdin.buffer)
    while True:
        console.result("Enter Image Path: ", end="")
        if (line := next(lines, None)) is None:
            return
        if "\0" in line:
            raise CldarknetError("stdin is not a list of paths in UTF-8.")
        if name := entry_in(line):
            yield name


def _save_drawing(pixels: Pixels, source: Source, force: bool) -> None:
    with file_errors("write", _DRAWING):
        if not force and _DRAWING.exists() and _DRAWING.samefile(source.name):
            raise CldarknetError(f"{source.name} is the input. To draw over it, add --force.")
    write_image(Drawing(_DRAWING, force, MOVE_IT, hasher(source), is_named=True), pixels)


def _save_labels(found: Found, force: bool) -> None:
    image = Path(found.frame.source.name)
    path, text = darknet_label_path(image), label_text(found.result, found.picture.size, 4)
    if not path.exists():
        check_hides_no_labels({image: path}, "Leave out -save_labels.")
    is_the_same = result_if(lambda earlier: earlier.read_bytes().split() == text.encode().split())
    advice = "It holds other labels. To replace them, add --force."
    output = Output(path, force, advice, is_the_same)
    prepare_folder(path.parent)
    output.write(text)


def _show(windows: Windows, pixels: Pixels) -> None:
    with suppress(EndOfRun):
        windows.show("predictions", pixels, with_rate=False)
        windows.wait_until(math.inf)
    windows.close()
