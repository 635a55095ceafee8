"""Where a run starts: anew, from its resume state, or where Darknet's counter says."""

import filecmp
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from numbers import Real
from pathlib import Path

import numpy as np

from cldarknet.base.arguments import check_count
from cldarknet.base.downloads import checksum
from cldarknet.base.errors import CldarknetError, StrPath, logger
from cldarknet.base.limits import LARGEST_BATCH
from cldarknet.base.output import choose_another
from cldarknet.base.ranks import Ranks
from cldarknet.formats.darknet.weights import ArraySpec, pictures_seen, read_weights, stored_values
from cldarknet.graph.tensors import Floats
from cldarknet.models.darknet.architecture import Architecture
from cldarknet.models.darknet.start import prepare_frozen_layers, starting_weights
from cldarknet.train.checkpoints import Checkpoints
from cldarknet.train.config import AS_IN_CFG, DarknetOptions, Overrides, TrainConfig
from cldarknet.train.resume_state import History, State

log = logger(__name__)


@dataclass(frozen=True)
class Request:
    """The caller's numbers. None leaves one to the resume state, or else to the cfg."""

    steps: int | None
    epochs: int | None
    batch: int | None
    rate: float | None
    seed: int | None

    def __post_init__(self) -> None:
        for name in ("steps", "epochs", "batch"):
            if (count := getattr(self, name)) is not None:  # NumPy's integers can overflow
                object.__setattr__(self, name, check_count(name, count))
        if self.steps and self.epochs:
            raise CldarknetError("give the run's length in epochs or in steps, but not both.")
        if self.batch and self.batch > LARGEST_BATCH:
            raise CldarknetError(f"batch is at most {LARGEST_BATCH:,}, not {self.batch:,}.")
        rate, seed = self.rate, self.seed
        if rate is not None and not (isinstance(rate, Real) and 0 < rate < math.inf):
            raise CldarknetError(f"rate is a number above 0, such as 0.001, not {rate!r}.")
        if seed is not None and not (isinstance(seed, int | np.integer) and 0 <= seed < 2**63):
            raise CldarknetError(f"seed is a whole number from 0, not {seed!r}.")

    def over(self, earlier: Overrides) -> Overrides:
        rate = float(self.rate) if self.rate else earlier.rate
        return replace(earlier, batch=self.batch or earlier.batch, rate=rate)


@dataclass
class Start:
    config: TrainConfig
    history: History
    arrays: dict[ArraySpec, Floats]
    origin: str  # a sentence on where the arrays are from
    state: State = field(default_factory=dict)  # for the optimiser, over the arrays
    inherits_best: bool = False  # there are best weights, whose score is not known


