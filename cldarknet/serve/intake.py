"""A request's way from its bytes to its answer, within bounds of time and memory.

Requests wait undecoded, and only those that are next for the device hold pixels. A heavy one,
with a large picture or a very low threshold, goes through a lane that takes one at a time. So
heavy requests wait for each other, and the usual ones pass them.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import ExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from typing import TypeVar

from cldarknet.base.errors import TooManyBoxesError, did_you_mean
from cldarknet.base.limits import MOST_ANSWERED_BOXES, MOST_POSTED_PIXELS
from cldarknet.base.workers import Workers
from cldarknet.media.images.reader import Picture, open_picture, read_image
from cldarknet.results.detections import Detections
from cldarknet.serve.batching import Batcher, Query, ServedModel
from cldarknet.serve.metrics import Metrics
from cldarknet.serve.refusals import RequestError, refused_as
from cldarknet.stream.stages import WORKERS

_Value = TypeVar("_Value")

_USUAL_BYTES, _USUAL_PIXELS, _USUAL_THRESH = 8 * 10**6, 2**24, 0.05
_HEAVY_PLACES = 16


@dataclass(frozen=True)
class Posted:
    """A picture as a client sent it."""

    data: bytes

    def pixel_count(self) -> int:
        with open_picture(self.data, MOST_POSTED_PIXELS, "the upload") as file:
            return file.image.width * file.image.height

    def decode(self) -> Picture:
        return Picture(read_image(self.data, MOST_POSTED_PIXELS, "the upload"))


class _Lane:
    def __init__(self, places: int, at_once: int, threads: int) -> None:
        self.taken, self._places, self.is_open = 0, places, True
        self.workers, self._turns = Workers(threads), asyncio.Semaphore(at_once)

    def check_room(self) -> None:
        if self.taken >= self._places:
            reason = f"the queue is full: {self.taken} pictures are waiting. Try again shortly."
            raise RequestError(HTTPStatus.SERVICE_UNAVAILABLE, reason)

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        self.check_room()
        self.taken += 1
        try:
            async with self._turns:
                if not self.is_open:
                    raise RequestError(HTTPStatus.SERVICE_UNAVAILABLE, "the service is stopping.")
                yield
        finally:
            self.taken -= 1

    async def run(self, work: Callable[..., _Value], *arguments: object) -> _Value:
        return await asyncio.wrap_future(self.workers.submit(work, *arguments))


class Intake(ExitStack):
    """`places` is how many usual requests may be unanswered at once."""

    def __init__(
        self, models: Sequence[ServedModel], batcher: Batcher, places: int, metrics: Metrics
    ) -> None:
        super().__init__()
        self.models, self._batcher = models, batcher
        batch = max(model.batch_sizes[0] for model in models)
        self._usual = _Lane(places, 3 * batch + WORKERS, WORKERS)  # two batches run, one gathers
        self._heavy = _Lane(min(places, _HEAVY_PLACES), 1, 1)
        for lane in (self._usual, self._heavy):
            self.enter_context(lane.workers)
        metrics.waiting.set_function(lambda: self.waiting)

    @property
    def waiting(self) -> int:
        return self._usual.taken + self._heavy.taken

    def query(self, name: str | None = None) -> Query:
        """The usual one for the model of this name, or for the first."""
        for model in self.models:
            if name is None or model.name.casefold() == name.casefold():
                return Query.of(model, model.predictor.settings)
        names = [model.name for model in self.models]
        hint = did_you_mean(name or "", names) or f" There is: {', '.join(names)}."
        raise RequestError(HTTPStatus.NOT_FOUND, f"no model is called {name!r}.{hint}")

    def check_room(self) -> None:
        """So that a body is not read for nothing."""
        self._usual.check_room()

    def refuse_the_rest(self) -> None:
        """Those whose turn has not come get a 503, which is better than a broken connection."""
        self._usual.is_open = self._heavy.is_open = False

    async def detect(
        self, posted: Posted, query: Query, answer: Callable[[Picture, Detections], _Value]
    ) -> _Value:
        """`answer` runs on a worker, and must not keep the picture."""
        if len(posted.data) <= _USUAL_BYTES and query.thresh >= _USUAL_THRESH:
            async with self._usual.turn():
                if picture := await self._usual.run(_decode, posted, _USUAL_PIXELS):
                    return await self._finish(self._usual, picture, query, answer)
        async with self._heavy.turn():
            picture = await self._heavy.run(_decode, posted, MOST_POSTED_PIXELS)
            assert picture
            return await self._finish(self._heavy, picture, query, answer)

    async def _finish(
        self,
        lane: _Lane,
        picture: Picture,
        query: Query,
        answer: Callable[[Picture, Detections], _Value],
    ) -> _Value:
        with _device_errors():
            result = self._batcher.submit(picture, query, alone=lane is self._heavy)
            found = await asyncio.wrap_future(result)
            if len(found) > MOST_ANSWERED_BOXES:
                raise TooManyBoxesError(
                    f"{len(found):,} boxes are above the threshold, and an answer can hold "
                    f"{MOST_ANSWERED_BOXES:,}. Raise the threshold."
                )
        return await lane.run(answer, picture, found)


def _decode(posted: Posted, most_pixels: int) -> Picture | None:
    with refused_as(HTTPStatus.BAD_REQUEST):
        return posted.decode() if posted.pixel_count() <= most_pixels else None


@contextmanager
def _device_errors() -> Iterator[None]:
    with refused_as(HTTPStatus.INTERNAL_SERVER_ERROR):
        try:
            yield
        except TooManyBoxesError as error:
            raise RequestError(HTTPStatus.UNPROCESSABLE_ENTITY, str(error)) from None
