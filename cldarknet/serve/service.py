"""`cldarknet serve`: its sockets, and the threads that answer on them."""

import asyncio
import threading
import time
import warnings
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import ExitStack, asynccontextmanager, contextmanager

from aiohttp import BadContentDispositionHeader, BadContentDispositionParam, web

from cldarknet.base.errors import file_errors
from cldarknet.base.workers import Workers
from cldarknet.media.source import Source
from cldarknet.serve.batching import Batcher, QueuedPredictor, ServedModel
from cldarknet.serve.frigate import ZmqDetector
from cldarknet.serve.http.access import Access
from cldarknet.serve.http.app import make_app
from cldarknet.serve.http.bodies import Bodies
from cldarknet.serve.http.context import Context
from cldarknet.serve.http.deepstack import MIN_CONFIDENCE
from cldarknet.serve.intake import Intake
from cldarknet.serve.metrics import Metrics
from cldarknet.serve.sockets import SILENT, bind_http
from cldarknet.serve.watching import Watched, WatchSettings
from cldarknet.tasks.box_predictor import BoxPredictor

PLACES = 64

_IDLE = 75  # seconds for which a connection may stay without a whole request's headers
_LAST_TURN, _FAREWELL = 3, 7  # seconds after the stop; Docker kills a process after ten
_BACKLOG = 512


class Service(ExitStack):
    """Making one takes the ports, so that a mistake in them is reported before any model loads.

    Clients that come before `start` wait. Closing it answers those that it has taken on.
    """

    def __init__(self, access: Access, port: int, zmq_endpoint: str | None = None) -> None:
        super().__init__()
        self._access, self._metrics = access, Metrics()
        self.batcher = Batcher(self._metrics)
        self.watched: Sequence[Watched] = ()
        with ExitStack() as sockets:
            self._socket, self.url = bind_http(access.address(), port)
            sockets.enter_context(self._socket)
            self.zmq = ZmqDetector(zmq_endpoint, access.trusts_network) if zmq_endpoint else None
            if self.zmq:
                sockets.callback(self.zmq.close)
            with file_errors("serve at", self.url):
                self._socket.listen(_BACKLOG)
            self.push(sockets.pop_all())

    def start(
        self,
        models: Sequence[ServedModel],
        sources: Sequence[Source],
        tracking: BoxPredictor,
        settings: WatchSettings,
        *,
        places: int = PLACES,
        min_confidence: float | None = None,
        bodies: Bodies | None = None,
    ) -> None:
        """`tracking` is the first model's predictor for the sources."""
        for model in models:
            model.warm_up()
        self.enter_context(self.batcher)
        predictor = QueuedPredictor.of(models[0], self.batcher, tracking)
        self.watched = [Watched(one, predictor, settings, self._metrics) for one in sources]
        self.enter_context(_running(self.watched))
        context = Context(
            access=self._access,
            batcher=self.batcher,
            intake=self.enter_context(Intake(models, self.batcher, places, self._metrics)),
            metrics=self._metrics,
            bodies=bodies or Bodies(),
            watched=self.watched,
            watch_settings=settings,
            painters=self.enter_context(Workers(2)),
            min_confidence=MIN_CONFIDENCE if min_confidence is None else min_confidence,
        )
        for kind in (BadContentDispositionHeader, BadContentDispositionParam):
            warnings.simplefilter("ignore", kind)  # they would print a client's text
        self.enter_context(self._on_a_thread(context))

    def wait(self) -> None:
        """Until Ctrl-C, or until the device is lost. Only a new process can get that back."""
        while self.batcher.failure is None:
            time.sleep(0.2)
        raise self.batcher.failure

    @contextmanager
    def _on_a_thread(self, context: Context) -> Iterator[None]:
        loop = asyncio.SelectorEventLoop()  # Windows' usual one cannot watch ZeroMQ's sockets
        thread, serving = threading.Thread(target=loop.run_forever), self._serving(context)
        thread.start()
        try:
            asyncio.run_coroutine_threadsafe(serving.__aenter__(), loop).result()
            try:
                yield
            finally:
                asyncio.run_coroutine_threadsafe(serving.__aexit__(None, None, None), loop).result()
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            loop.close()

    @asynccontextmanager
    async def _serving(self, context: Context) -> AsyncIterator[None]:
        runner = web.AppRunner(
            make_app(context),
            handler_cancellation=True,  # so an abandoned request leaves the queue
            auto_decompress=False,
            keepalive_timeout=_IDLE,
            shutdown_timeout=_FAREWELL / 2,  # aiohttp waits for it twice
            access_log=None,
            logger=SILENT,
        )
        await runner.setup()
        await web.SockSite(runner, self._socket, backlog=_BACKLOG).start()
        zmq = self.zmq and asyncio.create_task(self.zmq.serve(context.intake, context.metrics))
        try:
            yield
        finally:
            if zmq:
                zmq.cancel()
            context.bodies.drop_all()
            asyncio.get_running_loop().call_later(_LAST_TURN, context.intake.refuse_the_rest)
            await runner.cleanup()
            if others := asyncio.all_tasks() - {asyncio.current_task()}:
                for late in (await asyncio.wait(others, timeout=1))[1]:
                    late.cancel()
                await asyncio.gather(*others, return_exceptions=True)


@contextmanager
def _running(sources: Sequence[Watched]) -> Iterator[None]:
    for watched in sources:
        watched.thread.start()
    try:
        yield
    finally:
        for watched in sources:
            watched.stop()
        deadline = time.monotonic() + 3  # one that waits on a silent pipe is left behind
        for watched in sources:
            watched.thread.join(max(deadline - time.monotonic(), 0))
