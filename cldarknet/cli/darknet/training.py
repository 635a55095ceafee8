"""`detector train` and `classifier train`."""

import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import click

from cldarknet.base.ranks import Ranks, SharedError
from cldarknet.cli import console, options
from cldarknet.cli.commands.train import announce, outcome
from cldarknet.cli.darknet import flags, lines
from cldarknet.cli.job_options import all_of
from cldarknet.cli.launching import joined
from cldarknet.train.darknet_trainer import DarknetOptions, DarknetTrainer
from cldarknet.train.trainer import Progress


@dataclass(frozen=True)
class _Iteration:
    now: Progress
    average_loss: float
    seconds: float
    hours_left: float


_shared = all_of(
    flags.file_argument("data"),
    flags.file_argument("cfg"),
    flags.file_argument("weights", required=False),
    click.option("-clear", is_flag=True, help="Count from 0, whatever WEIGHTS has seen."),
    click.option("-gpus", metavar="0,1", help="Share each batch among these."),
    click.option("--force", is_flag=True, help="Replace an earlier run's checkpoints."),
)


@flags.command("train")
@_shared
@click.option("-map", "evaluate", is_flag=True, help="Evaluate, and keep the best weights.")
@click.option(
    "-mAP_epochs", "epochs", type=click.IntRange(1), default=4, help="Epochs between evaluations."
)
@click.option("-thresh", type=options.FRACTION, default=0.25, help="For precision and recall.")
@flags.iou_thresh
@flags.on_a_device
def train_detector(
    clear: bool, epochs: int, thresh: float, iou_thresh: float, **others: Any
) -> None:
    """Train a detector, from where WEIGHTS stopped. Ctrl-C saves and stops."""

    def describe(trainer: DarknetTrainer, done: _Iteration) -> Iterator[str]:
        now = done.now
        yield (
            f" {now.step}: {now.loss:f}, {done.average_loss:f} avg loss, {now.rate:f} rate, "
            f"{done.seconds:f} seconds, {now.step * trainer.batch} images, "
            f"{done.hours_left:f} hours left"
        )
        if now.score is not None and (scores := trainer.detector_scores):
            yield from lines.mean_average_precision(scores, trainer.names, thresh, iou_thresh)
            yield f" mean_average_precision (mAP@{iou_thresh:.2f}) = {now.score:f}"

    _train(DarknetOptions(True, clear, epochs, iou_thresh), describe, **others)


@flags.command("train")
@_shared
@click.option("-topk", "evaluate", is_flag=True, help="Evaluate, and keep the best weights.")
@flags.on_a_device
def train_classifier(clear: bool, **others: Any) -> None:
    """Train a classifier, from where WEIGHTS stopped. Ctrl-C saves and stops."""

    def describe(trainer: DarknetTrainer, done: _Iteration) -> Iterator[str]:
        now, seen = done.now, done.now.step * trainer.batch
        yield (
            f"{now.step}, {seen / trainer.pictures:.3f}: {now.loss:f}, {done.average_loss:f} avg, "
            f"{now.rate:f} rate, {done.seconds:f} seconds, {seen} images"
        )
        if now.score is not None:
            yield f" accuracy top1 = {now.score:f}"

    _train(DarknetOptions(False, clear), describe, **others)


def _train(
    darknet_options: DarknetOptions,
    describe: Callable[[DarknetTrainer, _Iteration], Iterator[str]],
    *,
    data: str,
    cfg: str,
    weights: str | None,
    gpus: str | None,
    device: str | None,
    **others: Any,
) -> None:
    if gpus is not None:
        if not re.fullmatch(r"\d{1,3}(,\d{1,3})*", gpus):
            raise click.UsageError(f"-gpus takes numbers such as 0,1, not {gpus!r}.")
        device = flags.among_equals(list(map(int, gpus.split(","))), device)
    with joined(device) as comm:
        trainer = DarknetTrainer(
            data, cfg, weights, darknet_options, device=device, comm=comm, **others
        )
        announce(trainer, ranks := Ranks(comm))
        first, average = trainer.step, None
        began = before = time.monotonic()

        def show(now: Progress) -> None:
            nonlocal average, before
            average = now.loss if average is None else 0.9 * average + 0.1 * now.loss
            seconds, before = time.monotonic() - before, time.monotonic()
            left = (before - began) / (now.step - first) * (now.steps - now.step) / 3600
            text = "\n".join(describe(trainer, _Iteration(now, average, seconds, left)))
            try:
                console.result(text)
            except BrokenPipeError:  # Ctrl-C also ends the `tee` that keeps the log
                trainer.stop()

        kept = trainer.run(show)
        console.share_warnings(ranks)
        if trainer.step < trainer.steps:
            raise SharedError(
                f"stopped and saved after iteration {trainer.step:,}. To go on, name "
                f"{trainer.last} as the weights, without -clear."
            )
        console.note(f"Done. {outcome(trainer, kept)}")
