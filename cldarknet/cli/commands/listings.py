"""The commands that print a table: `info` and `models`."""

import math

import click

from cldarknet.base.downloads import model_folder
from cldarknet.base.errors import megabytes, printable
from cldarknet.cli import console, options
from cldarknet.cli.arguments import cfg_and_weights
from cldarknet.formats.darknet.weights import read_weights
from cldarknet.models.catalogue import BUILT_IN, MODELS, find_model
from cldarknet.models.darknet.architecture import Architecture
from cldarknet.models.darknet.layers.layer import Layer


@click.command()
@click.argument("positional", metavar="CFG|MODEL [WEIGHTS]", nargs=-1, required=True)
@options.size
def info(positional: tuple[str, ...], size: tuple[int, int] | None) -> None:
    """Print a network's layers, parameters and FLOPs, and check its weights if given."""
    cfg, weights = cfg_and_weights(positional)
    network = Architecture(cfg, size)
    rows = [
        (
            *(layer.index, layer.kind, layer.summary, layer.output),
            f"{_parameters(layer):,}" if layer.arrays else "",
            f"{layer.flops / 1e6:,.1f}" if layer.flops else "",
        )
        for layer in network.layers
    ]
    console.print_table([">#", "Layer", "", ">Output", ">Parameters", ">MFLOP"], rows)
    parameters = sum(map(_parameters, network.layers))
    console.result(
        f"Input {network.input}, {console.count(len(rows), 'layer')}, {parameters:,} parameters "
        f"({megabytes(4 * parameters)}), {network.flops / 1e9:.3f} GFLOP a picture."
    )
    if weights:
        seen = read_weights(weights, network.specs).seen
        console.result(
            f"{printable(weights)} fits, and was trained on {console.count(seen, 'picture')}."
        )


@click.command()
@click.option("--download", metavar="NAME", multiple=True, help="Fetch this model now.")
def models(download: tuple[str, ...]) -> None:
    """List the models that --model can name.

    CLDARKNET_MODELS sets the folder for downloads. CLDARKNET_MIRROR sets an address that
    holds NAME.weights, to be used in place of the publishers'.
    """
    for model in [find_model(name) for name in download]:
        model.fetch()
    rows = []
    for name, model in MODELS.items():
        network = Architecture(model.cfg)
        size = megabytes(4 * sum(map(_parameters, network.layers)))
        shape = f"{network.input.width}x{network.input.height}"
        state = "built in" if model is BUILT_IN else "yes" if model.is_at_hand else "no"
        classes = network.heads[0].classes
        rows.append((name, classes, shape, f"{network.flops / 1e9:.1f}", size, state))
    console.print_table(["Model", ">Classes", "Input", ">GFLOP", ">Weights", "Downloaded"], rows)
    console.result(f"Downloads are kept in {printable(str(model_folder()))}.")


def _parameters(layer: Layer) -> int:
    return sum(map(math.prod, layer.arrays.values()))
