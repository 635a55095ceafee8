"""The routes of the sources: how they are, their pictures, and their lines and zones."""

import asyncio
import json
from http import HTTPStatus
from typing import Any

from aiohttp import web

from cldarknet.formats.regions import Regions
from cldarknet.serve.http.context import CONTEXT, json_response
from cldarknet.serve.refusals import RequestError, refused_as
from cldarknet.serve.watching import Watched
from cldarknet.stream.zoning import Zoning

routes = web.RouteTableDef()

_LARGEST_SHAPES = 10**6  # bytes of JSON
_KINDS = {"lines", "zones", "ignore"}


@routes.get("/sources")
async def sources(request: web.Request) -> web.Response:
    context = request.app[CONTEXT]
    zoning = context.watch_settings.zoning
    described = [_described(k, one, zoning) for k, one in enumerate(context.watched)]
    return json_response({"sources": described, "zones_file": zoning.path and str(zoning.path)})


@routes.get("/sources/{id}/frame.jpg")
async def frame(request: web.Request) -> web.Response:
    watched = _watched(request)
    if (found := watched.latest) is None:
        raise RequestError(HTTPStatus.SERVICE_UNAVAILABLE, "the source has sent no frame yet.")
    headers = {"ETag": f'"{found.frame.index}-{found.frame.came_at}"'}
    if request.headers.get("If-None-Match") == headers["ETag"]:
        return web.Response(status=HTTPStatus.NOT_MODIFIED, headers=headers)
    with_shapes = request.query.get("shapes") != "0"
    drawn = request.app[CONTEXT].painters.submit(watched.jpeg, found, with_shapes)
    body = await asyncio.wrap_future(drawn)
    return web.Response(body=body, content_type="image/jpeg", headers=headers)


@routes.put("/sources/{id}/shapes")
async def shapes(request: web.Request) -> web.Response:
    context, watched = request.app[CONTEXT], _watched(request)
    regions, zoning = _regions(await context.bodies.whole(request)), context.watch_settings.zoning
    for name in {*regions.lines, *regions.zones} & {*zoning.typed.lines, *zoning.typed.zones}:
        reason = f"{name!r} is set by an option of the service. Choose another name."
        raise RequestError(HTTPStatus.BAD_REQUEST, reason)
    with refused_as(HTTPStatus.CONFLICT):  # the file is write-protected, or no longer sound
        await asyncio.wrap_future(context.painters.submit(zoning.save, watched.source, regions))
    return json_response(regions.as_data())


@routes.post("/sources/{id}/replay")
async def replay(request: web.Request) -> web.Response:
    if not (watched := _watched(request)).can_replay:
        raise RequestError(HTTPStatus.CONFLICT, "only a video file that has ended can play again.")
    watched.replay()
    return json_response({"success": True})


def _watched(request: web.Request) -> Watched:
    for number, watched in enumerate(request.app[CONTEXT].watched):
        if str(number) == request.match_info["id"]:
            return watched
    raise RequestError(HTTPStatus.NOT_FOUND, "no source has that id. /sources lists them.")


def _described(number: int, watched: Watched, zoning: Zoning) -> dict[str, Any]:
    width, height = found.picture.size if (found := watched.latest) else (None, None)
    return {
        "id": number,
        "name": watched.source.name,
        "state": watched.state,
        "error": watched.error,
        "can_replay": watched.can_replay,
        "width": width,
        "height": height,
        "shapes": zoning.own(watched.source).as_data(),
        "fixed_shapes": zoning.typed.as_data(),
        "counts": watched.counts,
        "events": list(watched.events),
    }


def _regions(body: bytes) -> Regions:
    if len(body) > _LARGEST_SHAPES:
        raise RequestError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "the shapes may take 1 MB at most.")
    try:
        given = json.loads(body)
    except (ValueError, RecursionError):
        given = None
    if not isinstance(given, dict) or given.keys() - _KINDS:
        reason = "the body must be a JSON object with lines, zones and ignore."
        raise RequestError(HTTPStatus.BAD_REQUEST, reason)
    with refused_as(HTTPStatus.BAD_REQUEST):
        return Regions.of(**given)
