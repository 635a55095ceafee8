"""An address that answers with one picture: a file on a web server, or a camera's snapshot."""

import itertools
import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from functools import partial
from http.client import responses
from typing import Any

import numpy as np
import requests
import urllib3
from requests.auth import HTTPBasicAuth, HTTPDigestAuth

from cldarknet.base.addresses import without_login
from cldarknet.base.errors import CldarknetError, UnavailableError
from cldarknet.base.limits import LARGEST_SENT_PICTURE
from cldarknet.media.feeds.splitting import Feed, too_long
from cldarknet.media.images.reader import read_image
from cldarknet.media.source import Connection, LazyImage, Sound

SILENCE, LONGEST_FETCH = 10.0, 60.0  # seconds


class Fetcher:
    """It logs in as the server asks, with the name and password in the address."""

    def __init__(self, address: str, name: str) -> None:
        self.name, (self._address, self._login) = name, without_login(address)
        # A password is sent readably only to a server that has asked for that.
        self._auth: Any = self._login and HTTPDigestAuth(*self._login)

    def picture(self, is_expected: bool) -> bytes | None:
        """None if the answer is a stream or, unless a picture `is_expected`, anything else."""
        with self._answer() as (feed, kind, length):
            if kind.startswith(("multipart/", "video/")) or feed.start.lstrip().startswith(b"--"):
                return None
            if feed.has_pictures and not (is_expected and length):
                first, *others = itertools.islice(feed.pictures(), 2)
                return None if others else first
            return self._whole(feed, length) if is_expected or kind.startswith("image/") else None

    def again(self) -> bytes:
        with self._answer() as (feed, _, length):
            return self._whole(feed, length)

    def _whole(self, feed: Feed, length: int) -> bytes:
        if length > LARGEST_SENT_PICTURE:
            raise too_long(self.name)
        return feed.rest()

    @contextmanager
    def _answer(self) -> Iterator[tuple[Feed, str, int]]:
        """Its body, its type, and its length if it states one."""
        deadline = time.monotonic() + LONGEST_FETCH

        def read(size: int) -> bytes:
            if time.monotonic() > deadline:
                raise TimeoutError
            return answer.raw.read1(size, decode_content=True) or b""

        try:
            with self._get() as answer:
                self._check(answer)
                kind = answer.headers.get("Content-Type", "").lower()
                yield Feed(read, self.name), kind, answer.raw.length_remaining or 0
            return
        except (OSError, ValueError, urllib3.exceptions.HTTPError) as error:
            is_lasting = isinstance(error, requests.exceptions.SSLError | ValueError)
            reason = _reason(error)
        # Out here, since the library's errors hold the address.
        raise (CldarknetError if is_lasting else UnavailableError)(self._failure(reason))

    def _get(self) -> requests.Response:
        headers = {"Cache-Control": "no-cache", "Accept-Encoding": "identity"}
        get = partial(requests.get, self._address, headers=headers, stream=True, timeout=SILENCE)
        answer = get(auth=self._prepared)
        asks = answer.headers.get("WWW-Authenticate", "").lower()
        wants_basic = answer.status_code == 401 and "basic" in asks and "digest" not in asks
        if wants_basic and self._login and not isinstance(self._auth, HTTPBasicAuth):
            self._auth = HTTPBasicAuth(*(part.encode() for part in self._login))
            answer = get(auth=self._prepared)
        return answer

    def _prepared(self, request: Any) -> Any:
        request.register_hook("response", _drop_unwanted_body)
        return self._auth(request) if self._auth else request

    def _check(self, answer: requests.Response) -> None:
        if (status := answer.status_code) != 200:
            problem = self._failure(f"the server answers {status} {responses.get(status, '')}")
            if status in (401, 403):
                raise CldarknetError(f"{problem} Check the user and password in the address.")
            raise UnavailableError(problem)

    def _failure(self, reason: str) -> str:
        return f"cannot read {self.name}: {reason.strip()}."


class Snapshots(Connection):
    """A picture every `interval` seconds or, with None, only the `first`."""

    def __init__(self, fetcher: Fetcher, interval: float | None, first: bytes | None) -> None:
        self._fetcher, self._interval, self._first = fetcher, interval or 1.0, first
        self.rate = max(1 / self._interval, 1)  # only a hint for the encoder
        self.is_final = interval is None

    def frames(self, sound: Sound | None, start: float = 0.0) -> Generator[tuple[float, LazyImage]]:
        began = None
        while True:
            asked = time.perf_counter()
            content, self._first = self._first or self._fetcher.again(), None
            try:
                pixels = read_image(content, name=self._fetcher.name)
            except CldarknetError as error:  # a busy camera sends half a picture, or a web page
                raise UnavailableError(str(error)) from None
            began = began or asked
            self.pause = (
                0 if self.is_final else max(asked + self._interval - time.perf_counter(), 0)
            )
            yield start + asked - began, LazyImage(partial(np.ascontiguousarray, pixels))
            if self.is_final:
                return

    def close(self) -> None:
        """Each fetch closes its own connection, of which a camera has few."""


def _drop_unwanted_body(answer: requests.Response, **_: object) -> None:
    """requests would read all of a redirection or a refusal, however long."""
    if answer.status_code != 200:
        answer.close()


def _reason(error: BaseException) -> str:
    """The libraries wrap the cause in several errors of their own."""
    if isinstance(error, requests.exceptions.SSLError):
        return "no secure connection. If its certificate is your own, set REQUESTS_CA_BUNDLE to it"
    if isinstance(error, requests.TooManyRedirects):
        return "it is redirected again and again"
    if isinstance(error, ValueError):
        return "the address is not valid"
    while cause := error.__cause__ or error.__context__:
        error = cause
    if isinstance(error, TimeoutError):
        return "timed out"
    return getattr(error, "strerror", None) or "the answer is cut off, or is not HTTP"
