"""What the routes share."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from http import HTTPStatus

from aiohttp import web

from cldarknet.base.arguments import check_number
from cldarknet.base.errors import CldarknetError
from cldarknet.base.workers import Workers
from cldarknet.serve.batching import Batcher
from cldarknet.serve.http.access import Access
from cldarknet.serve.http.bodies import Bodies, Form
from cldarknet.serve.intake import Intake, Posted
from cldarknet.serve.metrics import Metrics
from cldarknet.serve.refusals import RequestError, refused_as
from cldarknet.serve.watching import Watched, WatchSettings

FORM = web.RequestKey[Form]("form")  # a POST's fields


@dataclass(frozen=True, kw_only=True)
class Context:
    access: Access
    batcher: Batcher
    intake: Intake
    metrics: Metrics
    bodies: Bodies
    watched: Sequence[Watched]
    watch_settings: WatchSettings
    painters: Workers  # for the sources' routes, so that viewers never hold up a detection
    min_confidence: float  # for DeepStack's clients that state none


CONTEXT = web.AppKey("context", Context)


def as_json(data: object) -> bytes:
    return json.dumps(data).encode() + b"\n"


def json_response(data: object, status: HTTPStatus = HTTPStatus.OK) -> web.Response:
    """Always with a Content-Length: Blue Iris cannot read a chunked reply."""
    body = data if isinstance(data, bytes) else as_json(data)
    return web.Response(body=body, status=status, content_type="application/json")


def posted_picture(form: Form) -> Posted:
    if "image" not in form:
        fields = f" It has: {', '.join(form)}." if form else ""
        raise RequestError(HTTPStatus.BAD_REQUEST, f"the form has no field called image.{fields}")
    return Posted(form["image"])


def fraction(name: str, text: str) -> float:
    """Programs on Windows may write a decimal comma."""
    with refused_as(HTTPStatus.BAD_REQUEST):
        try:
            check_number(name, value := float(text.replace(",", ".")), 0, 1)
        except ValueError:
            raise CldarknetError(f"{name} is a number from 0 to 1, not {text!r}.") from None
    return value
