"""The commands that prepare a data set: `init`, `check` and `anchors`."""

import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import click
import numpy as np
from click.core import ParameterSource

from cldarknet.base.errors import CldarknetError, StrPath, harmless, logger, printable
from cldarknet.base.output import Output, choose_another, prepare_folder
from cldarknet.base.shell import command_line
from cldarknet.cli import console, options
from cldarknet.cli.arguments import Arguments, data_and_model
from cldarknet.cli.run.outputs import drawing_of_set
from cldarknet.data import summary
from cldarknet.data.anchors import fit_anchors
from cldarknet.data.dataset import SPLITS, Dataset, Example, class_names
from cldarknet.data.labels.names import other_order
from cldarknet.data.mirroring import keep_sides, mirrored_class
from cldarknet.data.project import make_project, project_files
from cldarknet.data.reader import describe, read_dataset, read_for_anchors
from cldarknet.data.split import copies_across, pictures_per_class
from cldarknet.media.images.writer import write_image
from cldarknet.models.catalogue import find_model
from cldarknet.models.darknet.architecture import Architecture
from cldarknet.models.darknet.start import starting_weights
from cldarknet.runtime.selection import select_device
from cldarknet.train.augment.preview import sample_sheet
from cldarknet.train.config import TrainConfig
from cldarknet.train.diagnosis import obstacles, small_boxes
from cldarknet.train.estimate import estimate_seconds, roughly
from cldarknet.train.fitting import anchors_text, box_sizes, fittable_heads, fitted_cfg

log = logger(__name__)

_USUAL_MODEL = "yolov4-tiny"


@click.command()
@click.argument("data")
@click.option(
    "--model", metavar="NAME", help=f"The model to start from.  [default: {_USUAL_MODEL}]"
)
@click.option("--cfg", metavar="FILE", help="Or a cfg of your own.")
@click.option("--weights", metavar="FILE", help="Start from these, and download nothing.")
@options.path("--name", default="my", help="How the new files are called.")
@click.option("--names", metavar="FILE", help="Class names, if the set has none.")
@options.size
@options.device
@click.option("--force", is_flag=True, help="Replace files of that name.")
def init(
    data: str,
    model: str | None,
    cfg: str | None,
    weights: str | None,
    name: str,
    names: str | None,
    size: tuple[int, int] | None,
    device: str | None,
    force: bool,
) -> None:
    """Write the cfg, data, names and start weights for a labelled set.

    DATA is a folder, a COCO file, a .data file or a data.yaml.
    """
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
    dataset, how = make_project(read_dataset(data, names=names))
    classes, train, valid = dataset.names, dataset.train, dataset.valid
    text, steps = fitted_cfg(architecture, classes, train)
    if too_small := small_boxes(architecture, [*train, *valid]):
        log.warning(f"{too_small} --size sets it.")
    if name_with_a_side := mirrored_class(classes):
        console.note(f"The cfg has flip=0, since a mirror changes {name_with_a_side!r}.", "dim")
    texts = {Path(f"{name}.cfg"): text, **project_files(dataset, name)}
    start = [Path(f"{name}.start.weights")] if weights or not cfg else []
    outputs = {path: Output(path, force, choose_another("--name")) for path in (*texts, *start)}

    prepare_folder(here)
    with ExitStack() as files:  # all of them or none
        for path in start:
            source = weights or named.fetch()
            shutil.copyfile(source, files.enter_context(outputs[path].writing()))
        for path, content in texts.items():
            files.enter_context(outputs[path].writing()).write_text(content, encoding="utf-8")
    _print_summary(dataset, architecture)
    counts = f"{len(train):,} pictures train and {len(valid):,} validate ({how})"
    if dataset.test:
        counts += f", and {len(dataset.test):,} are kept for `map --split test`"
    console.result(printable(f"{counts}. Training takes {steps:,} steps. Next:"))
    command = ["cldarknet", "train", f"{name}.data", f"{name}.cfg", *map(str, start)]
    console.result(printable(f"  {command_line(command)}"))
    _print_estimate(Path(f"{name}.cfg"), train, device)


