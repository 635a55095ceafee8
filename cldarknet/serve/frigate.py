"""What Frigate needs: its words for the classes, and its ZeroMQ detector.

It takes no more than 20 boxes, and has no reply for an error. So a refusal is 20 empty rows, with
the reason under `error` in their header.
"""

import asyncio
import json
import math
import re
import socket
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from http import HTTPStatus
from pathlib import Path
from typing import Any

import numpy as np
import zmq
import zmq.asyncio

from cldarknet.base.errors import CldarknetError, file_errors
from cldarknet.base.limits import LARGEST_BODY
from cldarknet.formats.classes import partners
from cldarknet.formats.names import read_names
from cldarknet.media.images.reader import Picture
from cldarknet.models.catalogue import COCO_NAMES
from cldarknet.results.detections import Detections
from cldarknet.serve.batching import ServedModel
from cldarknet.serve.intake import Intake, Posted
from cldarknet.serve.metrics import Metrics
from cldarknet.serve.refusals import RefusalLog, RequestError
from cldarknet.serve.sockets import address_of, is_loopback

MOST_BOXES = 20

_ROUTE = "zmq"
_LONGEST_HEADER = 4096
# Where height, width, channel and batch lie in Frigate's nhwc, nchw, hwnc and hwcn.
_LAYOUTS = (1, 2, 3, 0), (2, 3, 1, 0), (0, 1, 3, 2), (0, 1, 2, 3)


@cache
def coco_labels(model: ServedModel) -> dict[int, str]:
    """The classes that Frigate knows, as it spells them: couch for sofa, and so on."""
    coco = read_names(COCO_NAMES)
    return {own: coco[theirs] for own, theirs in partners(model.predictor.names, coco).items()}


def spelt_labels(model: ServedModel) -> list[str]:
    """Every class's label. Only those that Frigate would miss are changed; it ignores case."""
    names, known = model.predictor.names, coco_labels(model)
    pairs = ((name, known.get(number, name)) for number, name in enumerate(names))
    return [name if name.lower() == theirs else theirs for name, theirs in pairs]


@dataclass(frozen=True)
class _Tensor(Posted):
    shape: tuple[int, ...]
    dtype: str

    @classmethod
    def of(cls, header: dict[str, Any], data: bytes) -> "_Tensor":
        shape, dtype = header.get("shape"), header.get("dtype")
        if dtype not in ("uint8", "float32"):
            raise _bad("dtype must be uint8 or float32.")
        is_shape = isinstance(shape, list) and all(type(side) is int and side > 0 for side in shape)
        if not (isinstance(shape, list) and is_shape and _layout(shape)):
            raise _bad("shape must be that of one picture with three channels, as in [1, H, W, 3].")
        if len(data) != math.prod(shape) * np.dtype(dtype).itemsize:
            raise _bad(f"{len(data):,} bytes are not {dtype} in the shape {shape}.")
        return cls(data, tuple(shape), dtype)

    def pixel_count(self) -> int:
        return math.prod(self.shape) // 3

    def decode(self) -> Picture:
        values = np.frombuffer(self.data, self.dtype).reshape(self.shape)
        values = values.transpose(_layout(self.shape))[..., 0]
        if self.dtype == "float32":
            if not (0 <= values.min() <= values.max() <= 255):  # NaN fails this too
                raise _bad("float32 values must lie from 0 to 1, or from 0 to 255.")
            values = np.rint(values * (255 if values.max() <= 1 else 1))
        return Picture(np.ascontiguousarray(values, np.uint8))


