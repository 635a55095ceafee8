"""The loop of a training run."""

import math
import zlib
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from cldarknet.base.arguments import check_precision
from cldarknet.base.errors import CldarknetError, StrPath, logger
from cldarknet.base.output import prepare_folder
from cldarknet.base.ranks import Ranks, SharedError
from cldarknet.data.dataset import Example
from cldarknet.data.mirroring import keep_sides
from cldarknet.data.reader import describe
from cldarknet.evaluation.validation import Validation
from cldarknet.formats.darknet.weights import Weights, read_weights
from cldarknet.graph.model import Task
from cldarknet.models.darknet.architecture import Architecture
from cldarknet.models.darknet.reader import model_of
from cldarknet.network.executor import Options
from cldarknet.runtime.device import Device
from cldarknet.runtime.selection import DeviceSpec, select_for_rank
from cldarknet.stream.stages import Stages
from cldarknet.train.augment.augmentation import Augmentation
from cldarknet.train.augment.loader import Loader
from cldarknet.train.checkpoints import Checkpoints
from cldarknet.train.config import DarknetOptions, TrainConfig
from cldarknet.train.diagnosis import checked_dataset, warn_if_nothing_was_learnt
from cldarknet.train.resume_state import Row
from cldarknet.train.saver import Saver
from cldarknet.train.start import Request, Starter
from cldarknet.train.step import STEPS_AHEAD, MiniBatch, Size, TrainStep

log = logger(__name__)

_DIVERGED = 1e17  # no reader would take such weights
_EPOCHS_BETWEEN_SCORES, _LEAST_STEPS_BETWEEN_SCORES, _MOST_SCORES = 4, 100, 25


@dataclass(frozen=True)
class Progress:
    step: int  # counts from 1
    steps: int
    loss: float
    rate: float
    score: float | None  # at an evaluation: mAP@0.5 or, for a classifier, top-1 accuracy


