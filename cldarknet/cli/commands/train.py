"""`cldarknet train`."""

import signal
import time
from pathlib import Path
from typing import Any

import click

from cldarknet.base import display
from cldarknet.base.errors import printable
from cldarknet.base.ranks import Ranks, SharedError
from cldarknet.cli import console, options
from cldarknet.cli.arguments import data_and_model
from cldarknet.cli.launching import joined
from cldarknet.cli.signals import ending_signals
from cldarknet.formats.kinds import needs_darknet, refuse_other_formats
from cldarknet.train.trainer import Progress, Trainer

_SECONDS_BETWEEN_LINES = 30


@click.command()
@click.argument("positional", metavar="DATA CFG [WEIGHTS]", nargs=-1, required=True)
@options.path("--output", metavar="DIR", help="[default: DATA's backup folder]")
@click.option(
    "--epochs",
    type=click.IntRange(1),
    metavar="N",
    help="The run's length. The schedule is scaled to fit.",
)
@click.option("--steps", type=click.IntRange(1), metavar="N", help="Or its length in batches.")
@click.option("--batch", type=click.IntRange(1), metavar="N", help="Pictures in a step.")
@click.option("--rate", type=float, metavar="X", help="The learning rate after burn-in.")
@click.option("--resume", is_flag=True, help="Go on exactly where the run in the output stopped.")
@click.option("--seed", type=click.IntRange(0), metavar="N", help="[default: 0]")
@click.option("--no-map", is_flag=True, help="Do not evaluate, and keep no best weights.")
@options.devices
@options.precision
@click.option("--force", is_flag=True, help="Replace an earlier run's checkpoints.")
def train(positional: tuple[str, ...], no_map: bool, device: str | None, **others: Any) -> None:
    """Train a detector or a classifier.

    DATA is a .data or data.yaml file. WEIGHTS may be a backbone, or have other classes. Ctrl-C
    saves and stops. The run's length, batch and rate default to the cfg's.
    """
    for argument in positional:
        refuse_other_formats(argument)
    data, given = data_and_model(positional)
    if given.is_onnx:
        raise needs_darknet(given.model)
    if given.cfg is None:
        raise click.UsageError("name a cfg. `cldarknet init` makes one that fits the data set.")
    with joined(device) as comm:
        trainer = Trainer(
            data, given.cfg, given.weights, evaluate=not no_map, device=device, comm=comm, **others
        )
        announce(trainer, ranks := Ranks(comm))
        console.note(_plan(trainer), "dim")
        _run(trainer, ranks)


def _plan(trainer: Trainer) -> str:
    config = trainer.config
    epochs = config.steps * config.batch / len(trainer.dataset.train)
    parts = f" in {config.subdivisions} subdivisions" if config.subdivisions > 1 else ""
    return (
        f"Steps: {config.steps:,} ({epochs:,.1f} epochs). Batch: {config.batch:,}{parts}. "
        f"Rate: {config.rate.base:g}."
    )


def _run(trainer: Trainer, ranks: Ranks) -> None:
    began = said = time.monotonic()
    average: float | None = None
    with display.progress_bar("Building kernels", trainer.steps, trainer.step) as bar:

        def show(now: Progress) -> None:
            nonlocal average, said
            average = now.loss if average is None else 0.9 * average + 0.1 * now.loss
            state = f"loss {average:.4f}, rate {now.rate:.2g}"
            bar.update(state, now.step)
            if now.score is not None or time.monotonic() > said + _SECONDS_BETWEEN_LINES:
                score = "" if now.score is None else f", score {now.score:.4f}"
                console.result(f"Step {now.step:,} of {now.steps:,}: {state}{score}")
                said = time.monotonic()

        weights = trainer.run(show)
    console.share_warnings(ranks)
    if trainer.step < trainer.steps:
        raise SharedError(f"stopped and saved after step {trainer.step:,}. Go on with --resume.")
    console.result(f"Done in {time.monotonic() - began:,.0f} s. {outcome(trainer, weights)}")


def outcome(trainer: Trainer, weights: Path) -> str:
    best = "" if trainer.best_score is None else f"The best score is {trainer.best_score:.4f}. "
    return printable(f"{best}The weights are {weights}")


def announce(trainer: Trainer, ranks: Ranks) -> None:
    """Name the devices. From here on, Ctrl-C saves and stops."""
    console.share_warnings(ranks)
    console.note(f"Training on {console.devices(trainer.device, ranks)}.", "dim")

    def stop(number: int, _: object) -> None:
        trainer.stop()
        signal.signal(number, earlier[number])  # a second one waits only for what is being written

    earlier = {number: signal.getsignal(number) for number in ending_signals()}
    for number in earlier:
        signal.signal(number, stop)