class ZmqDetector:
    """Making one binds the socket. Frigate's first question then waits while the model loads."""

    def __init__(self, endpoint: str, trusts_network: bool) -> None:
        endpoint = _checked(endpoint, trusts_network)
        self._context = zmq.asyncio.Context()
        self._socket = self._context.socket(zmq.ROUTER)  # as REP, but with many requests at once
        self._socket.setsockopt(zmq.LINGER, 500)
        self._socket.setsockopt(zmq.MAXMSGSIZE, LARGEST_BODY)
        self._socket.setsockopt(zmq.RCVHWM, 4)
        self._socket.setsockopt(zmq.IPV6, "[" in endpoint)
        # This ends ZeroMQ's oldest protocol, which has no greeting. A web page's POST can speak it.
        self._socket.setsockopt(zmq.ZAP_DOMAIN, b"cldarknet")
        try:
            self._socket.bind(endpoint)
        except zmq.ZMQError as error:
            self.close()
            raise CldarknetError(
                f"cannot serve at {endpoint}: {zmq.strerror(error.errno or 0)}"
            ) from None
        self.endpoint = self._socket.getsockopt_string(zmq.LAST_ENDPOINT)
        self._refusals = RefusalLog()

    def close(self) -> None:
        self._socket.close()
        self._context.term()

    async def serve(self, intake: Intake, metrics: Metrics) -> None:
        """Until it is cancelled. What has come by then is still answered."""
        answering: set[asyncio.Task[None]] = set()
        try:
            while True:
                frames = await self._socket.recv_multipart()
                answering.add(task := asyncio.create_task(self._answer(frames, intake, metrics)))
                task.add_done_callback(answering.discard)
                await asyncio.sleep(0)  # a flood of messages would otherwise never yield
        finally:
            await asyncio.gather(*answering, return_exceptions=True)

    async def _answer(self, frames: list[bytes], intake: Intake, metrics: Metrics) -> None:
        began, status = time.perf_counter(), HTTPStatus.OK
        start = frames.index(b"") + 1 if b"" in frames else 1  # what comes before says who asked
        try:
            reply = await _reply(frames[start:], intake)
        except Exception as error:
            refusal = RequestError.of(error)
            self._refusals.add(_ROUTE, refusal)
            reply, status = _rows_reply(np.zeros((0, 6)), error=str(refusal)), refusal.status
        await self._socket.send_multipart([*frames[:start], *reply])
        metrics.requests.labels(_ROUTE, status.value).inc()
        metrics.request_seconds.labels(_ROUTE).observe(time.perf_counter() - began)


async def _reply(frames: list[bytes], intake: Intake) -> list[bytes]:
    header = None
    with suppress(IndexError, ValueError, RecursionError):
        header = json.loads(frames[0][:_LONGEST_HEADER])
    if not isinstance(header, dict):
        raise _bad("the first frame must be a JSON object.")
    if header.get("model_request"):  # whatever it names: on a no, Frigate would send its file
        return [json.dumps({"model_available": True, "model_loaded": True}).encode()]
    if header.get("model_data"):
        reason = "this service runs only the model that it was started with."
        return [json.dumps({"model_saved": False, "model_loaded": False, "error": reason}).encode()]
    if len(frames) != 2:
        raise _bad("a request is two frames: a header, and the tensor's bytes.")
    return await intake.detect(_Tensor.of(header, frames[1]), intake.query(), _boxes_reply)


def _boxes_reply(picture: Picture, found: Detections) -> list[bytes]:
    fractions = np.nan_to_num(found.xyxy / (picture.size * 2))[:, [1, 0, 3, 2]]
    return _rows_reply(np.column_stack((found.class_id, found.confidence, fractions))[:MOST_BOXES])


def _rows_reply(rows: np.typing.NDArray[Any], **more: str) -> list[bytes]:
    table = np.zeros((MOST_BOXES, 6), np.float32)
    table[: len(rows)] = rows
    header = {"shape": table.shape, "dtype": "float32", **more}
    return [json.dumps(header).encode(), table.tobytes()]


def _layout(shape: Sequence[int]) -> tuple[int, ...]:
    fits = (axes for axes in _LAYOUTS if (shape[axes[2]], shape[axes[3]]) == (3, 1))
    return next(fits, ()) if len(shape) == 4 else ()


def _bad(reason: str) -> RequestError:
    return RequestError(HTTPStatus.BAD_REQUEST, reason)


def _checked(endpoint: str, trusts_network: bool) -> str:
    if path := re.fullmatch(r"ipc://(.+)", endpoint):
        _check_free(Path(path[1]))
        return endpoint
    if not (place := re.fullmatch(r"tcp://(.+):(\d{1,5})", endpoint)) or int(place[2]) > 65535:
        forms = "tcp://127.0.0.1:5555 or ipc://PATH"
        raise CldarknetError(f"--zmq takes an endpoint such as {forms}, not {endpoint!r}.")
    address = "0.0.0.0" if place[1] == "*" else address_of(place[1])
    if not (trusts_network or is_loopback(address)):
        raise CldarknetError(
            f"other machines could reach {endpoint}, and ZeroMQ cannot check a token. Add "
            "--trust-network, or use tcp://127.0.0.1:5555 or ipc://PATH."
        )
    return f"tcp://[{address}]:{place[2]}" if ":" in address else f"tcp://{address}:{place[2]}"


def _check_free(path: Path) -> None:
    """ZeroMQ deletes whatever has that name, be it a document or another server's socket."""
    with file_errors("serve at", path):
        if not (path.exists() or path.is_symlink()):
            return
        if not path.is_socket():
            raise CldarknetError(f"{path} exists, and is not a socket. Give --zmq another path.")
    with suppress(OSError, AttributeError), socket.socket(socket.AF_UNIX) as probe:
        probe.connect(str(path))
        raise CldarknetError(f"another program is serving at {path}.")
