"""The training run."""

import math
import time
import zlib
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cldarknet.base.arguments import check_count, check_precision
from cldarknet.base.errors import CldarknetError, StrPath, logger
from cldarknet.base.output import choose_another, prepare_folder
from cldarknet.base.ranks import Ranks, SharedError
from cldarknet.data.dataset import Example, Scan, class_names
from cldarknet.data.mirroring import keep_sides
from cldarknet.evaluate import evaluation, metrics
from cldarknet.formats.darknet.weights import ArraySpec, stored_values
from cldarknet.formats.data import read_data
from cldarknet.graph.tensors import DType, Floats
from cldarknet.media.images.reader import Picture
from cldarknet.models.darknet.architecture import Architecture
from cldarknet.models.darknet.start import prepare_frozen_layers, starting_weights
from cldarknet.network.executor import Options
from cldarknet.runtime.device import Device
from cldarknet.runtime.selection import DeviceSpec, select_for_rank
from cldarknet.stream.stages import Stages
from cldarknet.tasks.detector import count_classes
from cldarknet.train import diagnosis
from cldarknet.train.augment.augmentation import Augmentation
from cldarknet.train.augment.loader import Loader
from cldarknet.train.checkpoints import Checkpoints, History, Row
from cldarknet.train.config import TrainConfig
from cldarknet.train.reports import Reports
from cldarknet.train.step import STEPS_AHEAD, MiniBatch, Size, TrainStep
from cldarknet.train.writer import Writer

log = logger(__name__)

_SAVE_STEPS, _SAVE_SECONDS = 100, 300  # whichever comes first
_LEAST_SECONDS_BETWEEN_SAVES = 20  # a fast GPU would keep the disk busy
_CHART_SECONDS = 30
_DIVERGED = 1e17  # no reader would take such weights
_EPOCHS_BETWEEN_SCORES, _MOST_SCORES = 4, 25
_TRIED_PICTURES = 64  # at the end of a run without scores