class Starter:
    """Each way to start also claims the checkpoints that the run may replace."""

    def __init__(
        self,
        architecture: Architecture,
        files: Checkpoints,
        ranks: Ranks,
        weights: StrPath | None,
        request: Request,
        count_pictures: Callable[[], int],
    ) -> None:
        """Counting the pictures of an epoch is slow, so it waits for the quick refusals."""
        self._request, self._count_pictures = request, count_pictures
        self._architecture, self._files, self._ranks = architecture, files, ranks
        self._weights, self._size = weights, sum(spec.size for spec in architecture.specs)

    def anew(self, force: bool) -> Start:
        if self._starts_from(self._files.earlier_weights()):
            raise CldarknetError(
                f"this run would replace {self._weights}. Choose another --output."
            )
        advice = "Go on with --resume, choose another --output, or replace it with --force."
        self._files.claim((), force, advice)
        return self._from_weights()

    def resumed(self, force: bool) -> Start:
        files, npz = self._files, self._files.state
        seed, batch = self._request.seed, self._request.batch
        history, state = files.load_state(self._size)
        if seed not in (None, history.seed):
            raise CldarknetError(f"{npz} was made with seed {history.seed}, not {seed}.")
        before = history.overrides.batch or self._architecture.net.integer("batch", 1, 1)
        if batch not in (None, before):  # the momentum is a sum over the batch
            raise CldarknetError(
                f"{npz} was made with batch {before}, not {batch}. For another batch, start from "
                f"{files.newest(files.last)} with another --output."
            )
        config = self._config(history.steps, history.overrides)
        history.steps = config.steps
        if history.step >= history.steps:
            raise CldarknetError(
                f"{npz} has done {history.step:,} steps. Give a larger total with --epochs or "
                "--steps."
            )
        earlier = files.earlier_weights()
        own = self._own(earlier, history, lambda path: self._fits(path, history, state, config))
        files.claim(own, force, choose_another("--output"))
        arrays, _ = starting_weights(self._architecture, None, 0)
        unused = f", so {self._weights} is not used" if self._weights else ""
        origin = f"Resuming after step {history.step:,}{unused}."
        return Start(config=config, history=history, arrays=arrays, origin=origin, state=state)

    def as_darknet(self, force: bool, options: DarknetOptions) -> Start:
        """The weights say where to go on. If they are the run's, it owns the files up to them."""
        if (is_detector := bool(self._architecture.heads)) != options.is_detector:
            kind = "detector" if is_detector else "classifier"
            raise CldarknetError(f"{self._architecture.cfg} is a {kind}. Use `{kind} train`.")
        start, files = self._from_weights(), self._files
        seen = 0 if options.clear else self._pictures_seen(start.config)
        done, copies, own = seen // start.config.batch, files.numbered_copies(), []
        earlier = files.earlier_weights() + copies
        if done:
            values = np.concatenate([array.ravel() for array in start.arrays.values()])
            start.history.start, start.state = done, {"averages": values}
            start.origin += f" Going on after iteration {done:,}; -clear starts at 0."
            if self._starts_from(earlier):
                self._take_over(start, values, done)
                so_far = [path for path in earlier if pictures_seen(path) <= seen]
                own = self._own(so_far, start.history, self._is_whole)
        advice = (
            "This run would replace it. To go on from there, name it as the weights. Otherwise "
            "choose another backup folder, or add --force."
        )
        files.claim(own, force, advice, copies)
        return start

    def _starts_from(self, paths: list[Path]) -> bool:
        return bool(self._weights and Path(self._weights).resolve() in map(Path.resolve, paths))

    def _is_whole(self, weights: StrPath) -> bool:
        with suppress(CldarknetError):
            return stored_values(weights) == self._size
        return False

    def _own(self, paths: list[Path], history: History, fits: Callable[[Path], bool]) -> list[Path]:
        """These join the history. If it has no checksums, it takes the weights that it `fits`."""
        own = self._files.recorded(paths, history)
        if not history.checkpoints:
            own |= {path: checksum(path) for path in paths if fits(path)}
        history.checkpoints |= set(own.values())
        return [*self._files.versions(self._files.state), *own]

    def _fits(self, path: Path, history: History, state: State, config: TrainConfig) -> bool:
        """Whether the weights are the state's, its best, or of a save that was cut short."""
        with suppress(CldarknetError, OSError):
            weights = read_weights(path, self._architecture.specs)
            values = np.concatenate([array.ravel() for array in weights.arrays.values()])
            if np.array_equal(values, state["values"]):
                return True
            if (step := weights.seen // config.batch) > history.step:
                return filecmp.cmp(path, self._files.last, False)
            scores = {row[0]: row[3] for row in history.rows[:-1]}
            return path == self._files.best and scores.get(step) == history.best
        return False

    def _config(self, steps: int | None = None, earlier: Overrides = AS_IN_CFG) -> TrainConfig:
        """The request replaces these."""
        request = self._request
        overrides, steps = request.over(earlier), request.steps or steps
        if request.epochs:
            batch = TrainConfig(self._architecture, 1, self._ranks, overrides).batch
            steps = -(-request.epochs * self._count_pictures() // batch)
        return TrainConfig(self._architecture, steps, self._ranks, overrides)

    def _from_weights(self) -> Start:
        config = self._config()
        history = History(seed=int(self._request.seed or 0), steps=config.steps)
        arrays, origin = starting_weights(self._architecture, self._weights, history.seed)
        prepare_frozen_layers(arrays, config.phase(1).frozen_below)
        return Start(config=config, history=history, arrays=arrays, origin=origin)

    def _pictures_seen(self, config: TrainConfig) -> int:
        """The weights' counter, or 0 if they are only a part of the network or have finished."""
        weights = self._weights
        seen = pictures_seen(weights) if weights and self._is_whole(weights) else 0
        if (done := seen // config.batch) < config.steps:
            return seen
        log.warning(
            f"{weights} has done {done:,} iterations, and max_batches is {config.steps:,}, so the "
            "count starts again, as with -clear. To go on instead, raise max_batches."
        )
        return 0

    def _take_over(self, start: Start, values: Floats, done: int) -> None:
        """What there is of this run's history and, if it is of these weights, its optimiser."""
        with suppress(CldarknetError):  # there is none if Darknet began the run
            history, state = self._files.load_state(values.size)
            if history.step == done and np.array_equal(state["values"], values):
                start.state = state
            rows = [row for row in history.rows if row[0] <= done]
            start.history = replace(history, steps=start.history.steps, rows=rows, start=done)
        start.inherits_best = start.history.best < 0 and self._files.best.exists()
