"""Who may use the service."""

import pytest

from cldarknet import CldarknetError
from cldarknet.serve.http import deepstack, detecting, sources, status
from cldarknet.serve.http.access import Access
from tests.support.builders import random_pixels
from tests.support.serving import encoded, serving

PICTURE = encoded(random_pixels(64, 32))
TOKEN = "a-long-secret"
BEARER = {"Authorization": f"Bearer {TOKEN}"}


@pytest.fixture(scope="module")
def locked(noisy):
    with serving(noisy, access=Access(token=TOKEN)) as client:
        yield client


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "0"])
def test_other_machines_need_a_token_or_trust(host):
    with pytest.raises(CldarknetError, match=r"CLDARKNET_TOKEN.*--trust-network"):
        Access(host=host).address()
    assert Access(host=host, token=TOKEN).address() in ("0.0.0.0", "::")
    assert Access(host=host, trusts_network=True).address() in ("0.0.0.0", "::")


@pytest.mark.parametrize("token", ["", "two words", "sécret", "line\n"])
def test_a_token_that_no_client_could_send_is_refused(token):
    with pytest.raises(CldarknetError, match="ASCII text without spaces"):
        Access(token=token).address()


def test_every_route_but_the_open_ones_needs_the_token(locked):
    tables = (module.routes for module in (deepstack, detecting, sources, status))
    opened = set()
    for route in (route for table in tables for route in table):
        path = route.path.split("{question")[0] + "ping" * ("{question" in route.path)
        path = path.format(id=0, name="net", file="main.js")
        body = None if route.method == "GET" else PICTURE
        if locked.ask(path, body, method=route.method).status != 401:
            opened.add(path)
        assert locked.ask(path, body, BEARER, route.method).status != 401
    assert opened == {"/", "/page/main.js", "/health", "/openapi.json"}
    assert locked.ask("/health").json == {"status": "ok"}
    assert "models" in locked.ask("/health", headers=BEARER).json


def test_the_token_as_an_api_key_and_never_in_an_address_or_the_log(locked, caplog):
    path = "/v1/vision/detection"
    assert locked.post_form(path, api_key=TOKEN, image=PICTURE).status == 200
    assert locked.post_form(path, image=PICTURE, api_key=TOKEN).status == 200
    assert locked.post_form(path, BEARER, api_key="", image=PICTURE).status == 200
    for_a_proxy = {"Authorization": "Basic YTpi"}
    assert locked.post_form(path, for_a_proxy, api_key=TOKEN, image=PICTURE).status == 200
    as_a_query = {"Content-Type": "application/x-www-form-urlencoded"}
    assert locked.ask("/v1/vision/custom/list", f"api_key={TOKEN}", as_a_query).status == 200
    for wrong in ("", TOKEN[:-1], TOKEN + "x", TOKEN.upper(), "é"):
        assert locked.post_form(path, api_key=wrong, image=PICTURE).status == 401
        assert locked.ask("/detect", PICTURE, {"Authorization": f"Bearer {wrong}"}).status == 401
    refused = locked.post_form(f"{path}?api_key={TOKEN}", image=PICTURE)
    assert (refused.status, refused.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert TOKEN[:-1] not in caplog.text + refused.body.decode() + repr(Access(token=TOKEN))


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://example.com"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Referer": "http://example.com/page"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "image"},
        {"Sec-Fetch-Site": "same-site"},  # another port of this machine
        {"Host": "example.com"},
        {"Host": "127.0.0.1.example.com", "Sec-Fetch-Site": "same-origin"},
        {"Host": "printer.local"},
    ],
    ids=str,
)
def test_a_foreign_page_is_refused(client, headers):
    assert client.ask("/detect", PICTURE, headers).status == 403
    for path in ("/sources", "/sources/0/frame.jpg", "/health"):
        assert client.ask(path, headers=headers).status == 403


def test_our_own_page_and_links_to_it_are_not(client):
    for headers in ({"Origin": client.url}, {"Sec-Fetch-Site": "same-origin"}, {"Host": "[::1]:9"}):
        assert client.ask("/detect", PICTURE, headers).status == 200
    link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    assert client.ask("/", headers=link).status == 200
    assert client.ask("/", headers=link | {"Sec-Fetch-Dest": "iframe"}).status == 403


def test_host_names(noisy, locked):
    assert locked.ask("/metrics", headers=BEARER | {"Host": "cams.example.com"}).status == 200
    with serving(noisy, access=Access(trusts_network=True)) as client:
        for host, code in {"nvr:80": 200, "nvr.local": 200, "cams.example.com": 403}.items():
            assert client.ask("/health", headers={"Host": host}).status == code


def test_every_reply_forbids_embedding(client):
    for reply in map(client.ask, ("/", "/sources", "/nowhere")):
        assert reply.headers["Cross-Origin-Resource-Policy"] == "same-origin"
        assert "frame-ancestors 'none'" in reply.headers["Content-Security-Policy"]
        assert "Access-Control-Allow-Origin" not in reply.headers