Start = tuple[
    TrainConfig, dict[ArraySpec, Floats], str
]  # with a sentence on where the arrays are from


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
        steps: int | None = None,
        seed: int | None = None,
        resume: bool = False,
        force: bool = False,
        evaluate: bool = True,
        device: DeviceSpec = None,
        precision: str = "fp32",
        comm: Any = None,
    ) -> None:
        self._ranks = ranks = Ranks(comm)
        with ranks.together():
            check_precision(precision)
            steps = None if steps is None else check_count("steps", steps)
            if seed is not None and not (isinstance(seed, int | np.integer) and 0 <= seed < 2**63):
                raise CldarknetError(f"seed is a whole number from 0, not {seed!r}.")
            described, architecture = read_data(data), Architecture(cfg)
            self._data, self._architecture = described, architecture
            self._files = files = Checkpoints(Path(output or described.backup), Path(cfg).stem)
            self._state: dict[str, Floats] = {}
            self._force, self._is_resumed = force, resume
            if resume:
                config, arrays, origin = self._resumed(weights, steps, seed)
            else:
                config, arrays, origin = self._begun(weights, steps, seed, force)
            keep_sides(architecture.net, described.names or ())
            self._history.steps, self._augmentation = config.steps, Augmentation(architecture)

            self._scan_data(data, cfg, evaluate)
            examples = self._examples
            epochs = _EPOCHS_BETWEEN_SCORES * len(examples) // config.batch
            self._score_every = max(100, epochs, config.steps // _MOST_SCORES)

            chosen, options = select_for_rank(device, ranks), Options(precision=precision)
            self._train_step = train_step = TrainStep(config, arrays, chosen, options)
            self._loader = Loader(examples, self._augmentation, train_step.target, train_step.depth)
            train_step.check_fit(self._augmentation.largest_size, self._loader.cache_bytes)
            prepare_folder(files.folder)
            log.info(origin)
        if ranks.count > 1:
            start = [zlib.crc32(one.tobytes()) for one in (*arrays.values(), *self._state.values())]
            counts = len(examples), len(self._valid), config.batch, self.step, self.steps
            ranks.check_alike((start, counts, self._history.seed), "data, cfg, weights and output")
        self._is_stopping = self._has_run = False
        self._least_iou = 0.5
        self._decoded: list[Picture] = []  # the first of this rank's valid pictures
        self._scores: metrics.Scores | None = None  # a detector's latest, on the first rank
        self._has_checkpoint, self._lowest_scale = resume, 1.0
        self._saved_at = self._charted_at = time.monotonic()
        self._writer = Writer(ranks)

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
        self._train_step.optimiser.write(self._state)
        failure: Exception | None = None
        with closing(self._files), ExitStack() as stack, self._loader, Stages() as stages:
            with self._ranks.together():
                if self._ranks.is_first:
                    self._reports = stack.enter_context(closing(Reports(self._files, self._force)))
            stages.enter_context(closing(self._writer))
            self._decoded = evaluation.decode_first(self._ranks.share(self._valid), self.device)
            stages.callback(self._decoded.clear)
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
            self._warn_if_nothing_was_learnt()
        return self._files.best if self._history.best >= 0 else self._files.last

    def stop(self) -> None:
        """Ask `run` to save and return soon. Any thread or signal handler may call this."""
        self._is_stopping = True

    def _scan_data(self, data: StrPath, cfg: StrPath, evaluate: bool) -> None:
        described, architecture = self._data, self._architecture
        is_detector = bool(architecture.heads)
        classes = (
            count_classes(architecture) if is_detector else architecture.layers[-1].output.size
        )
        if architecture.input.channels not in (1, 3):
            raise architecture.net.error("pictures give 1 or 3 channels.", "channels")
        if not described.train or not (is_detector or described.names):
            raise CldarknetError(f"{data} needs `train` and, for a classifier, `labels`.")
        self._names = names = class_names(described, classes, cfg)
        scan = Scan(described, classes, None if is_detector else names)
        self._examples = examples = scan.examples(described.train, decode=True)
        self._valid = scan.validation(decode=True) if evaluate and described.valid else []
        scan.check_overlap(examples, self._valid)
        scan.problems += diagnosis.obstacles(architecture, names, examples, self._valid)
        scan.stop_at_errors()
        if not any(len(example.boxes) for example in examples):
            raise CldarknetError(f"the training pictures of {data} have no boxes at all.")
        if evaluate and not self._valid:
            log.warning(f"{data} has no `valid` pictures, so no best weights are kept.")

    def _begun(
        self, weights: StrPath | None, steps: int | None, seed: int | None, force: bool
    ) -> Start:
        earlier = self._files.earlier()
        if weights and Path(weights).resolve() in map(Path.resolve, earlier):
            raise CldarknetError(f"this run would replace {weights}. Choose another --output.")
        advice = "Go on with --resume, choose another --output, or replace it with --force."
        self._files.claim((), force, advice)
        return self._fresh(weights, steps, seed)

    def _fresh(self, weights: StrPath | None, steps: int | None, seed: int | None) -> Start:
        config = TrainConfig(self._architecture, steps, self._ranks)
        self._history: History = History(int(seed or 0), config.steps)
        arrays, origin = starting_weights(self._architecture, weights, self._history.seed)
        prepare_frozen_layers(arrays, config.phase(1).frozen_below)
        return config, arrays, origin

    def _resumed(self, weights: StrPath | None, steps: int | None, seed: int | None) -> Start:
        architecture, files = self._architecture, self._files
        size = sum(spec.size for spec in architecture.specs)
        self._history, self._state = files.load_state(size)
        own = [path for path in files.earlier() if path == files.state or _holds(path, size)]
        files.claim(own, self._force, choose_another("--output"))
        config = TrainConfig(architecture, self._steps_to_resume(steps, seed), self._ranks)
        arrays, _ = starting_weights(architecture, None, 0)
        unused = f", so {weights} is not used" if weights else ""
        return config, arrays, f"Resuming after step {self._history.step:,}{unused}."

    def _steps_to_resume(self, steps: int | None, seed: int | None) -> int:
        history, state = self._history, self._files.state
        if seed not in (None, history.seed):
            raise CldarknetError(f"{state} was made with seed {history.seed}, not {seed}.")
        if history.step >= (steps or history.steps):
            raise CldarknetError(
                f"{state} has done {history.step:,} steps. Give more with --steps."
            )
        return steps or history.steps

    def _mini_batches(self) -> Generator[tuple[int, Size, list[MiniBatch]]]:
        config, seed = self._train_step.config, self._history.seed
        for step in range(self.step + 1, self.steps + 1):
            size = self._augmentation.size_at(step, self.steps, seed)
            keys = ([seed, step, part + 1] for part in config.own_parts)
            yield (
                step,
                size,
                [self._loader.mini_batch(key, config.mini_batch, size) for key in keys],
            )

    def _steps(self, feed: Iterator[tuple[int, Size, list[MiniBatch]]]) -> Iterator[Progress]:
        """Losses are read a step late, so that the device always has work, except before a save.

        A step is reported only once the files that were saved with it, or before it, are in place.
        """
        train_step, history, writer = self._train_step, self._history, self._writer
        pending: deque[Callable[[], float]] = deque()
        unreported: list[Row] = []

        def report() -> Iterator[Progress]:
            for done, loss, rate, score in unreported:
                yield Progress(done, self.steps, loss, rate, None if math.isnan(score) else score)
            unreported.clear()

        for step, size, batches in feed:
            bound = train_step.bind(size, step, self._loader.fill_input)
            pending.append(train_step.learn(bound, step, history.seed, batches))
            is_due = step % self._score_every == 0 and step >= train_step.config.rate.burn_in
            scores = bool(self._valid) and (is_due or step == self.steps)
            patience = _SAVE_SECONDS if step % _SAVE_STEPS else _LEAST_SECONDS_BETWEEN_SAVES
            ends = self._is_stopping or writer.has_failed
            wishes = ends, time.monotonic() >= self._saved_at + patience
            ends, is_late = map(any, zip(*self._ranks.gather(wishes), strict=True))
            saves = scores or ends or is_late or self._must_save(step)
            while len(pending) >= (1 if saves else STEPS_AHEAD):
                done, loss = history.step + 1, pending.popleft()()
                if (is_saved := saves and done == step) or not loss < _DIVERGED:
                    writer.finish()
                    yield from report()
                self._check_finite(loss, done)
                history.rows.append((done, loss, train_step.rate(done, history.seed), math.nan))
                if is_saved:
                    self._save(scores, ends or step == self.steps)
                unreported.append(history.rows[-1])
                if not (writer.is_busy or writer.has_failed):
                    yield from report()
            if ends:
                return

    def _must_save(self, step: int) -> bool:
        return step == self.steps

    def _save(self, scores: bool, ends: bool) -> None:
        history, state = self._history, self._train_step.optimiser.read(with_state=True)
        self._check_finite(float(np.abs(state["values"]).max()), self.step)
        arrays, seen = (
            self._train_step.arrays(state["values"]),
            self.step * self._train_step.config.batch,
        )
        self._writer.start(partial(self._files.save_weights, self._files.last, arrays, seen))
        if (scale := state.get("scaling", [1.0])[0]) < self._lowest_scale:
            log.warning(
                f"gradients overflow fp16, and such steps are lost. The scale is {scale:g}."
            )
            self._lowest_scale = scale
        if scores:
            score = self._score(arrays, self._valid, self._decoded)
            history.rows[-1] = (*history.rows[-1][:3], score)
            history.best = max(history.best, score)
        so_far = replace(history, rows=[*history.rows])
        self._writer.start(partial(self._save_the_rest, so_far, state, seen, ends))
        self._has_checkpoint = True
        if ends or self._ranks.count > 1:  # a rank that fails would end the first one in mid-write
            self._writer.finish()
        self._saved_at = time.monotonic()

    def _save_the_rest(
        self, history: History, state: dict[str, Floats], seen: int, ends: bool
    ) -> None:
        """The resume state is written last, so whatever it has not seen is simply done again."""
        files, arrays = self._files, self._train_step.arrays(state["values"])
        if history.rows[-1][3] == history.best:
            files.save_weights(files.best, arrays, seen)
        if history.step == history.steps:
            files.save_weights(files.final, arrays, seen)
        self._remove_leftovers(history)
        self._reports.save_metrics(history)
        files.save_state(history, state)
        if ends or time.monotonic() > self._charted_at + _CHART_SECONDS:
            self._reports.save_chart(history, "mAP@0.5" if self._architecture.heads else "Top-1")
            self._charted_at = time.monotonic()

    def _remove_leftovers(self, history: History) -> None:
        """What a replaced run has left."""
        if history.best < 0 and not self._is_resumed:
            self._files.remove(self._files.best)
        if history.step < history.steps and not self._is_resumed:
            self._files.remove(self._files.final)

    def _warn_if_nothing_was_learnt(self) -> None:
        """A falling loss does not tell, so a run without scores tries some of its own pictures."""
        scored, score, where = self._valid, self._history.best, "the best score is"
        if not any(len(example.boxes) for example in scored):
            boxed = [example for example in self._examples if len(example.boxes)]
            scored = boxed[:: math.ceil(len(boxed) / _TRIED_PICTURES)]
            arrays = self._train_step.arrays(
                self._train_step.optimiser.read(with_state=False)["values"]
            )
            score, where = self._score(arrays, scored), "even on training pictures the score is"
        classes, is_detector = len(self._names), bool(self._architecture.heads)
        if diagnosis.is_no_better_than_chance(score, scored, classes, is_detector):
            cause = diagnosis.likely_cause(self._architecture, self._examples, self._history)
            log.warning(f"nothing was learnt: {where} {score:.4f}, no better than chance. {cause}")

    def _score(
        self,
        arrays: dict[ArraySpec, Floats],
        examples: Sequence[Example],
        decoded: Sequence[Picture] = (),
    ) -> float:
        architecture, graph = self._architecture, self._architecture.lower(arrays)
        ranks, own = self._ranks, self._ranks.share(examples)
        if not architecture.heads:
            right = evaluation.right_answers(graph, self.device, own, decoded)
            return sum(ranks.gather(right)) / len(examples)
        letterbox = architecture.letterbox
        judged = evaluation.judge(graph, self.device, letterbox, own, decoded=decoded)
        judged = [picture for share in ranks.gather_at_first(judged) for picture in share]
        self._scores = metrics.score(judged, len(self._names), False, self._least_iou)
        return ranks.gather(self._scores.map50())[0]

    def _check_finite(self, value: float, step: int) -> None:
        if not value < _DIVERGED:  # also NaN
            kept = f" {self._files.last} is the last good checkpoint."
            half = (
                " In fp16, values also end at 65,504."
                if self._train_step.dtype is DType.FP16
                else ""
            )
            raise SharedError(
                f"training diverged at step {step:,}.{kept if self._has_checkpoint else ''} Usual "
                "causes: a learning_rate that is too high, no burn_in, or anchors far from the "
                f"boxes' sizes.{half}"
            )


def _holds(weights: Path, size: int) -> bool:
    with suppress(CldarknetError):
        return stored_values(weights) == size
    return False
