"""What the service says about itself: its page, health, metrics and description."""

from functools import cache
from http import HTTPStatus
from pathlib import Path
from typing import Any

from aiohttp import web
from prometheus_client.exposition import choose_encoder

from cldarknet import __version__
from cldarknet.base.errors import printable
from cldarknet.base.resources import read_table
from cldarknet.serve.frigate import spelt_labels
from cldarknet.serve.http.context import CONTEXT, Context, json_response
from cldarknet.serve.refusals import RequestError

routes = web.RouteTableDef()

_PAGE = Path(__file__).parents[1] / "page"
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}


@routes.get("/")
@routes.get("/page/{file}")
async def page(request: web.Request) -> web.Response:
    """A request picks among files that are already read, and never names one to open."""
    if (name := request.match_info.get("file", "index.html")) not in _page_files():
        raise RequestError(HTTPStatus.NOT_FOUND, "the page has no such file.")
    kind = _TYPES[Path(name).suffix]
    return web.Response(body=_page_files()[name], content_type=kind, charset="utf-8")


@routes.get("/health")
async def health(request: web.Request) -> web.Response:
    """A supervisor needs no token for the status. The rest names models and cameras."""
    context = request.app[CONTEXT]
    is_failing = context.batcher.failure is not None or context.batcher.is_stuck
    is_degraded = any(one.error or one.state == "away" for one in context.watched)
    reply = {"status": "failing" if is_failing else "degraded" if is_degraded else "ok"}
    details = _details(context) if context.access.admits(request) else {}
    code = HTTPStatus.SERVICE_UNAVAILABLE if is_failing else HTTPStatus.OK
    return json_response(reply | details, code)


@routes.get("/openapi.json")
async def openapi(_: web.Request) -> web.Response:
    return json_response(_description())


OPEN = page, health, openapi


@routes.get("/metrics")
async def metrics(request: web.Request) -> web.Response:
    encode, kind = choose_encoder(request.headers.get("Accept", ""))
    body = encode(request.app[CONTEXT].metrics.registry)
    return web.Response(body=body, headers={"Content-Type": kind})


@routes.get("/labels.txt")
async def labels(request: web.Request) -> web.Response:
    """Frigate's label map. Each line has its number, since a name may start with one."""
    spelt = spelt_labels(request.app[CONTEXT].intake.query(request.query.get("model")).model)
    lines = (f"{number} {printable(label.lower())}\n" for number, label in enumerate(spelt))
    return web.Response(text="".join(lines))


def _details(context: Context) -> dict[str, Any]:
    models = context.intake.models
    return {
        "version": __version__,
        "device": str(models[0].predictor.device),
        "models": [{"name": one.name, "classes": list(one.predictor.names)} for one in models],
        "waiting": context.intake.waiting,
        "sources": [{"name": one.source.name, "state": one.state} for one in context.watched],
    }


@cache
def _page_files() -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in _PAGE.iterdir() if path.suffix in _TYPES}


@cache
def _description() -> dict[str, Any]:
    description = read_table(Path(__file__).with_name("openapi.toml"))
    description["info"]["version"] = __version__
    return description
