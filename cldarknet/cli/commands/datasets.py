"""The commands that prepare a data set: `init`, `check` and `anchors`."""

import os
import shutil
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import click
from click.core import ParameterSource

from cldarknet.base.errors import CldarknetError, StrPath, harmless, logger, printable
from cldarknet.base.output import Output, choose_another, prepare_folder
from cldarknet.base.shell import command_line
from cldarknet.cli import console, options
from cldarknet.cli.arguments import Arguments, data_and_model
from cldarknet.cli.run.outputs import drawing_of_set
from cldarknet.data.anchors import fit_anchors
from cldarknet.data.dataset import Dataset, Example, class_names
from cldarknet.data.mirroring import keep_sides, mirrored_class
from cldarknet.data.project import explore, make_project
from cldarknet.data.reader import describe, read_dataset
from cldarknet.data.split import copies_across
from cldarknet.formats.lists import as_entry
from cldarknet.media.images.writer import write_image
from cldarknet.models.catalogue import find_model
from cldarknet.models.darknet.architecture import Architecture
from cldarknet.models.darknet.start import starting_weights
from cldarknet.runtime.selection import select_device
from cldarknet.train.augment.preview import sample_sheet
from cldarknet.train.diagnosis import obstacles, small_boxes
from cldarknet.train.fitting import anchors_text, box_sizes, fittable_heads, fitted_cfg

log = logger(__name__)

_USUAL_MODEL = "yolov4-tiny"


@click.command()
@click.argument("folder")
@click.option(
    "--model", metavar="NAME", help=f"The model to start from.  [default: {_USUAL_MODEL}]"
)
@click.option("--cfg", metavar="FILE", help="Or a cfg of your own.")
@click.option("--weights", metavar="FILE", help="Start from these, and download nothing.")
@options.path("--name", default="my", help="How the new files are called.")
@click.option("--names", metavar="FILE", help="Class names, if the folder has none.")
@options.size
@click.option("--force", is_flag=True, help="Replace files of that name.")
def init(
    folder: str,
    model: str | None,
    cfg: str | None,
    weights: str | None,
    name: str,
    names: str | None,
    size: tuple[int, int] | None,
    force: bool,
) -> None:
    """Write the cfg, data, names and start weights for a FOLDER of labelled photos."""
    if model and cfg:
        raise click.UsageError("give a model's name or a cfg, but not both.")
    named = find_model(model or _USUAL_MODEL)
    architecture, here = Architecture(cfg or named.cfg, size), Path(name).parent
    fittable_heads(architecture)
    if weights:
        try:
            starting_weights(architecture, weights, 0)
        except CldarknetError as error:
            raise CldarknetError(f"{error}\nName their network with --model or --cfg.") from error
    # A letterbox scales each picture by its own shape, which only decoding tells.
    found = make_project(explore(Path(folder), names, architecture.letterbox), Path(folder))
    text, steps = fitted_cfg(architecture, found.names, found.train)
    if too_small := small_boxes(architecture, [*found.train, *found.valid]):
        log.warning(f"{too_small} --size sets it.")
    if name_with_a_side := mirrored_class(found.names):
        console.note(f"The cfg has flip=0, since a mirror changes {name_with_a_side!r}.", "dim")
    train, valid = found.lists or (Path(f"{name}.train.txt"), Path(f"{name}.valid.txt"))
    paths = {"train": train, "valid": valid, "names": Path(f"{name}.names")}
    if not found.valid:
        del paths["valid"]
    entries = {key: _seen_from(here, path) for key, path in paths.items()}
    data = {"classes": len(found.names), **entries, "backup": "backup"}
    texts = {
        Path(f"{name}.cfg"): text,
        Path(f"{name}.data"): "".join(f"{key} = {value}\n" for key, value in data.items()),
        Path(f"{name}.names"): "".join(f"{label}\n" for label in found.names),
    }
    for path, examples in ((train, found.train), (valid, found.valid)):
        if examples and not found.lists:
            texts[path] = "".join(f"{_seen_from(here, example.image)}\n" for example in examples)
    start = [Path(f"{name}.start.weights")] if weights or not cfg else []
    outputs = {path: Output(path, force, choose_another("--name")) for path in (*texts, *start)}

    prepare_folder(here)
    with ExitStack() as files:  # all of them or none
        for path in start:
            source = weights or named.fetch()
            shutil.copyfile(source, files.enter_context(outputs[path].writing()))
        for path, content in texts.items():
            files.enter_context(outputs[path].writing()).write_text(content, encoding="utf-8")
    _print_counts(found.names, found.train, found.valid)
    counts = (
        f"{len(found.train):,} pictures train and {len(found.valid):,} validate ({found.split})"
    )
    console.result(printable(f"{counts}. Training takes {steps:,} steps. Next:"))
    command = ["cldarknet", "train", f"{name}.data", f"{name}.cfg", *map(str, start)]
    console.result(printable(f"  {command_line(command)}"))


