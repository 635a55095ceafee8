"""`cldarknet map`."""

import os
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import click

from cldarknet.base.output import check_spares_inputs, choose_another
from cldarknet.cli import console, options
from cldarknet.cli.arguments import Arguments, data_and_model, sort_arguments
from cldarknet.cli.run.inputs import given_files
from cldarknet.cli.run.outputs import drawing_of_set
from cldarknet.cli.run.result_files import JsonLines
from cldarknet.data.dataset import SPLITS, Split
from cldarknet.data.reader import describe
from cldarknet.evaluation.evaluator import Evaluator
from cldarknet.evaluation.report import advice, coco_results, curves, page, plots
from cldarknet.evaluation.result import Evaluation
from cldarknet.formats.coco_results import results_file
from cldarknet.formats.marks import Drawing
from cldarknet.runtime.selection import select_device
from cldarknet.tasks.detector import Detector

_SAVED = "report.html", "precision_recall.png", "confusion.png"


@click.command("map")
@click.argument("positional", metavar="DATA [MODEL | CFG WEIGHTS]", nargs=-1, required=True)
@options.model
@click.option("--weights", metavar="FILE", help="In place of the named model's own.")
@click.option("--names", metavar="FILE", help="The model's class names, to match with DATA's.")
@options.size
@click.option("--split", type=click.Choice(SPLITS), default="valid", help="The pictures to score.")
@click.option(
    "--classes", metavar="NAME,...", multiple=True, help="Score only these of DATA's classes."
)
@click.option(
    "--thresh", type=options.FRACTION, default=0.25, help="For precision, recall and errors."
)
@options.path("--output", metavar="DIR", default="predictions", help="For the report and plots.")
@click.option("--no-save", is_flag=True, help="Save no report and no plots.")
@options.json_file
@options.path(
    "--coco-results", "coco_path", metavar="FILE", help="Write the detections for pycocotools."
)
@options.device
@options.precision
@options.force
def map_command(
    positional: tuple[str, ...],
    size: tuple[int, int] | None,
    split: Split,
    classes: tuple[str, ...],
    thresh: float,
    output: str,
    no_save: bool,
    json_path: str | None,
    coco_path: str | None,
    device: str | None,
    precision: str,
    force: bool,
    **files: str | None,
) -> None:
    """Score a detector on labelled pictures, and report what goes wrong and which threshold to use.

    DATA is a folder, a COCO file, a .data file or a data.yaml. Classes are matched by name where
    both DATA and the model have names, and otherwise by number.
    """
    data, given = _sorted_arguments(positional, **files)
    if given.lacks_a_file:
        raise click.UsageError(
            "name a model with --model, an .onnx file, or a cfg and its weights."
        )
    if coco_path == "-" or (coco_path and json_path and _is_one_file(coco_path, json_path)):
        raise click.UsageError("--coco-results needs a file of its own.")
    if given.is_default:
        console.note("Scoring the built-in model, for PASCAL VOC. --model names another.", "dim")
    describe(data)  # its mistakes, and the device's, come before a download
    chosen = select_device(device)
    model = given.load("detect", size)
    evaluator = Evaluator(model, data, split, classes or None)
    for option, name in (("--json", json_path), ("--coco-results", coco_path)):
        check_spares_inputs(name, chain(evaluator.inputs, given_files(option)), option)
    json_lines = JsonLines(json_path, force)
    coco_file = coco_path and results_file(Path(coco_path), force, choose_another("--coco-results"))
    drawings = [] if no_save else [drawing_of_set(Path(output, one), data, force) for one in _SAVED]
    detector = Detector(model, device=chosen, precision=precision)
    pictures = console.count(len(evaluator.examples), "picture")
    if not evaluator.dataset.split_source:
        pictures += ", the whole set"
    console.note(f"Using {detector.device} on {pictures}.", "dim")
    result = evaluator.run(detector, thresh)

    with json_lines:
        json_lines.write(result.to_dict())
    if not json_lines.is_stdout:
        _print_classes(result)
        _print_summary(result)
    if coco_file:
        coco_results.write(coco_file, result.analysis)
    if drawings:
        _save(result, *drawings)


def _is_one_file(name: str, other: str) -> bool:
    return os.path.realpath(name) == os.path.realpath(other)


def _sorted_arguments(
    positional: Sequence[str], model: str | None, weights: str | None, names: str | None
) -> tuple[str, Arguments]:
    """A .names file may also stand among the others, as for `detect`."""
    lists = [one for one in positional if one.lower().endswith(".names")]
    data, given = data_and_model([one for one in positional if one not in lists], model)
    files = [one for one in (given.weights, *lists) if one]
    return data, sort_arguments(
        files, model=given.model, cfg=given.cfg, weights=weights, names=names
    )


def _print_classes(result: Evaluation) -> None:
    rows = [
        (c.label, c.truths, c.precision, c.recall, c.ap50, c.ap50_95, c.best_thresh)
        for c in result.classes
    ]
    means = result.precision, result.recall, result.map50, result.map50_95, result.best_thresh
    rows.append(("All", sum(one.truths for one in result.classes), *means))
    console.print_table(
        ["Class", ">Truths", ">Precision", ">Recall", ">AP@0.5", ">AP@0.5:0.95", ">Best thresh"],
        (
            (
                label,
                f"{truths:,}",
                *(advice.score_text(score if truths else None) for score in scores),
                advice.score_text(best, digits=2),
            )
            for label, truths, *scores, best in rows
        ),
    )


def _print_summary(result: Evaluation) -> None:
    console.result("")
    console.print_table(
        ["Shape", ">mAP@0.5", ">mAP@0.5:0.95", ">Small", ">Medium", ">Large"],
        ((title, *map(advice.score_text, scores)) for title, scores in advice.score_rows(result)),
    )
    others = f"Precision, recall and the average IoU, {result.average_iou:.3f}, are at"
    errors = ", ".join(f"{n:,} {kind.replace('_', ' ')}" for kind, n in result.errors.items())
    console.result(f"\nmAP@0.5 is {result.map50:.4f}. {others} {result.thresh:g}.")
    console.result(f"Errors at {result.thresh:g}: {errors}.")
    console.result(" ".join(advice.verdict(result)))
    if absent := sum(not one.truths for one in result.classes):
        console.note(f"Classes without truths are left out of the means: there are {absent:,}.")


def _save(result: Evaluation, report: Drawing, curve_plot: Drawing, table_plot: Drawing) -> None:
    analysis, labels = result.analysis, [one.label for one in result.classes]
    page.write_report(report, result)
    plots.plot_precision_recall(curve_plot, curves.by_class(analysis), result.map50)
    plots.plot_confusion(table_plot, analysis.confusion, labels, result.thresh)
    console.say_what_is_kept((report, curve_plot, table_plot))
    plotted = f"{curve_plot.path.name} and {table_plot.path.name}"
    console.note(f"Saved {plotted} in {report.path.parent}.", "dim")
    console.note(f"The report is {report.path}.")
