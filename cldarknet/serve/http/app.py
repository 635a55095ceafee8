"""The routes, and what every request passes on its way to one."""

import asyncio
import time
from http import HTTPStatus

from aiohttp import web
from aiohttp.typedefs import Handler

from cldarknet.serve.http import deepstack, detecting, sources, status
from cldarknet.serve.http.access import HEADERS
from cldarknet.serve.http.context import CONTEXT, FORM, Context, json_response
from cldarknet.serve.refusals import RefusalLog, RequestError

_ABANDONED = 499  # as nginx counts a request whose client has gone
_REFUSALS = web.AppKey("refusals", RefusalLog)
_ADVICE = {
    HTTPStatus.UNAUTHORIZED: {"WWW-Authenticate": "Bearer"},
    HTTPStatus.SERVICE_UNAVAILABLE: {"Retry-After": "1"},
}


def make_app(context: Context) -> web.Application:
    app = web.Application(middlewares=[_answer_always, _guard])
    app[CONTEXT], app[_REFUSALS] = context, RefusalLog()
    for module in (status, detecting, deepstack, sources):
        app.add_routes(module.routes)
    return app


@web.middleware
async def _answer_always(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Every failure is JSON too, since any other reply restarts Frigate."""
    metrics, began = request.app[CONTEXT].metrics, time.perf_counter()
    route = resource.canonical if (resource := request.match_info.route.resource) else "other"
    try:
        response = await handler(request)
    except asyncio.CancelledError:
        metrics.requests.labels(route, _ABANDONED).inc()
        raise
    except Exception as error:
        refusal = RequestError.of(error)
        if request.method == "POST":
            request.app[_REFUSALS].add(route if resource else "the service", refusal)
        response = json_response({"success": False, "error": str(refusal)}, refusal.status)
        response.headers.update(_ADVICE.get(refusal.status, {}))
        if isinstance(unrouted := request.match_info.http_exception, web.HTTPMethodNotAllowed):
            response.headers["Allow"] = unrouted.headers["Allow"]
    finally:
        request.pop(FORM, None)  # an idle connection keeps its last request
    response.headers.update(HEADERS)
    metrics.requests.labels(route, int(response.status)).inc()
    metrics.request_seconds.labels(route).observe(time.perf_counter() - began)
    return response


@web.middleware
async def _guard(request: web.Request, handler: Handler) -> web.StreamResponse:
    """A route needs the token unless it is listed as open."""
    context = request.app[CONTEXT]
    context.access.check_caller(request)
    if unrouted := request.match_info.http_exception:
        reason = f"there is no route {request.method} {request.path}. /openapi.json lists them."
        raise RequestError(HTTPStatus(unrouted.status), reason)
    is_post = request.method == "POST"
    is_open = request.match_info.handler in status.OPEN
    has_bearer = request.headers.get("Authorization", "").lower().startswith("bearer")
    if not is_open and (has_bearer or not is_post):  # only an api_key is worth reading a body for
        context.access.check_token(request)
    if is_post:
        if request.match_info.handler in (*detecting.QUEUED, *deepstack.QUEUED):
            context.intake.check_room()
        request[FORM] = await context.bodies.form(request)
        context.access.check_token(request, request[FORM].get("api_key", b""))
    return await handler(request)
