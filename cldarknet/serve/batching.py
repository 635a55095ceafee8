"""The one queue to the device. Requests and sources' frames share its batches.

Nothing waits for a batch to fill: a batch is whatever has gathered while the device was busy. It
runs at the lowest threshold among its pictures, and each then keeps the boxes above its own. That
is what it would have got alone, because in NMS a weaker box never drops a stronger one.
"""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np

from cldarknet.base.errors import CldarknetError, TooManyBoxesError
from cldarknet.kernels.detect.pictures import Settings
from cldarknet.media.images.reader import Picture
from cldarknet.results.detections import Detections
from cldarknet.serve.metrics import Metrics
from cldarknet.stream.predictor import Predictor
from cldarknet.tasks.box_predictor import BoxPredictor

_RUNNERS = 2  # one uploads and hands out results while the other has the device
_STUCK = 60  # seconds without a result
_USUAL_SHAPES = (128, 128), (128, 96), (128, 72)  # a model that takes any size has a plan for each


@dataclass(frozen=True, eq=False)
class ServedModel:
    name: str
    predictor: BoxPredictor  # its threshold and classes are what a request gets by default

    @property
    def batch_sizes(self) -> list[int]:
        """Each has a plan of its own, which takes time to build. So only a few are used."""
        most = 1 if self.predictor.tile else self.predictor.batch
        return sorted({most, *(2**power for power in range(most.bit_length()))}, reverse=True)

    def run(
        self, pictures: Sequence[Picture], thresh: float, classes: tuple[int, ...] | None = None
    ) -> list[Detections]:
        settings = replace(self.predictor.settings, score_threshold=thresh, classes=classes)
        return replace(self.predictor, settings=settings).submit(pictures, ahead=True)()

    def warm_up(self) -> None:
        """The largest batch comes first, so that the buffers never move."""
        blanks = (Picture(np.zeros((down, across, 3), np.uint8)) for across, down in _USUAL_SHAPES)
        distinct = {self.predictor.pipelines.of(blank): blank for blank in blanks}
        for size in self.batch_sizes:
            for blank in distinct.values():
                self.run([blank] * size, 1.0)


@dataclass(frozen=True)
class Query:
    """What is wanted of a picture."""

    model: ServedModel
    thresh: float
    classes: tuple[int, ...] | None = None

    @classmethod
    def of(cls, model: ServedModel, settings: Settings) -> "Query":
        return cls(model, settings.score_threshold, settings.classes)

    def can_share(self, other: "Query") -> bool:
        """Where a model gives only so many boxes, those of unwanted classes must not count."""
        has_limit = self.model.predictor.settings.most_boxes is not None
        return self.model is other.model and (self.classes == other.classes or not has_limit)

    def among(self, found: Detections) -> Detections:
        is_wanted = found.confidence > np.float32(self.thresh)
        if self.classes is not None:
            is_wanted &= np.isin(found.class_id, self.classes)
        return found if is_wanted.all() else found[is_wanted]


@dataclass(eq=False)
class _Ticket:
    picture: Picture
    query: Query
    goes_alone: bool
    result: Future[Detections] = field(default_factory=Future)


class Batcher:
    """Its callers bound the queue. A picture whose future is cancelled is not run."""

    def __init__(self, metrics: Metrics) -> None:
        self.failure: CldarknetError | None = None  # set once the device runs nothing any more
        self._metrics, self._is_open = metrics, True
        self._tickets: list[_Ticket] = []
        self._changed = threading.Condition()
        self._began: dict[threading.Thread, float] = {}  # the batches that are running
        self._threads = [threading.Thread(target=self._work, daemon=True) for _ in range(_RUNNERS)]

    def __enter__(self) -> "Batcher":
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._is_open = False
            self._changed.notify_all()
        for thread in self._threads:
            thread.join(0 if self.is_stuck else _STUCK)

    @property
    def is_stuck(self) -> bool:
        with self._changed:
            return any(time.monotonic() - began > _STUCK for began in self._began.values())

    def submit(self, picture: Picture, query: Query, alone: bool = False) -> Future[Detections]:
        with self._changed:
            self._tickets.append(ticket := _Ticket(picture, query, alone))
            self._changed.notify()
        return ticket.result

    def _work(self) -> None:
        while self._run_next():
            pass

    def _run_next(self) -> bool:
        """A function of its own, so that an idle thread holds no pixels."""
        with self._changed:
            self._changed.wait_for(lambda: self._tickets or not self._is_open)
            if not self._tickets:
                return False
            batch, self._began[threading.current_thread()] = self._take(), time.monotonic()
        self._run(batch)
        with self._changed:
            del self._began[threading.current_thread()]
        return True

    def _take(self) -> list[_Ticket]:
        """The oldest ticket, and those that can go with it."""
        self._tickets = [ticket for ticket in self._tickets if not ticket.result.cancelled()]
        if not self._tickets:
            return []
        first, *others = self._tickets
        model = first.query.model
        partners = (
            one for one in others if first.query.can_share(one.query) and not one.goes_alone
        )
        group = [first] if first.goes_alone else [first, *islice(partners, model.predictor.batch)]
        group = next(model.predictor.groups(group, lambda ticket: ticket.picture))
        group = group[: next(size for size in model.batch_sizes if size <= len(group))]
        self._tickets = [ticket for ticket in self._tickets if ticket not in group]
        return [ticket for ticket in group if ticket.result.set_running_or_notify_cancel()]

    def _run(self, batch: list[_Ticket]) -> None:
        if not batch:
            return
        model, began = batch[0].query.model, time.perf_counter()
        lowest = min(ticket.query.thresh for ticket in batch)
        classes = {ticket.query.classes for ticket in batch}
        try:
            pictures = [ticket.picture for ticket in batch]
            results = model.run(pictures, lowest, classes.pop() if len(classes) == 1 else None)
        except Exception as error:
            if len(batch) > 1:  # the fault may be one picture's, and must not cost the others
                for ticket in batch:
                    self._run([ticket])
                return
            if not isinstance(error, TooManyBoxesError):
                self._check_device(model)
            batch[0].result.set_exception(error)
            return
        self._metrics.batch_size.labels(model.name).observe(len(batch))
        self._metrics.batch_seconds.labels(model.name).observe(time.perf_counter() - began)
        for ticket, found in zip(batch, results, strict=True):
            ticket.result.set_result(ticket.query.among(found))

    def _check_device(self, model: ServedModel) -> None:
        try:
            model.run([Picture(np.zeros((8, 8, 3), np.uint8))], 1.0)
        except Exception as error:
            self.failure = CldarknetError(error)


@dataclass(frozen=True, kw_only=True)
class QueuedPredictor(Predictor[Detections]):
    """For a source's Loop: one frame at a time, which takes its turn among the requests."""

    batcher: Batcher
    query: Query

    @classmethod
    def of(cls, model: ServedModel, batcher: Batcher, like: BoxPredictor) -> "QueuedPredictor":
        """`like` is the model's predictor with the sources' settings, such as tracking."""
        return cls(
            device=like.device,
            batch=1,
            names=like.names,
            track_above=like.track_above,
            batcher=batcher,
            query=Query.of(model, like.settings),
        )

    @property
    def needs_rgb(self) -> bool:
        return self.query.model.predictor.needs_rgb

    def submit(self, group: Sequence[Picture], ahead: bool) -> Callable[[], list[Detections]]:
        futures = [self.batcher.submit(picture, self.query) for picture in group]
        return lambda: [future.result() for future in futures]