@click.command()
@click.argument("positional", metavar="DATA [CFG]", nargs=-1, required=True)
@options.path("--output", metavar="FILE", default="predictions/samples.jpg", help="The sheet.")
@click.option("--names", "names_file", metavar="FILE", help="Class names, for a folder.")
@options.device
@options.force
def check(
    positional: tuple[str, ...],
    output: str,
    names_file: str | None,
    device: str | None,
    force: bool,
) -> None:
    """List every problem of a data set, and draw samples as the cfg augments them.

    DATA is a .data or data.yaml file, or a folder as `init` takes it.
    """
    data, given = data_and_model(positional)
    if Path(output).suffix.lower() not in (".jpg", ".jpeg", ".png"):
        raise click.UsageError("--output ends in .jpg or .png.")
    architecture = Architecture(_cfg_of(given))
    dataset = _checked(data, names_file, architecture, given.cfg)
    names, train, valid = dataset.names, dataset.train, dataset.valid
    dataset.problems.extend(copies_across(train, valid))
    dataset.problems.extend(obstacles(architecture, names, train, valid))
    keep_sides(architecture.net, names)
    _print_counts(names, train, valid)
    problems = dict.fromkeys(dataset.problems)
    for problem in problems:
        console.result(harmless(f"{'Error' if problem.is_error else 'Warning'}: {problem.text}"))
    errors = sum(problem.is_error for problem in problems)
    tally = f"{console.count(errors, 'error')}, {console.count(len(problems) - errors, 'warning')}"
    console.result(f"{console.count(len(train) + len(valid), 'picture')}: {tally}.")
    drawable = (
        e for e in train or valid if e.size != (0, 0) and (architecture.heads or len(e.boxes))
    )
    if examples := list(drawable):
        origin = click.get_current_context().get_parameter_source("output")
        sheet = drawing_of_set(Path(output), data, force, origin != ParameterSource.DEFAULT)
        write_image(sheet, sample_sheet(architecture, examples, names, select_device(device)))
        console.say_what_is_kept([sheet])
        cfg = Path(architecture.cfg).name
        console.note(f"Saved samples, augmented as in {cfg}, as {sheet.path}.", "dim")
    if errors:
        raise SystemExit(1)


@click.command()
@click.argument("positional", metavar="DATA [CFG]", nargs=-1, required=True)
@click.option(
    "--count", type=click.IntRange(1, 100), metavar="N", help="[default: the cfg's, or 6]"
)
@options.size
def anchors(positional: tuple[str, ...], count: int | None, size: tuple[int, int] | None) -> None:
    """Cluster the training boxes' sizes into anchors, in the unit of the cfg's heads."""
    data, given = data_and_model(positional)
    architecture = Architecture(_cfg_of(given), size)
    dataset = read_dataset(data, ["train"])
    dataset.stop_at_errors()
    examples = dataset.train
    shape, heads = architecture.input, fittable_heads(architecture)
    count = count or heads[-1].section.integer("num", 1)
    fitted, overlap = fit_anchors(box_sizes(examples, (shape.width, shape.height)), count)
    console.result(f"anchors = {anchors_text(fitted, heads[-1], shape.width)}")
    console.note(
        f"At {shape.width}x{shape.height}; their mean IoU with the boxes is {overlap:.2f}."
    )


def _checked(
    data: str, names_file: str | None, architecture: Architecture, cfg: str | None
) -> Dataset:
    described, classes = describe(data), architecture.classes if cfg else None
    if os.path.isdir(data):  # noqa: PTH112
        if not architecture.heads:
            raise click.UsageError("for a classifier, give a .data file with `train` and `labels`.")
    elif names_file:
        raise click.UsageError(f"--names is for a folder. {data} gives its own.")
    if described.is_for_classifier and not cfg:
        raise click.UsageError(f"{data} is for a classifier, so name its cfg too.")
    if classes:
        class_names(described, classes, cfg)
    task = None if architecture.heads else "classify"
    return read_dataset(
        data, ["train", "valid"], decode=True, names=names_file, task=task, classes=classes
    )


def _cfg_of(given: Arguments) -> StrPath:
    return given.cfg or find_model(given.model or _USUAL_MODEL).cfg


def _seen_from(folder: Path, path: Path) -> str:
    return as_entry(str(path) if path.is_absolute() else os.path.relpath(path, folder))


def _print_counts(names: Sequence[str], train: Sequence[Example], valid: Sequence[Example]) -> None:
    counts = [Counter(int(row[0]) for e in part for row in e.boxes) for part in (train, valid)]
    rows = [(k, name, *(f"{part[k]:,}" for part in counts)) for k, name in enumerate(names)]
    console.print_table([">#", "Class", ">Train", ">Valid"], rows)
