"""`detector train` and `classifier train`."""

import re
import time
from collections.abc import Iterator
from typing import Any

import click

from cldarknet.base.ranks import Ranks, SharedError
from cldarknet.cli import console, options
from cldarknet.cli.commands.train import announce, outcome
from cldarknet.cli.darknet import flags, lines
from cldarknet.cli.launching import joined
from cldarknet.evaluation.metrics import darknets_mean_ap
from cldarknet.train.config import DarknetOptions
from cldarknet.train.trainer import Progress, Trainer

_shared = options.all_of(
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
def train_detector(clear: bool, epochs: int, iou_thresh: float, **others: Any) -> None:
    """Train a detector, from where WEIGHTS stopped. Ctrl-C saves and stops."""
    darknet = DarknetOptions(
        is_detector=True, clear=clear, score_epochs=epochs, least_iou=iou_thresh
    )
    _train(darknet, **others)


@flags.command("train")
@_shared
@click.option("-topk", "evaluate", is_flag=True, help="Evaluate, and keep the best weights.")
@flags.on_a_device
def train_classifier(clear: bool, **others: Any) -> None:
    """Train a classifier, from where WEIGHTS stopped. Ctrl-C saves and stops."""
    _train(DarknetOptions(is_detector=False, clear=clear), **others)


def _train(
    darknet: DarknetOptions,
    *,
    data: str,
    cfg: str,
    weights: str | None,
    gpus: str | None,
    device: str | None,
    thresh: float = 0.25,
    **others: Any,
) -> None:
    if gpus is not None:
        if not re.fullmatch(r"\d{1,3}(,\d{1,3})*", gpus):
            raise click.UsageError(f"-gpus takes numbers such as 0,1, not {gpus!r}.")
        device = flags.among_equals(list(map(int, gpus.split(","))), device)
    with joined(device) as comm:
        trainer = Trainer(data, cfg, weights, device=device, comm=comm, darknet=darknet, **others)
        announce(trainer, ranks := Ranks(comm))
        first, average = trainer.step, None
        began = before = time.monotonic()

        def show(now: Progress) -> None:
            nonlocal average, before
            average = now.loss if average is None else 0.9 * average + 0.1 * now.loss
            seconds, before = time.monotonic() - before, time.monotonic()
            left = (before - began) / (now.step - first) * (now.steps - now.step) / 3600
            text = _step_line(trainer, now, average, seconds, left)
            try:
                console.result("\n".join([text, *_score_lines(trainer, now.score, thresh)]))
            except BrokenPipeError:  # Ctrl-C also ends the `tee` that keeps the log
                trainer.stop()

        kept = trainer.run(show)
        console.share_warnings(ranks)
        if trainer.step < trainer.steps:
            raise SharedError(
                f"stopped and saved after iteration {trainer.step:,}. To go on, name "
                f"{trainer.files.newest(trainer.files.last)} as the weights, without -clear."
            )
        console.note(f"Done. {outcome(trainer, kept)}")


def _step_line(trainer: Trainer, now: Progress, average: float, seconds: float, left: float) -> str:
    seen = now.step * trainer.config.batch
    rest = f"{now.rate:f} rate, {seconds:f} seconds, {seen} images"
    if trainer.config.architecture.heads:
        return f" {now.step}: {now.loss:f}, {average:f} avg loss, {rest}, {left:f} hours left"
    epochs = seen / len(trainer.dataset.train)
    return f"{now.step}, {epochs:.3f}: {now.loss:f}, {average:f} avg, {rest}"


def _score_lines(trainer: Trainer, score: float | None, thresh: float) -> Iterator[str]:
    if score is not None and (scores := trainer.validation.latest):
        iou = trainer.validation.least_iou
        yield from lines.mean_average_precision(scores, trainer.dataset.names, thresh, iou)
        yield f" mean_average_precision (mAP@{iou:.2f}) = {darknets_mean_ap(scores):f}"
    elif score is not None:
        yield f" accuracy top1 = {score:f}"