@click.command()
@click.argument("positional", metavar="DATA [CFG]", nargs=-1, required=True)
@options.path("--output", metavar="FILE", default="predictions/samples.jpg", help="The sheet.")
@click.option("--names", "names_file", metavar="FILE", help="Class names, if the set has none.")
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

    DATA is a folder, a COCO file, a .data file or a data.yaml.
    """
    data, given = data_and_model(positional)
    if Path(output).suffix.lower() not in (".jpg", ".jpeg", ".png"):
        raise click.UsageError("--output ends in .jpg or .png.")
    architecture = Architecture(_cfg_of(given))
    dataset = _checked(data, names_file, architecture, given.cfg)
    names, train, valid = dataset.names, dataset.train, dataset.valid
    dataset.problems.extend(copies_across(dataset))
    dataset.problems.extend(obstacles(architecture, names, train, valid))
    if given.cfg and architecture.heads:
        dataset.problems.extend(other_order(dataset.description, given.cfg, architecture.classes))
    keep_sides(architecture.net, names)
    _print_summary(dataset, architecture)
    problems = dict.fromkeys(dataset.problems)
    for problem in problems:
        console.result(harmless(f"{'Error' if problem.is_error else 'Warning'}: {problem.text}"))
    errors = sum(problem.is_error for problem in problems)
    tally = f"{console.count(errors, 'error')}, {console.count(len(problems) - errors, 'warning')}"
    console.result(f"{console.count(len(dataset.examples), 'picture')}: {tally}.")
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
    examples = read_for_anchors(data).examples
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
    if not (described.train or described.valid):
        if not architecture.heads:
            raise click.UsageError("for a classifier, give a .data file with `train` and `labels`.")
    elif names_file:
        raise click.UsageError(f"--names is for a folder or a COCO file. {data} gives its own.")
    if described.is_for_classifier and not cfg:
        raise click.UsageError(f"{data} is for a classifier, so name its cfg too.")
    if classes:
        class_names(described, classes, cfg)
    task = None if architecture.heads else "classify"
    return read_dataset(data, decode=True, names=names_file, task=task, classes=classes, cfg=cfg)


def _cfg_of(given: Arguments) -> StrPath:
    return given.cfg or find_model(given.model or _USUAL_MODEL).cfg


def _grid_of(architecture: Architecture) -> summary.Grid:
    shape = architecture.input
    sides = [layer.output.width for layer in architecture.layers if layer.output.width > 1]
    return summary.Grid(
        size=(shape.width, shape.height),
        letterbox=architecture.letterbox,
        cell=shape.width / max(head.input.width for head in architecture.heads),
        step=max(round(shape.width / min(sides, default=1)), 1),
    )


def _print_summary(dataset: Dataset, architecture: Architecture) -> None:
    """A row for each class, and then what follows from them."""
    names, examples = dataset.names, dataset.examples
    counts = {
        name: np.bincount(summary.class_ids_of(dataset.split(name)), minlength=len(names))
        for name in SPLITS
        if dataset.split(name)
    }
    ids, pictures = summary.class_ids_of(examples), pictures_per_class(examples)
    columns = {f">{name.title()}": [f"{count:,}" for count in own] for name, own in counts.items()}
    columns[">Share"] = [f"{n / max(len(ids), 1):.1%}" for n in np.bincount(ids, None, len(names))]
    sentences = [summary.balance(names, dataset.train)] if architecture.heads else []
    if architecture.heads:
        grid = _grid_of(architecture)
        lengths = summary.box_lengths(examples, grid)
        by_class = [lengths[ids == k] for k in range(len(names))]
        columns[">Pictures"] = [f"{pictures[k]:,}" for k in range(len(names))]
        columns[">Median size"] = [f"{np.median(own):.0f}" if len(own) else "" for own in by_class]
        columns[">Small"] = [f"{(own < grid.cell).sum():,}" for own in by_class]
        sentences += [summary.ignored_objects(examples), summary.needed_size(examples, grid)]
    rows = zip(range(len(names)), names, *columns.values(), strict=False)
    console.print_table([">#", "Class", *columns], rows)
    for sentence in filter(None, sentences):
        console.result(printable(sentence))


def _print_estimate(cfg: Path, train: Sequence[Example], device: str | None) -> None:
    """The files are of use without it: on a machine with no device, or once the cfg is edited."""
    try:
        chosen, config = select_device(device), TrainConfig(Architecture(cfg))
    except CldarknetError as error:
        log.warning(f"the time of training cannot be estimated: {error}")
    else:
        seconds = estimate_seconds(config.architecture, train, chosen)
        console.result(printable(f"That will take {roughly(seconds)} on {chosen}."))
