"""Timing detection and training, with real weights or with stand-ins that cost the same."""

import math
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from cldarknet.base.errors import StrPath
from cldarknet.base.ranks import ALONE, Ranks
from cldarknet.base.resources import SAMPLE_PHOTO
from cldarknet.data.dataset import Example
from cldarknet.graph.model import Model
from cldarknet.media.images.reader import Pixels, read_image
from cldarknet.models.darknet.architecture import Architecture
from cldarknet.models.darknet.start import stored_or_random
from cldarknet.network.executor import Options
from cldarknet.runtime.device import Device
from cldarknet.tasks.classifier import Classifier
from cldarknet.tasks.detector import Detector
from cldarknet.train.augment.augmentation import Augmentation
from cldarknet.train.augment.loader import Loader
from cldarknet.train.config import TrainConfig
from cldarknet.train.step import TrainStep

BUSY_SCENE = 30  # boxes
_COPIES = 32  # of the picture, so that the host's cache does not flatter the upload
_MOST_BATCHES = 32  # in one timed call
_TRUTHS = 8  # in each training picture


@dataclass(frozen=True)
class Timing:
    """Seconds for one call."""

    median: float
    fastest: float


def time_calls(call: Callable[[], object], seconds: float = 2.0) -> Timing:
    """Warm up, then call for about `seconds`, and at least five times."""
    call()  # some drivers compile at the first launch
    _repeat(call, seconds / 4, 1)
    times = _repeat(call, seconds, 5)
    return Timing(median=statistics.median(times), fastest=min(times))


def time_model(
    model: Model, device: Device, precision: str, batch: int
) -> tuple[Timing, int | None, int]:
    """Its time for a batch, the boxes in a picture if it finds any, and its bytes on the device."""
    picture = sample_picture((model.input.width, model.input.height))
    if model.task == "classify":
        classifier = Classifier(model, device=device, precision=precision)
        timing = time_batches(classifier, picture, None, batch)
        return timing, None, classifier.device_memory
    detector = Detector(model, device=device, precision=precision)
    thresh = busy_threshold(detector, picture) if model.has_random_weights else None
    timing = time_batches(detector, picture, thresh, batch)
    return timing, len(detector(picture, thresh)), detector.device_memory


def time_batches(
    runner: Detector | Classifier,
    picture: Pixels,
    thresh: float | None,
    batch: int,
    seconds: float = 2.0,
) -> Timing:
    """Seconds for one batch. Batches of several follow each other, so that transfers overlap."""
    chosen: dict[str, Any] = {} if thresh is None else {"thresh": thresh}
    if batch == 1:
        return time_calls(lambda: runner(picture, **chosen), seconds)
    copies = [picture.copy() for _ in range(_COPIES)]
    pictures = [copies[place % _COPIES] for place in range(batch)]
    once = time_calls(lambda: runner.batch(pictures, batch=batch, **chosen), 0).median
    count = min(math.ceil(seconds / 5 / once), _MOST_BATCHES)
    timing = time_calls(lambda: runner.batch(pictures * count, batch=batch, **chosen), seconds)
    return Timing(median=timing.median / count, fastest=timing.fastest / count)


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
def training_steps(
    architecture: Architecture,
    weights: StrPath | None,
    batch: int,
    device: Device,
    precision: str = "fp32",
    ranks: Ranks = ALONE,
) -> Iterator[tuple[Callable[[], object], TrainStep]]:
    """Yield a call that makes one whole step, from cached photos to the update."""
    architecture.net.values |= {"batch": str(batch), "subdivisions": "1", "burn_in": "0"}
    architecture.net.values["learning_rate"] = "1e-6"  # one photo must not make it diverge
    config = TrainConfig(architecture, 10**6, ranks)
    arrays = stored_or_random(architecture, weights)
    train_step = TrainStep(config, arrays, device, Options(precision=precision))
    size = architecture.input.width, architecture.input.height
    if (room := train_step.room(size)).shortage:
        raise architecture.net.error(f"{room.shortage} Use --batch {room.pictures}.", "batch")
    centres = np.random.default_rng(0).uniform(0.2, 0.8, (_TRUTHS, 2))
    boxes = np.column_stack((np.zeros(_TRUTHS), centres, centres[::-1] / 2)).astype(np.float32)
    height, width, _ = read_image(SAMPLE_PHOTO).shape
    example = Example(SAMPLE_PHOTO, boxes, boxes[:0], (width, height))
    augmentation = Augmentation(architecture)
    with Loader([example], augmentation, train_step.target, train_step.depth) as loader:
        bound = train_step.bind(size, config.steps, loader.fill_input)
        batches = [loader.mini_batch([ranks.number], config.mini_batch, size)]
        yield lambda: train_step.learn(bound, config.steps, 0, batches)(), train_step


def busy_threshold(detector: Detector, picture: Pixels) -> float:
    """The threshold that leaves a busy scene's worth of boxes, as random weights need."""
    threshold = 1.0
    while threshold > 1e-3:
        threshold *= 0.9  # small steps, because a little too low leaves a million candidates
        scores = detector(picture, threshold).confidence
        if len(scores) > BUSY_SCENE:  # halves can tie, and then all of those stay
            return min(float(np.nextafter(scores[BUSY_SCENE - 1], np.float32(0))), 1.0)
    return threshold
