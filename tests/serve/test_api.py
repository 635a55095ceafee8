"""POST /detect, and what the service says about itself."""

import gzip
import io
import re

import pytest
from PIL import Image

from cldarknet import Detector
from cldarknet.base.limits import LARGEST_BODY
from cldarknet.results.records import picture_record
from cldarknet.serve.http import deepstack, detecting, sources, status
from tests.support.builders import cfg_text, random_pixels, write_model
from tests.support.serving import FORM, encoded, form, png_that_claims, reply_on, serving

PIXELS = random_pixels(96, 64)
PICTURE = encoded(PIXELS)


def test_a_body_and_a_form_get_what_python_finds(client, noisy):
    expected = picture_record(None, (96, 64), noisy(PIXELS))
    assert expected["detections"]
    as_curl_sends_it = {"Content-Type": "application/x-www-form-urlencoded"}
    assert client.ask("/detect", PICTURE, as_curl_sends_it).json == expected
    assert client.ask("/detect", iter([PICTURE[:50], PICTURE[50:]])).json == expected  # chunked
    assert client.post_form("/detect", image=PICTURE).json == expected
    without_a_file_name = form(Image=PICTURE).replace(b'; filename="Image"', b"")
    assert client.ask("/detect", without_a_file_name, FORM).json == expected


def test_thresh_and_classes(client, noisy):
    expected = picture_record(None, (96, 64), noisy(PIXELS, 0.21, classes=[1, 2]))
    assert 0 < len(expected["detections"]) < len(noisy(PIXELS, 0.21)) != len(noisy(PIXELS))
    assert client.ask("/detect?thresh=0.21&classes=couch,2", PICTURE).json == expected
    assert client.ask("/detect?thresh=0.21&classes=sofa&classes=person", PICTURE).json == expected
    assert client.post_form("/detect", image=PICTURE, thresh=0.21, classes="1,2").json == expected


def test_a_photo_is_turned_upright(client):
    (exif := Image.Exif())[274] = 6
    Image.fromarray(PIXELS).save(file := io.BytesIO(), "JPEG", exif=exif)
    reply = client.ask("/detect", file.getvalue()).json
    assert (reply["width"], reply["height"]) == (64, 96)


@pytest.mark.parametrize(
    ("path", "body", "headers", "code", "reason"),
    [
        ("/detect", b"", {}, 400, "is empty"),
        ("/detect", b"words", {}, 400, "not a picture"),
        ("/detect", PICTURE[:2000], {}, 400, "damaged"),
        ("/detect", png_that_claims(9000), {}, 400, "limit is 67.1 megapixels"),
        ("/detect", gzip.compress(PICTURE), {"Content-Encoding": "gzip"}, 415, "compressed"),
        ("/detect", form(photo=PICTURE), FORM, 400, "no field called image. It has: photo"),
        ("/detect", form(image=PICTURE)[:-30], FORM, 400, "malformed"),
        ("/detect", form(image=PICTURE, Image=PICTURE), FORM, 400, "two pictures"),
        ("/detect", form(**{f"f{k}": k for k in range(40)}), FORM, 400, "more than 32 fields"),
        ("/detect", PICTURE, FORM, 400, "malformed"),
        ("/detect", PICTURE, {"Content-Type": "multipart/form-data"}, 400, "malformed"),
        ("/detect?thresh=50", PICTURE, {}, 400, "from 0 to 1, not 50"),
        ("/detect?thresh=nan", PICTURE, {}, 400, "from 0 to 1, not nan"),
        ("/detect?thresh=high", PICTURE, {}, 400, "from 0 to 1, not 'high'"),
        ("/detect?threshold=0.5", PICTURE, {}, 400, "Did you mean 'thresh'"),
        ("/detect?classes=parsel", PICTURE, {}, 400, "Did you mean 'parcel'"),
        ("/detect?model=other.onnx", PICTURE, {}, 404, "no model is called"),
        ("/detect", None, {}, 405, "no route GET /detect"),
        ("/nowhere", PICTURE, {}, 404, "no route POST /nowhere"),
        ("/page/..%2Fservice.py", None, {}, 404, "no such file"),
        ("/sources/0/frame.jpg", None, {}, 404, "no source has that id"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_gets_its_reason_as_json(client, path, body, headers, code, reason):
    reply = client.ask(path, body, headers)
    assert (reply.status, reply.json["success"]) == (code, False)
    assert reason in reply.json["error"]
    assert int(reply.headers["Content-Length"]) == len(reply.body)


def test_no_path_or_address_in_a_request_is_opened(client, tmp_path, file_server, capfd):
    (tmp_path / "photo.png").write_bytes(PICTURE)
    for name in (str(tmp_path / "photo.png"), f"{file_server}/photo.png"):
        assert client.ask("/detect", name.encode()).status == 400
        assert client.post_form("/v1/vision/detection", image=name).status == 400
    assert "GET /photo.png" not in capfd.readouterr().err  # the file server's log


def test_a_huge_body_is_refused_before_it_has_come(client):
    reply = reply_on(client.begin(b"", LARGEST_BODY + 1))
    assert (reply.status, "the limit is 32.0 MB" in reply.json["error"]) == (413, True)


def test_so_is_one_that_states_no_length(client):
    assert client.ask("/detect", iter([bytes(10**6)] * 33)).status == 413


def test_more_boxes_than_an_answer_holds_are_refused(tmp_path):
    layers = "conv filters=25 size=4 stride=4 activation=linear | yolo classes=20 anchors=4,4"
    cfg, weights = write_model(tmp_path, cfg_text(layers, 128, 128, 3))
    with serving(Detector(cfg=cfg, weights=weights), predictor={"nms": 0}) as client:
        reply = client.ask("/detect?thresh=0", PICTURE)
        assert (reply.status, "20,480 boxes" in reply.json["error"]) == (422, True)
        assert client.ask("/detect?thresh=0&classes=3", PICTURE).status == 200


def test_health(client):
    health = client.ask("/health").json
    assert (health["status"], health["waiting"]) == ("ok", 0)
    assert health["models"] == [{"name": "net", "classes": ["parcel", "sofa", "Person"]}]


def test_metrics_count_requests_by_route_and_never_by_a_clients_text(client):
    def counts():
        name = "cldarknet_requests_total"
        return [client.metric(name, route="/detect", status=code) for code in ("200", "400")]

    good, bad = counts()
    for path, body in (("/detect", PICTURE), ("/detect", b"?"), ("/v1/vision/custom/zebra", b"?")):
        client.ask(path, body)
    client.ask("/zebra")
    assert counts() == [good + 1, bad + 1]
    assert b"zebra" not in client.ask("/metrics").body


def test_the_description_has_every_route_and_its_references_resolve(client):
    reply = client.ask("/openapi.json")
    described = {(verb, path) for path, verbs in reply.json["paths"].items() for verb in verbs}
    tables = (module.routes for module in (deepstack, detecting, sources, status))
    routes = {(r.method.lower(), re.sub(r":.*}", "}", r.path)) for table in tables for r in table}
    aliases = "/v1/vision/custom/list", "/v1/server/status/{question}"
    unlisted = {("get", path) for path in ("/", "/page/{file}", "/openapi.json", *aliases)}
    assert described == routes - unlisted
    references = re.findall(r'"#/components/(\w+)/(\w+)"', reply.body.decode())
    assert references
    assert all(name in reply.json["components"][kind] for kind, name in references)
    result = client.ask("/detect", PICTURE).json
    schemas = reply.json["components"]["schemas"]
    assert list(result) == schemas["Result"]["required"]
    assert list(result["detections"][0]) == schemas["Detection"]["required"]
