"""The settings of a run: the batch, the optimiser, the rate and which layers learn."""

import math
from dataclasses import dataclass, replace

import numpy as np

from cldarknet.base.errors import CldarknetError
from cldarknet.base.limits import LARGEST_BATCH, MOST_STEPS
from cldarknet.base.ranks import ALONE, Ranks
from cldarknet.formats.darknet.cfg import Section
from cldarknet.kernels.train.optimiser import OptimiserConfig, Span
from cldarknet.kernels.train.target import ADOPT, FOLLOW, LEAVE, START
from cldarknet.models.darknet.architecture import Architecture
from cldarknet.models.darknet.keys import NET_KEYS
from cldarknet.models.darknet.layers.layer import check_ranges

_POLICIES = ("constant", "steps", "step", "exp", "poly", "sigmoid", "sgdr", "random")
_NEVER = MOST_STEPS + 1
_RANGES = {
    "batch": (1, LARGEST_BATCH),
    **dict.fromkeys(("momentum", "ema_alpha", "label_smooth_eps"), (0, 1)),
    **dict.fromkeys(("b1", "b2"), (0, 0.999999)),  # Adam divides by 1 less these
    **dict.fromkeys(("learning_rate", "decay", "power", "scale"), (0, math.inf)),
    "eps": (1e-30, 1),
    "time_steps": (1, 1),
}
_SAFE_BURN_IN = 150  # steps; with 48 or fewer, yolov4-tiny diverged from its published weights
_SETTLING_STEPS = 1000  # after the moving average is adopted, for the rolling statistics


@dataclass(frozen=True)
class DarknetOptions:
    """For `detector train` and `classifier train`, which also keep numbered copies."""

    is_detector: bool
    clear: bool = False  # count from 0, whatever the weights have seen
    score_epochs: int = 4  # between scores
    least_iou: float = 0.5


@dataclass(frozen=True)
class Overrides:
    """What a run takes in place of the cfg's values, and keeps when it is resumed."""

    batch: int | None = None
    rate: float | None = None
    mini_batch: int | None = None  # the largest, once the cfg's has not fitted a device


AS_IN_CFG = Overrides()


