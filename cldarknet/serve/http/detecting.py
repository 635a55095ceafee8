"""POST /detect, and the page's variant of it."""

import base64
from dataclasses import replace
from http import HTTPStatus

from aiohttp import web

from cldarknet.base.errors import did_you_mean
from cldarknet.formats.classes import class_ids
from cldarknet.media.blurring import blurred
from cldarknet.media.drawing import class_colour
from cldarknet.media.images.reader import Picture
from cldarknet.results.detections import Detections, whole_boxes
from cldarknet.results.records import picture_record
from cldarknet.serve.batching import Query
from cldarknet.serve.http.context import (
    CONTEXT,
    FORM,
    as_json,
    fraction,
    json_response,
    posted_picture,
)
from cldarknet.serve.jpeg import screen_jpeg
from cldarknet.serve.refusals import RequestError, refused_as

routes = web.RouteTableDef()

_PARAMETERS = "thresh", "classes", "model"
_SLIDERS_LOWEST = 0.05


@routes.post("/detect")
async def detect(request: web.Request) -> web.Response:
    def answer(picture: Picture, found: Detections) -> bytes:
        return as_json(picture_record(None, picture.size, found))

    intake, query = request.app[CONTEXT].intake, _query(request, _PARAMETERS)
    return json_response(await intake.detect(posted_picture(request[FORM]), query, answer))


@routes.post("/preview")
async def preview(request: web.Request) -> web.Response:
    """Weak boxes too, for the slider; and the picture, in a form that any browser shows."""
    context = request.app[CONTEXT]
    query = _query(request, ("model",))  # so that no request can choose what stays unblurred

    def answer(picture: Picture, found: Detections) -> bytes:
        if context.watch_settings.blurs:
            picture = blurred(picture, whole_boxes(query.among(found)))
        return as_json(
            {
                "result": picture_record(None, picture.size, found),
                "thresh": query.thresh,
                "colours": {number: class_colour(number) for number in found.class_id.tolist()},
                "jpeg": base64.b64encode(screen_jpeg(picture.pixels)).decode(),
            }
        )

    weaker = replace(query, thresh=min(query.thresh, _SLIDERS_LOWEST))
    return json_response(await context.intake.detect(posted_picture(request[FORM]), weaker, answer))


QUEUED = detect, preview


def _query(request: web.Request, known: tuple[str, ...]) -> Query:
    """A parameter that was passed over would give a wrong answer, so a form's count too."""
    for name in request.query.keys() - known:
        hint = did_you_mean(name, known) or f" It takes {', '.join(known)}."
        raise RequestError(HTTPStatus.BAD_REQUEST, f"there is no parameter {name!r}.{hint}")

    def values(name: str) -> list[str]:
        in_form = request[FORM].get(name, b"").decode(errors="replace") if name in known else ""
        return list(filter(None, [*request.query.getall(name, ()), in_form]))

    query = request.app[CONTEXT].intake.query(*values("model")[-1:])
    if thresh := values("thresh"):
        query = replace(query, thresh=fraction("thresh", thresh[-1]))
    if classes := values("classes"):
        with refused_as(HTTPStatus.BAD_REQUEST):
            query = replace(query, classes=class_ids(classes, query.model.predictor.names))
    return query