class Trainer:
    """Trains the network of a cfg on a data set. Making one checks all that can be checked."""

    def __init__(
        self,
        data: StrPath,
        cfg: StrPath,
        weights: StrPath | None = None,
        *,
        output: StrPath | None = None,
        epochs: int | None = None,
        steps: int | None = None,
        batch: int | None = None,
        rate: float | None = None,
        seed: int | None = None,
        resume: bool = False,
        force: bool = False,
        evaluate: bool = True,
        device: DeviceSpec = None,
        precision: str = "fp32",
        comm: Any = None,
        darknet: DarknetOptions | None = None,
    ) -> None:
        self._ranks = ranks = Ranks(comm)
        with ranks.together():
            check_precision(precision)
            request = Request(steps=steps, epochs=epochs, batch=batch, rate=rate, seed=seed)
            data_file, architecture = describe(data), Architecture(cfg)
            self.files = files = Checkpoints(Path(output or data_file.backup), Path(cfg).stem)
            read = cache(lambda: checked_dataset(data_file, architecture, evaluate))
            starter = Starter(
                architecture, files, ranks, weights, request, lambda: len(read().train)
            )
            if darknet:
                start = starter.as_darknet(force, darknet)
            else:
                start = (starter.resumed if resume else starter.anew)(force)
            self._history, self._state = start.history, start.state
            self.dataset = dataset = read()
            keep_sides(architecture.net, dataset.names)
            self._augmentation = augmentation = Augmentation(architecture)

            chosen, options = select_for_rank(device, ranks), Options(precision=precision)

            def place(config: TrainConfig) -> None:
                self.config, self._history.overrides = config, config.overrides
                self._train_step = step = TrainStep(config, start.arrays, chosen, options)
                self._loader = Loader(dataset.train, augmentation, step.target, step.depth)

            place(start.config)
            room = self._train_step.room(augmentation.largest_size, self._loader.cache_bytes)
        least = min(ranks.gather(room), key=lambda one: one.pictures)
        with ranks.together():
            if least.shortage:
                place(config := start.config.divided(least.pictures))
                log.warning(
                    f"{least.shortage} So subdivisions is raised from {start.config.subdivisions} "
                    f"to {config.subdivisions}, for mini-batches of {config.mini_batch}."
                )
            prepare_folder(files.folder)
            log.info(start.origin)
        pictures, batch = len(dataset.train), self.config.batch
        if ranks.count > 1:
            arrays = *start.arrays.values(), *start.state.values()
            sums = [zlib.crc32(array.tobytes()) for array in arrays]
            counts = pictures, len(dataset.valid), batch, self.step, self.steps
            ranks.check_alike(
                (sums, counts, self._history.seed, self.config.overrides),
                "data, cfg, weights and output",
            )

        if darknet:
            interval = darknet.score_epochs * pictures // batch
            is_long = darknet.is_detector and self.steps >= 10_000
            copy_every = data_file.count("saveweights", 10_000 if is_long else 1000)
        else:
            interval = max(_EPOCHS_BETWEEN_SCORES * pictures // batch, self.steps // _MOST_SCORES)
            copy_every = 0
        self._score_every = max(interval, _LEAST_STEPS_BETWEEN_SCORES)
        self._task: Task = "detect" if architecture.heads else "classify"
        least_iou = darknet.least_iou if darknet else 0.5
        self.validation = Validation(dataset.valid, self.device, ranks, least_iou)
        self._saver = Saver(files, ranks, copy_every, is_new=not (resume or darknet))
        self._force, self._precision, self._inherits_best = force, precision, start.inherits_best
        if self.best_score is not None and self.validation.lacks_a_class(len(dataset.names)):
            self._inherits_best = files.best.exists()  # a stored score may count that class as 0
        self._has_checkpoint, self._lowest_scale = resume, 1.0
        self._is_stopping = self._has_run = False

    @property
    def device(self) -> Device:
        return self._train_step.queue.device

    @property
    def step(self) -> int:
        """How many steps are done."""
        return self._history.step

    @property
    def steps(self) -> int:
        return self._history.steps

    @property
    def best_score(self) -> float | None:
        """None until the valid pictures have been scored."""
        return self._history.best if self._history.best >= 0 else None

    def run(self, on_step: Callable[[Progress], object] | None = None) -> Path:
        """Train, and return the path of the best weights or, if none were scored, the last.

        An exception from `on_step` stops the run, which is saved before it is raised again.
        """
        if self._has_run:
            raise CldarknetError("a Trainer runs once. Make another, with resume=True.")
        self._has_run = True
        architecture, history = self.config.architecture, self._history
        if self._inherits_best and self.dataset.valid:  # so that worse weights do not replace them
            best = read_weights(self.files.newest(self.files.best), architecture.specs)
            history.best = self._score(weights=best)
        self._train_step.optimiser.write(self._state)
        failure: Exception | None = None
        with self._loader, Stages() as stages:
            self._saver.open(stages, self._force, "mAP@0.5" if architecture.heads else "Top-1")
            self.validation.keep_decoded(stages)
            for progress in self._steps(stages.ahead(self._mini_batches(), STEPS_AHEAD)):
                try:
                    if on_step and not failure:
                        on_step(progress)
                except Exception as error:  # such as a closed pipe, which must not cost the work
                    failure = error
                    self.stop()
        if failure:
            raise failure
        if self.step == self.steps:
            warn_if_nothing_was_learnt(architecture, self.dataset, history, self._score)
        return self.files.newest(self.files.best if history.best >= 0 else self.files.last)

    def stop(self) -> None:
        """Ask `run` to save and return soon. Any thread or signal handler may call this."""
        self._is_stopping = True

    def _mini_batches(self) -> Generator[tuple[int, Size, list[MiniBatch]]]:
        config, seed = self.config, self._history.seed
        for step in range(self.step + 1, self.steps + 1):
            size = self._augmentation.size_at(step, self.steps, seed)
            keys = ([seed, step, part + 1] for part in config.own_parts)
            batches = [self._loader.mini_batch(key, config.mini_batch, size) for key in keys]
            yield step, size, batches

    def _steps(self, feed: Iterator[tuple[int, Size, list[MiniBatch]]]) -> Iterator[Progress]:
        """Losses are read a step late, so that the device always has work, except before a save.

        A step is reported only once the files that were saved with it, or before it, are in place.
        """
        train_step, history, saver = self._train_step, self._history, self._saver
        pending: deque[Callable[[], float]] = deque()
        unreported: list[Row] = []

        def report() -> Iterator[Progress]:
            for done, loss, rate, score in unreported:
                known = None if math.isnan(score) else score
                yield Progress(step=done, steps=self.steps, loss=loss, rate=rate, score=known)
            unreported.clear()

        for step, size, batches in feed:
            bound = train_step.bind(size, step, self._loader.fill_input)
            pending.append(train_step.learn(bound, step, history.seed, batches))
            is_due = step % self._score_every == 0 and step >= self.config.rate.burn_in
            scores = bool(self.dataset.valid) and (is_due or step == self.steps)
            # The ranks' clocks and signals differ, so they agree on these.
            wishes = self._is_stopping or saver.has_failed, saver.is_late(step)
            ends, is_late = map(any, zip(*self._ranks.gather(wishes), strict=True))
            saves = scores or ends or is_late or step == self.steps or saver.keeps_copy(step)
            while len(pending) >= (1 if saves else STEPS_AHEAD):
                done, loss = history.step + 1, pending.popleft()()
                if (is_saved := saves and done == step) or not loss < _DIVERGED:
                    saver.finish()
                    yield from report()
                self._check_finite(loss, done)
                history.rows.append((done, loss, train_step.rate(done, history.seed), math.nan))
                if is_saved:
                    self._save(scores, ends or step == self.steps)
                unreported.append(history.rows[-1])
                if not (saver.is_busy or saver.has_failed):
                    yield from report()
            if ends:
                return

    def _save(self, scores: bool, ends: bool) -> None:
        history, state = self._history, self._train_step.optimiser.read(with_state=True)
        self._check_finite(float(np.abs(state["values"]).max()), self.step)
        weights = Weights(
            self._train_step.arrays(state["values"]), seen=self.step * self.config.batch
        )
        self._saver.save_last(weights)
        if (scale := state.get("scaling", [1.0])[0]) < self._lowest_scale:
            log.warning(
                f"gradients overflow fp16, and such steps are lost. The scale is {scale:g}."
            )
            self._lowest_scale = scale
        if scores:
            score = self._score(weights=weights)
            history.rows[-1] = (*history.rows[-1][:3], score)
            history.best = max(history.best, score)
        self._saver.save_the_rest(weights, history, state, ends)
        self._has_checkpoint = True

    def _score(self, others: Sequence[Example] = (), weights: Weights | None = None) -> float:
        """By default on the valid pictures, and with the weights as they are on the device."""
        arrays = weights.arrays if weights else self._train_step.arrays()
        model = model_of(self.config.architecture, self._task, lambda: arrays)
        return self.validation.score(model, others)

    def _check_finite(self, value: float, step: int) -> None:
        if not value < _DIVERGED:  # also NaN
            kept = f" {self.files.newest(self.files.last)} is the last good checkpoint."
            half = " In fp16, values also end at 65,504." if self._precision == "fp16" else ""
            raise SharedError(
                f"training diverged at step {step:,}.{kept if self._has_checkpoint else ''} Usual "
                "causes: a learning_rate that is too high (--rate lowers it), no burn_in, or "
                f"anchors far from the boxes' sizes.{half}"
            )