class RateSchedule:
    """The learning rate at each step. With `stretch`, all of it takes that many times as long.

    `base` replaces the cfg's learning_rate, and scales every other rate with it.
    """

    def __init__(self, net: Section, max_batches: int, stretch: float, base: float | None) -> None:
        self._stretch, self._max_batches = stretch, max_batches
        self.base, self._power = net.real("learning_rate", 0.001), net.real("power", 4)
        stated = net.integer("burn_in", 0, 0)
        self._stretched_burn_in = stated * stretch
        self.burn_in = max(stated * stretch, _SAFE_BURN_IN if stated >= _SAFE_BURN_IN else 0)
        self._policy = net.word("policy", "constant", _POLICIES)
        self._step, self._scale = net.integer("step", 1, 1), net.real("scale", 1)
        self._gamma, self._least = net.real("gamma", 1), net.real("learning_rate_min", 1e-5)
        if base:
            self._least = self._least * (base / self.base) if self.base else 0
            self.base = base
        self._cycle = net.integer("sgdr_cycle", max_batches, 1)
        self._cycle_growth = net.integer("sgdr_mult", 2, 1)
        if self._policy == "exp":
            check_ranges(net, {"gamma": (0, math.inf)})
        self._drops: list[tuple[int, float]] = []
        if self._policy == "steps":
            # Scripts write 80% of max_batches, which need not be whole.
            steps, scales = [int(step) for step in net.reals("steps")], net.reals("scales")
            if len(scales) < len(steps):
                raise net.error(f"there are {len(steps)} steps but {len(scales)} scales.", "scales")
            self._drops = list(zip(steps, scales, strict=False))

    def at(self, step: int, chance: float = 1.0) -> float:
        """The first update is step 1. `chance`, from 0 to 1, is for the random policy."""
        if step >= self.burn_in:
            return self._by_policy(step, chance)
        rising = float(self.base * (step / self.burn_in) ** self._power)
        if step < self._stretched_burn_in:
            return rising
        return min(rising, self._by_policy(step, chance))  # a short run's rate must still fall

    def _by_policy(self, step: int, chance: float) -> float:
        t = step / self._stretch
        if self._policy == "sgdr":
            start, cycle = 0, self._cycle
            if self._cycle_growth == 1:  # skip the cycles that are over, which may be millions
                start = max(math.ceil((t - 1e-6) / cycle) - 1, 0) * cycle
            while start + cycle < t - 1e-6:
                start, cycle = start + cycle, cycle * self._cycle_growth
            wave = (1 + math.cos(math.pi * (t - start) / cycle)) / 2
            return self._least + (self.base - self._least) * wave
        with np.errstate(over="ignore"):
            return self.base * float(self._factor(np.float64(t), chance))

    def _factor(self, t: np.float64, chance: float) -> float:
        match self._policy:
            case "steps":
                passed = np.logical_and.accumulate([at <= t for at, _ in self._drops])
                return math.prod(scale for _, scale in self._drops[: passed.sum()])
            case "step":
                return float(self._scale ** (t // self._step))
            case "exp":
                return float(self._gamma**t)
            case "poly":
                return float(max(1 - t / self._max_batches, 0) ** self._power)
            case "sigmoid":
                return float(1 / (1 + np.exp(self._gamma * (t - self._step))))
            case "random":
                return float(chance**self._power)
        return 1.0


@dataclass(frozen=True)
class Phase:
    """Which layers the backward pass reaches."""

    frozen_below: int  # these do not change at all
    stopped: frozenset[int]


def _read_batch(net: Section, wanted: int | None) -> tuple[int, int]:
    """The batch and its subdivisions."""
    batch, subdivisions = net.integer("batch", 1, 1), net.integer("subdivisions", 1, 1)
    if wanted:  # which is kept exactly, whereas Darknet rounds the cfg's down
        return wanted, _largest_divisor(wanted, subdivisions)
    if subdivisions > batch:
        raise net.error(f"subdivisions cannot be more than batch={batch}.", "subdivisions")
    if batch == 1:
        net.warn("batch=1 is a setting for detection, and trains badly. Try --batch 64.", "batch")
    return batch, subdivisions


def _largest_divisor(number: int, most: int) -> int:
    return next(n for n in range(min(most, number), 0, -1) if number % n == 0)


def _share_batch(net: Section, batch: int, largest: int, ranks: int) -> tuple[int, int]:
    """The largest mini-batch of which equal shares come near the batch, and how many that is."""
    if ranks > batch:
        raise net.error(f"{ranks} ranks need a batch of at least {ranks}.", "batch")
    for size in range(min(largest, batch // ranks), 0, -1):
        count = ranks * round(batch / size / ranks)
        if abs(size * count - batch) <= batch / 16:
            break
    if size * count != batch:
        net.warn(f"{ranks} ranks cannot share {batch} evenly, so it is {size * count}.", "batch")
    return size, count


class TrainConfig:
    """`steps` replaces `max_batches`, and scales the schedule with it. Ranks share the batch."""

    def __init__(
        self,
        architecture: Architecture,
        steps: int | None = None,
        ranks: Ranks = ALONE,
        overrides: Overrides = AS_IN_CFG,
    ) -> None:
        self.architecture, self.ranks, self.overrides = architecture, ranks, overrides
        net, layers = architecture.net, architecture.layers
        net.refuse_in_training(*NET_KEYS["untrainable"])
        for layer in layers:
            layer.check_trainable()
        check_ranges(net, _RANGES)
        batch, count = _read_batch(net, overrides.batch)
        size = batch // count
        if ranks.count > 1:
            size, count = _share_batch(net, batch, size, ranks.count)
        self.batch, share = size * count, size * count // ranks.count
        self.mini_batch = _largest_divisor(share, min(size, overrides.mini_batch or size))
        self.subdivisions, each = self.batch // self.mini_batch, share // self.mini_batch
        self.own_parts = range(ranks.number * each, (ranks.number + 1) * each)

        max_batches = net.integer("max_batches", 0, 0) or steps
        if not max_batches:
            raise net.error(
                "there is nothing to train: set max_batches, --epochs or --steps.", "max_batches"
            )
        self.steps = steps or max_batches
        if self.steps > MOST_STEPS:
            raise CldarknetError(f"a run has at most {MOST_STEPS:,} steps, not {self.steps:,}.")
        self._stretch = self.steps / max_batches
        self.rate = RateSchedule(net, max_batches, self._stretch, overrides.rate)
        betas = net.real("b1", 0.9), net.real("b2", 0.999), net.real("eps", 1e-6)
        momentum, ema_alpha = net.real("momentum", 0.9), net.real("ema_alpha", 0)
        self.optimiser = OptimiserConfig(self.batch, momentum, *betas, ema_alpha, net.flag("adam"))
        self.label_smooth_eps = net.real("label_smooth_eps", 0)
        # For each layer that stops the backward pass, the first step at which it no longer does.
        self._stops = {
            layer.index: _NEVER if until == 1 else round(until * self._stretch) + 1
            for layer in layers
            if (until := layer.section.integer("stopbackward", 0, 0))
        }
        flagged = [layer.index for layer in layers if layer.section.flag("train_only_bn")]
        self._statistics_only = range(max(flagged, default=-1) + 1)
        self._skipped = {layer.index for layer in layers if layer.section.flag("onlyforward")}

    def divided(self, mini_batch: int) -> "TrainConfig":
        """The same run, with the fewest subdivisions whose mini-batches are no larger than this."""
        overrides = replace(self.overrides, mini_batch=mini_batch)
        return TrainConfig(self.architecture, self.steps, self.ranks, overrides)

    def phase(self, step: int) -> Phase:
        stop = max((layer for layer, until in self._stops.items() if step < until), default=-1)
        stopped = frozenset({*range(stop + 1), *self._statistics_only, *self._skipped})
        return Phase(frozen_below=max(stop, 0), stopped=stopped)

    def averaging(self, step: int) -> int:
        """The average follows from half-way, and replaces the weights shortly before the end."""
        first = max(self.steps // 2, 1)
        last = self.steps - round(_SETTLING_STEPS * self._stretch)
        if not self.optimiser.ema_alpha or not first <= step <= last or first == last:
            return LEAVE
        return START if step == first else ADOPT if step == last else FOLLOW

    def spans(self) -> list[Span]:
        """The arrays that learn, at their places in the .weights file."""
        spans, start = [], 0
        decay, adam = self.architecture.net.real("decay", 0.0001), self.optimiser.adam
        for spec in self.architecture.specs:
            options = self.architecture.layers[spec.layer].section
            is_kernel = spec.name == "weights" and spec.kind != "shortcut"
            if not spec.name.startswith("rolling"):
                limit = options.real("clip", 0) if is_kernel else 0
                own_decay = decay if is_kernel or adam else 0
                rules = own_decay, options.real("learning_rate", 1), limit or 3e38
                spans.append(Span(start, spec.size, self._first_step(spec.layer, options), *rules))
            start += spec.size
        return spans

    def _first_step(self, layer: int, options: Section) -> int:
        if layer in self._statistics_only:
            return _NEVER
        waits = (
            round(options.integer("dont_update", 0, 0) * self._stretch) + 1,
            round(options.integer("burnin_update", 0, 0) * self.rate.burn_in),
            *(until for stop, until in self._stops.items() if layer < stop),
        )
        return min(max(waits), _NEVER)
