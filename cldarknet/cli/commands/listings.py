"""The commands that print a table: `info` and `models`."""

import click

from cldarknet.base.downloads import model_folder
from cldarknet.base.errors import megabytes, printable
from cldarknet.cli import console, options
from cldarknet.cli.arguments import model_alone
from cldarknet.formats.darknet.weights import pictures_seen
from cldarknet.graph.model import Model
from cldarknet.models import load
from cldarknet.models.catalogue import (
    BUILT_IN,
    COCO_CLASSES,
    MODELS,
    CatalogueEntry,
    PublishedOnnx,
    find_model,
)


@click.command()
@click.argument("positional", metavar="CFG|MODEL [WEIGHTS]", nargs=-1, required=True)
@options.size
def info(positional: tuple[str, ...], size: tuple[int, int] | None) -> None:
    """Print a network's layers, parameters and FLOPs, and check its weights if given.

    MODEL is an .onnx file, or a name from `cldarknet models`.
    """
    given = model_alone(positional)
    model = given.load(size=size, random=True)
    rows = [
        (
            *(number, layer.kind, layer.summary, layer.output),
            f"{layer.parameters:,}" if layer.parameters else "",
            f"{layer.flops / 1e6:,.1f}" if layer.flops else "",
        )
        for number, layer in enumerate(model.layers)
    ]
    console.print_table([">#", "Layer", "", ">Output", ">Parameters", ">MFLOP"], rows)
    console.result(
        f"Input {model.input}, {console.count(len(rows), 'layer')}, {model.parameters:,} "
        f"parameters ({megabytes(4 * model.parameters)}), {model.flops / 1e9:.3f} GFLOP a picture."
    )
    if model.task:
        console.result(_task_of(model))
    if given.weights:
        model.read_graph()  # which checks them
        seen = console.count(pictures_seen(given.weights), "picture")
        console.result(f"{printable(given.weights)} fits, and was trained on {seen}.")


def _task_of(model: Model) -> str:
    classes = f"{model.classes:,} {'named' if model.names else 'numbered'} class"
    task = f"Task {model.task}, {classes}{'' if model.classes == 1 else 'es'}."
    if model.task == "classify":
        return task
    usual = model.postprocess
    most = f" It keeps at most {usual.most_boxes:,} boxes." if usual.most_boxes else ""
    return f"{task} Its defaults are --thresh {usual.thresh:g} and --nms {usual.nms:g}.{most}"


@click.command()
@click.option("--download", metavar="NAME", multiple=True, help="Fetch this model now.")
def models(download: tuple[str, ...]) -> None:
    """List the models that --model can name.

    CLDARKNET_MODELS sets the folder for downloads. CLDARKNET_MIRROR sets an address that
    holds the published files, to be used in place of the publishers'.
    """
    for entry in [find_model(name) for name in download]:
        entry.fetch()
    rows = []
    for name, entry in MODELS.items():
        classes, shape, gflop, size = _facts(entry)
        state = "built in" if entry is BUILT_IN else "yes" if entry.is_at_hand else "no"
        rows.append((name, classes, shape, f"{gflop:.1f}", megabytes(size), state))
    console.print_table(["Model", ">Classes", "Input", ">GFLOP", ">Weights", "Downloaded"], rows)
    console.result(f"Downloads are kept in {printable(str(model_folder()))}.")


def _facts(entry: CatalogueEntry) -> tuple[int, str, float, int]:
    """Its classes, input, GFLOP and bytes, without a download."""
    if isinstance(entry, PublishedOnnx):
        return COCO_CLASSES, f"{entry.side}x{entry.side}", entry.gflop, entry.file_size
    model = load(entry.name)
    shape = f"{model.input.width}x{model.input.height}"
    return model.classes, shape, model.flops / 1e9, 4 * model.parameters
