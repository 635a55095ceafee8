"""Timing a detector, with its real weights or with stand-ins that cost the same."""

import math
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from cldarknet.detect.detector import Detector
from cldarknet.errors import StrPath
from cldarknet.formats.weights import ArraySpec, Weights, write_weights
from cldarknet.graph.tensors import Floats
from cldarknet.media.images import Pixels
from cldarknet.network.architecture import Architecture
from cldarknet.resources import SAMPLE_PHOTO

BUSY_SCENE = 30  # boxes


@dataclass(frozen=True)
class Timing:
    """Seconds for one call."""

    median: float
    fastest: float
    slowest: float


def time_calls(call: Callable[[], object], seconds: float = 2.0) -> Timing:
    """Warm up, then call for about `seconds`, and at least five times."""
    call()  # some drivers compile at the first launch
    _repeat(call, seconds / 4, 1)
    times = _repeat(call, seconds, 5)
    return Timing(statistics.median(times), min(times), max(times))


def _repeat(call: Callable[[], object], seconds: float, least: int) -> list[float]:
    times: list[float] = []
    end = time.perf_counter() + seconds
    while (start := time.perf_counter()) < end or len(times) < least:
        call()
        times.append(time.perf_counter() - start)
    return times


def sample_picture(size: tuple[int, int]) -> Pixels:
    with Image.open(SAMPLE_PHOTO) as photo:
        return np.asarray(photo.resize(size))


@contextmanager
def weights_or_random(architecture: Architecture, weights: StrPath | None) -> Iterator[StrPath]:
    """Yield `weights` or, without them, a temporary file of random ones."""
    if weights is not None:
        yield weights
        return
    with TemporaryDirectory(prefix="cldarknet-") as folder:
        path = Path(folder, "random.weights")
        write_weights(path, random_weights(architecture))
        yield path


def random_weights(architecture: Architecture, seed: int = 0) -> Weights:
    """Weights that keep a network's values of ordinary size, neither denormal nor infinite."""
    generator = np.random.default_rng(seed)

    def limits(spec: ArraySpec) -> tuple[float, float]:
        if spec.name in ("scales", "rolling_variance") or spec.kind == "shortcut":
            return 0.75, 1.25
        if spec.name != "weights":
            return -0.25, 0.25
        inputs = math.prod(spec.shape[2:] if spec.kind == "local" else spec.shape[1:])
        return -math.sqrt(3.5 / inputs), math.sqrt(3.5 / inputs)

    def values(spec: ArraySpec) -> Floats:
        return generator.uniform(*limits(spec), size=spec.shape).astype(np.float32)

    return Weights({spec: values(spec) for spec in architecture.specs})


def busy_threshold(detector: Detector, picture: Pixels) -> float:
    """The threshold that leaves a busy scene's worth of boxes, as random weights need."""
    threshold = 1.0
    while threshold > 1e-3:
        threshold *= 0.9  # small steps, because a little too low leaves a million candidates
        scores = detector(picture, threshold).confidence
        if len(scores) > BUSY_SCENE:
            return min(float(scores[BUSY_SCENE]), 1.0)
    return threshold
