"""Requests that are not answered, and how the service's owner hears of them."""

import math
import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from http import HTTPStatus

from cldarknet.base.errors import CldarknetError, logger

log = logger(__name__)

_LONGEST_REASON = 500  # characters; it may quote the request
_QUIET = 60  # seconds


class RequestError(CldarknetError):
    def __init__(self, status: HTTPStatus, reason: str) -> None:
        super().__init__(reason[:_LONGEST_REASON])
        self.status = status

    @classmethod
    def of(cls, error: Exception) -> "RequestError":
        """Anything else is a fault of ours, which must still be answered in the protocol's form."""
        _drop_tracebacks(error)
        if isinstance(error, cls):
            return error
        return cls(HTTPStatus.INTERNAL_SERVER_ERROR, f"the service failed: {error!r}")


def _drop_tracebacks(error: BaseException | None) -> None:
    """Their frames hold the request's bytes, in cycles that Python may not collect for hours."""
    while error:
        error.__traceback__, error = None, error.__context__


@contextmanager
def refused_as(status: HTTPStatus) -> Iterator[None]:
    """Give the library's errors this status."""
    try:
        yield
    except RequestError:
        raise
    except CldarknetError as error:
        raise RequestError(status, str(error)) from None


class RefusalLog:
    """Frigate takes every refusal for an empty picture, so this may be the only sign of one."""

    def __init__(self) -> None:
        self._said: dict[Hashable, float] = {}

    def add(self, route: str, error: RequestError) -> None:
        """Each kind is logged at most once a minute."""
        kind, now = (route, error.status), time.monotonic()
        if now - self._said.get(kind, -math.inf) > _QUIET:
            self._said[kind] = now
            log.warning(f"{route} refused a request ({error.status.value}): {error}")
