"""Training with Darknet's habits: the weights say where to go on, and numbered copies are kept."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cldarknet.base.errors import CldarknetError, StrPath, file_errors, logger
from cldarknet.evaluate.metrics import Scores
from cldarknet.formats.darknet.weights import ArraySpec, pictures_seen, read_weights, stored_values
from cldarknet.graph.tensors import Floats
from cldarknet.train.checkpoints import History
from cldarknet.train.config import TrainConfig
from cldarknet.train.trainer import Progress, Start, Trainer

log = logger(__name__)


@dataclass(frozen=True)
class DarknetOptions:
    is_detector: bool
    clear: bool = False  # count from 0, whatever the weights have seen
    epochs_between_scores: int = 4
    least_iou: float = 0.5


class DarknetTrainer(Trainer):
    def __init__(
        self,
        data: StrPath,
        cfg: StrPath,
        weights: StrPath | None,
        darknet_options: DarknetOptions,
        **options: Any,
    ) -> None:
        self._options, self._inherits_best = darknet_options, False
        super().__init__(data, cfg, weights, **options)
        self._least_iou = darknet_options.least_iou
        self.batch, self.pictures = self._train_step.config.batch, len(self._examples)
        self.names, self.last = self._names, self._files.last
        self._score_every = max(
            100, darknet_options.epochs_between_scores * self.pictures // self.batch
        )
        is_long = darknet_options.is_detector and self.steps >= 10_000
        self._copy_every = self._data.count("saveweights", 10_000 if is_long else 1000)

    @property
    def detector_scores(self) -> Scores | None:
        """Those of the latest evaluation."""
        return self._scores

    def run(self, on_step: Callable[[Progress], object] | None = None) -> Path:
        if self._inherits_best and self._valid:  # so that worse weights do not replace them
            best = read_weights(self._files.best, self._architecture.specs)
            self._history.best = self._score(dict(best.arrays), self._valid)
        return super().run(on_step)

    def _begun(
        self, weights: StrPath | None, steps: int | None, seed: int | None, force: bool
    ) -> Start:
        if (is_detector := bool(self._architecture.heads)) != self._options.is_detector:
            kind = "detector" if is_detector else "classifier"
            raise CldarknetError(f"{self._architecture.cfg} is a {kind}. Use `{kind} train`.")
        config, arrays, origin = self._fresh(weights, steps, seed)
        done = self._steps_done(weights, config) if weights else 0
        copies, own = self._copies(), []
        earlier = [path for path in self._files.earlier() if path != self._files.state] + copies
        if weights and done and Path(weights).resolve() in map(Path.resolve, earlier):
            seen = pictures_seen(weights)
            own = [self._files.state, *(path for path in earlier if pictures_seen(path) <= seen)]
            self._take_over(arrays, done)
        advice = (
            "This run would replace it. To go on from there, name it as the weights. Otherwise "
            "choose another backup folder, or add --force."
        )
        self._files.claim(own, force, advice, copies)
        if not done:
            return config, arrays, origin
        self._history.start, self._history.steps = done, config.steps
        self._state = self._state or {"averages": _flat(arrays)}
        return config, arrays, f"{origin} Going on after iteration {done:,}; -clear starts at 0."

    def _steps_done(self, weights: StrPath, config: TrainConfig) -> int:
        is_whole = stored_values(weights) == sum(spec.size for spec in self._architecture.specs)
        done = pictures_seen(weights) // config.batch if is_whole and not self._options.clear else 0
        if done < config.steps:
            return done
        log.warning(
            f"{weights} has done {done:,} iterations, and max_batches is {config.steps:,}, so the "
            "count starts again, as with -clear. To go on instead, raise max_batches."
        )
        return 0

    def _copies(self) -> list[Path]:
        files = self._files
        pattern = re.escape(files.name) + r"_\d+\.weights"
        with file_errors("read", files.folder):
            return sorted(
                p for p in files.folder.glob("*.weights") if re.fullmatch(pattern, p.name)
            )

    def _take_over(self, arrays: dict[ArraySpec, Floats], done: int) -> None:
        """What there is of this run's history and, if it is of these weights, its optimiser."""
        values = _flat(arrays)
        with suppress(CldarknetError):  # there is none if Darknet began the run
            history, state = self._files.load_state(values.size)
            if history.step == done and np.array_equal(state["values"], values):
                self._state = state
            rows = [row for row in history.rows if row[0] <= done]
            self._history = History(history.seed, history.steps, history.best, rows)
        self._inherits_best = self._history.best < 0 and self._files.best.exists()

    def _must_save(self, step: int) -> bool:
        return super()._must_save(step) or step % self._copy_every == 0

    def _save_the_rest(
        self, history: History, state: dict[str, Floats], seen: int, ends: bool
    ) -> None:
        if history.step % self._copy_every == 0:
            copy = self._files.folder / f"{self._files.name}_{history.step}.weights"
            self._files.save_weights(copy, self._train_step.arrays(state["values"]), seen)
        super()._save_the_rest(history, state, seen, ends)

    def _remove_leftovers(self, history: History) -> None:
        """None is removed: the run may have started from one."""


def _flat(arrays: dict[ArraySpec, Floats]) -> Floats:
    return np.concatenate([array.ravel() for array in arrays.values()])
