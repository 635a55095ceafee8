"""DeepStack's routes, with what CodeProject.AI adds to them. One reply has the fields of both.

Frigate's plugin is known by sending no `min_confidence`. It fails on a 21st prediction, and stops
reading at a label that it does not know or a score below 0.4, so its reply is ordered and cut.
"""

import time
import uuid
from dataclasses import replace
from email.utils import formatdate

import numpy as np
from aiohttp import web

from cldarknet.media.images.reader import Picture
from cldarknet.results.detections import Detections, whole_boxes
from cldarknet.serve.batching import ServedModel
from cldarknet.serve.frigate import MOST_BOXES, coco_labels, spelt_labels
from cldarknet.serve.http.context import (
    CONTEXT,
    FORM,
    as_json,
    fraction,
    json_response,
    posted_picture,
)

routes = web.RouteTableDef()

MIN_CONFIDENCE = 0.4  # both servers' default, and where Frigate stops reading

_LOWEST = 0.01  # to these clients, 0 means "whatever you find", not every anchor
_VERSION = {"major": 2, "minor": 9, "patch": 6, "preRelease": "", "build": 0}  # CodeProject.AI's
_CORNERS = "x_min", "y_min", "x_max", "y_max"


@routes.get("/v1/vision/custom/list")
@routes.post("/v1/vision/custom/list")
async def custom_models(request: web.Request) -> web.Response:
    names = [model.name for model in request.app[CONTEXT].intake.models]
    return json_response({"success": True, "models": names, **_envelope("list-custom", 0)})


@routes.post("/v1/vision/detection")
@routes.post("/v1/vision/custom/{name}")
async def detection(request: web.Request) -> web.Response:
    context, form, began = request.app[CONTEXT], request[FORM], time.perf_counter()
    query = context.intake.query(name := request.match_info.get("name"))
    stated = form.get("min_confidence", b"").decode(errors="replace").strip()
    thresh = max(fraction("min_confidence", stated), _LOWEST) if stated else context.min_confidence

    def answer(_: Picture, found: Detections) -> bytes:
        kept = found if stated else _for_frigate(found, query.model)
        labels, rows = spelt_labels(query.model), (kept.class_id.tolist(), kept.confidence.tolist())
        predictions = [
            {"label": labels[number], "confidence": round(score, 6)}
            | dict(zip(_CORNERS, box, strict=True))
            for number, score, box in zip(*rows, whole_boxes(kept), strict=True)
        ]
        cut = f" Send min_confidence to get more than {MOST_BOXES}." * (len(kept) < len(found))
        return as_json(
            {
                "success": True,
                "predictions": predictions,
                "count": len(predictions),
                "message": f"Found {len(found)}.{cut}",
                "inferenceDevice": str(query.model.predictor.device),
                **_envelope("custom" if name else "detect", time.perf_counter() - began),
            }
        )

    query = replace(query, thresh=thresh)
    return json_response(await context.intake.detect(posted_picture(form), query, answer))


QUEUED = (detection,)


@routes.get("/v1/status/{question:ping|version|updateavailable}")
@routes.get("/v1/server/status/{question:ping|version|updateavailable}")
async def server_status(request: web.Request) -> web.Response:
    number = "{major}.{minor}.{patch}".format_map(_VERSION)
    reply = {"success": True, "code": 200, "message": number, "version": _VERSION}
    if request.match_info["question"] == "updateavailable":
        reply |= {"current": _VERSION, "latest": _VERSION, "updateAvailable": False}
    return json_response(reply)


def _for_frigate(found: Detections, model: ServedModel) -> Detections:
    """The sort is stable, so each part stays strongest first."""
    is_unknown = ~np.isin(found.class_id, list(coco_labels(model)))
    return found[np.lexsort((is_unknown, found.confidence < MIN_CONFIDENCE))[:MOST_BOXES]]


def _envelope(command: str, seconds: float) -> dict[str, object]:
    times = "duration", "inferenceMs", "processMs", "analysisRoundTripMs"
    return {
        **dict.fromkeys(times, round(1000 * seconds)),
        **dict.fromkeys(("moduleId", "moduleName"), "cldarknet"),
        "code": 200,
        "command": command,
        "requestId": str(uuid.uuid4()),
        "processedBy": "localhost",
        "timestampUTC": formatdate(usegmt=True),
    }
