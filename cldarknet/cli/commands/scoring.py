"""`cldarknet map`."""

from collections.abc import Sequence
from pathlib import Path

import click

from cldarknet.cli import console, options
from cldarknet.cli.arguments import Arguments, data_and_model, sort_arguments
from cldarknet.cli.run.json_files import JsonLines
from cldarknet.cli.run.outputs import drawing_of_set
from cldarknet.data.reader import describe, read_dataset
from cldarknet.evaluation import matching, metrics, plots
from cldarknet.evaluation.evaluation import judge
from cldarknet.formats.data import DataFile
from cldarknet.graph.model import Model
from cldarknet.models.catalogue import find_model
from cldarknet.runtime.selection import select_device
from cldarknet.tasks.detector import Detector


@click.command("map")
@click.argument("positional", metavar="DATA [MODEL | CFG WEIGHTS]", nargs=-1, required=True)
@options.model
@click.option("--weights", metavar="FILE", help="In place of the named model's own.")
@click.option("--names", metavar="FILE", help="The model's class names, to match with DATA's.")
@options.size
@click.option("--thresh", type=options.FRACTION, default=0.25, help="For precision and recall.")
@options.path("--output", metavar="DIR", default="predictions", help="For the plots.")
@click.option("--no-save", is_flag=True, help="Draw no plots.")
@options.json_file
@options.device
@options.precision
@options.force
def map_command(
    positional: tuple[str, ...],
    size: tuple[int, int] | None,
    thresh: float,
    output: str,
    no_save: bool,
    json_path: str | None,
    device: str | None,
    precision: str,
    force: bool,
    **files: str | None,
) -> None:
    """Score a detector on DATA's valid pictures: Darknet's mAP@0.5 and COCO's mAP@0.5:0.95.

    Classes are matched by name where both DATA and the model have names, and otherwise by number.
    """
    data, given = _sorted_arguments(positional, **files)
    if given.lacks_a_file:
        raise click.UsageError(
            "name a model with --model, an .onnx file, or a cfg and its weights."
        )
    if given.is_default:
        console.note("Scoring the built-in model, for PASCAL VOC. --model names another.", "dim")
    describe(data)  # its mistakes, and the device's, come before a download
    chosen = select_device(device)
    model = given.load("detect", size)
    dataset = read_dataset(
        data, ["valid"], task=model.task, classes=model.classes, model_names=given.names
    )
    matched = _match(dataset.description, model, given)
    labels, classes = matched.names, len(matched.names)
    dataset.stop_at_errors()
    examples = dataset.valid
    json_lines = JsonLines(json_path, force)
    plot_names = () if no_save else ("precision_recall.png", "confusion.png")
    drawings = [drawing_of_set(Path(output, name), data, force) for name in plot_names]
    detector = Detector(model, device=chosen, precision=precision)
    console.note(f"Using {detector.device} on {console.count(len(examples), 'picture')}.", "dim")
    judged = matched.renumbered(judge(detector, examples))
    scores = metrics.score(judged, classes)

    entries = [
        {"label": name, "ap50": one.ap50(), "ap50_95": one.ap50_95, "truths": one.truths}
        for name, one in zip(labels, scores.classes, strict=True)
    ]
    with json_lines:
        json_lines.write({"map50": scores.map50(), "map50_95": scores.map50_95, "classes": entries})
    if not json_lines.is_stdout:
        _print_scores(scores, labels, thresh)
    if drawings:
        curves, confusion = drawings
        plots.plot_precision_recall(curves, scores, labels)
        table = metrics.confusion(judged, classes, thresh)
        plots.plot_confusion(confusion, table, labels, thresh)
        console.say_what_is_kept(drawings)
        console.note(f"Saved {curves.path.name} and {confusion.path.name} in {output}.", "dim")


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


def _match(data: DataFile, model: Model, given: Arguments) -> matching.Matching:
    if given.names or not given.weights:
        return matching.by_name(data, model.labels, model.name)
    if given.cfg:
        return matching.for_weights(data, model.classes, given.cfg, given.weights)
    return matching.for_other_weights(data, find_model(model.name), given.weights)


def _print_scores(scores: metrics.Scores, names: list[str], thresh: float) -> None:
    def row(name: str, truths: int, hits: int, false: int, *aps: float) -> list[str]:
        shares = hits / max(hits + false, 1), hits / max(truths, 1), *aps
        return [name, f"{truths:,}", *(f"{share:.3f}" for share in shares)]

    counts = [(one.truths, *one.counts(thresh)) for one in scores.classes]
    rows = [
        row(name, *own, one.ap50(), one.ap50_95)
        for name, own, one in zip(names, counts, scores.classes, strict=True)
    ]
    truths, hits, false = map(sum, zip(*counts, strict=True))
    rows.append(row("All", truths, hits, false, scores.map50(), scores.map50_95))
    console.print_table(
        ["Class", ">Truths", ">Precision", ">Recall", ">AP@0.5", ">AP@0.5:0.95"], rows
    )
    others = f"Precision, recall and the average IoU, {scores.average_iou(thresh):.3f}, are at"
    console.result(f"mAP@0.5 is {scores.map50():.4f}. {others} {thresh:g}.")
    if absent := sum(not one.truths for one in scores.classes):
        console.note(f"Classes without truths count as 0 in it, as in Darknet: there are {absent}.")
