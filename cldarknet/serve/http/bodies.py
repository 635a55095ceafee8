"""Reading requests' bodies, so that a huge, slow or abandoned one costs the others nothing."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from http import HTTPStatus
from urllib.parse import parse_qsl

from aiohttp import BodyPartReader, StreamReader, web
from aiohttp.http import HttpProcessingError

from cldarknet.base.errors import megabytes
from cldarknet.base.limits import LARGEST_BODY
from cldarknet.serve.refusals import RequestError

Form = dict[str, bytes]

_MOST_FIELDS = 32
_LONGEST_QUERY = 4096  # a body of `name=value` pairs
_CHUNK = 2**18
# What aiohttp raises for a form that is not one.
_MALFORMED = ValueError, RuntimeError, AssertionError, HttpProcessingError, web.RequestPayloadError


class Bodies:
    """A body has `patience` seconds to come. Those on their way share `room` bytes."""

    def __init__(self, patience: float = 30, room: int = 8 * LARGEST_BODY) -> None:
        self._patience, self._room = patience, room
        self._coming: dict[StreamReader, int] = {}  # the bytes of each so far

    async def form(self, request: web.Request) -> Form:
        """Its fields, with their names in lower case. Any other body counts as `image`."""
        async with self._reading(request):
            if request.content_type == "multipart/form-data":
                return await self._parts(request)
            body = await self._gather(request.content, request.content.iter_any())
        # curl gives every body this type, unless it is told another.
        is_query = request.content_type == "application/x-www-form-urlencoded"
        if is_query and len(body) < _LONGEST_QUERY and body.isascii() and b"=" in body:
            fields = {name.lower(): value.encode() for name, value in parse_qsl(body.decode())}
            return fields | {"image": body}
        return {"image": body}

    async def whole(self, request: web.Request) -> bytes:
        async with self._reading(request):
            return await self._gather(request.content, request.content.iter_any())

    def drop_all(self) -> None:
        for content in list(self._coming):
            self._drop(content, HTTPStatus.SERVICE_UNAVAILABLE, "the service is stopping.")

    @asynccontextmanager
    async def _reading(self, request: web.Request) -> AsyncIterator[None]:
        _check_size(request.content_length or 0)
        if request.headers.get("Content-Encoding", "identity").lower() != "identity":
            reason = "the body must not be compressed. Send the picture's file as it is."
            raise RequestError(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, reason)
        late = HTTPStatus.REQUEST_TIMEOUT, f"the body did not arrive in {self._patience:g} s."
        content, loop = request.content, asyncio.get_running_loop()
        timer = loop.call_later(self._patience, self._drop, content, *late)
        try:
            yield
        except _MALFORMED as error:
            raise RequestError(HTTPStatus.BAD_REQUEST, f"the body is malformed: {error}") from None
        finally:
            timer.cancel()
            self._coming.pop(content, None)

    async def _parts(self, request: web.Request) -> Form:
        form: Form = {}
        parts = await request.multipart()
        for _ in range(_MOST_FIELDS + 1):
            if (part := await parts.next()) is None:
                return form
            if not isinstance(part, BodyPartReader):
                raise ValueError("it has a form within its form.")
            if (name := (part.name or "").lower()) in form and name == "image":
                raise ValueError("it has two pictures. Send each in a request of its own.")
            form[name] = await self._gather(request.content, _chunks_of(part))
        raise ValueError(f"it has more than {_MOST_FIELDS} fields.")

    async def _gather(self, content: StreamReader, chunks: AsyncIterator[bytes]) -> bytes:
        data = bytearray()
        self._coming.setdefault(content, 0)
        async for chunk in chunks:
            data += chunk
            self._coming[content] = content.total_bytes
            _check_size(content.total_bytes)
            if sum(self._coming.values()) > self._room:  # the largest goes, not the latest
                reason = "too many large uploads are under way. Try again shortly."
                largest = max(self._coming, key=self._coming.__getitem__)
                self._drop(largest, HTTPStatus.SERVICE_UNAVAILABLE, reason)
        return bytes(data)

    def _drop(self, content: StreamReader, status: HTTPStatus, reason: str) -> None:
        self._coming.pop(content, None)
        content.set_exception(RequestError(status, reason))


async def _chunks_of(part: BodyPartReader) -> AsyncIterator[bytes]:
    while not part.at_eof():
        yield await part.read_chunk(_CHUNK)


def _check_size(size: int) -> None:
    if size > LARGEST_BODY:
        reason = f"the body is too large: the limit is {megabytes(LARGEST_BODY)}."
        raise RequestError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, reason)
