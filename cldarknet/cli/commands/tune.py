"""`cldarknet tune`."""

from dataclasses import replace

import click

from cldarknet.base import display
from cldarknet.base.errors import CldarknetError, printable
from cldarknet.cli import console, options
from cldarknet.cli.arguments import model_alone, note_smaller_inputs
from cldarknet.diagnostics.tune import shapes_of, tune_shape
from cldarknet.kernels.tuning import save_tuning, tuning_file
from cldarknet.network.executor import Executor, Options
from cldarknet.runtime.selection import select_device


@click.command()
@click.argument("positional", metavar="CFG|MODEL", nargs=-1, required=True)
@click.option(
    "--batch",
    "batches",
    type=click.IntRange(1),
    metavar="N",
    multiple=True,
    help="Repeat it for several.  [default: 1, and what detect takes for files]",
)
@options.size
@options.device
@options.precision
def tune(
    positional: tuple[str, ...],
    batches: tuple[int, ...],
    size: tuple[int, int] | None,
    device: str | None,
    precision: str,
) -> None:
    """Find the fastest kernel for each of a network's layers on this device, and remember it.

    MODEL is an .onnx file, or a name from `cldarknet models`. Detection uses the results for those
    layers, at that size, batch and precision.
    """
    given = model_alone(positional)
    if given.weights:
        console.note(f"Tuning needs no weights, so {given.weights} is not read.", "dim")
    chosen, model = select_device(device), replace(given, weights=None).load(size=size, random=True)
    executor = Executor(model.graph, chosen, Options(precision=precision, tuning={}))
    if not shapes_of(executor, 1):
        raise CldarknetError(f"{model.file} has no convolutions with a choice of kernels to tune.")
    save_tuning(chosen, {})  # fails now if it is going to
    console.note(f"Tuning on {chosen}. Other work on it makes the results worse.", "dim")
    note_smaller_inputs(model)
    wanted = batches or (1, executor.target.profile.batch)
    for batch in sorted({min(batch, executor.max_batch) for batch in wanted}):
        shapes, before, after = shapes_of(executor, batch), 0.0, 0.0
        for alike in display.tracked(shapes.values(), f"Batch {batch}", len(shapes)):
            winner = tune_shape(alike, executor, batch)
            save_tuning(chosen, {winner.key: winner.method})  # so that Ctrl-C loses one at most
            before += winner.layers * winner.default_seconds
            after += winner.layers * winner.seconds
        console.result(
            f"Batch {batch}, {precision}: the convolutions take {1e3 * after:.3f} ms, "
            f"against {1e3 * before:.3f} ms with the defaults."
        )
    console.note(printable(f"Saved in {tuning_file(chosen)}. Remove it to go back."), "dim")
