"""DeepStack's and CodeProject.AI's clients, and requests as Frigate's two plugins send them."""

import json
import socket
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
import zmq
from PIL import Image

from cldarknet import CldarknetError, Detector
from cldarknet.formats.darknet.weights import Weights, write_weights
from cldarknet.formats.names import read_names
from cldarknet.models.catalogue import COCO_NAMES
from cldarknet.models.darknet.architecture import Architecture
from cldarknet.serve.frigate import ZmqDetector
from cldarknet.serve.http.access import Access
from tests.support.builders import cfg_text, random_pixels
from tests.support.serving import device_held, encoded, serving, wait_for

PIXELS = random_pixels(96, 64)
PICTURE = encoded(PIXELS)
ROUTE, ANY_PORT = "/v1/vision/detection", "tcp://127.0.0.1:0"
CORNERS = "x_min", "y_min", "x_max", "y_max"
LAYOUTS = {"nhwc": (0, 1, 2, 3), "nchw": (0, 3, 1, 2), "hwnc": (1, 2, 0, 3), "hwcn": (1, 2, 3, 0)}
# yolov4-tiny's boxes in dog.jpg, which has 768x576 pixels.
DOG = {"dog": (137, 205, 319, 537), "bicycle": (71, 100, 577, 480), "truck": (464, 79, 704, 171)}


@contextmanager
def frigate(endpoint):
    with zmq.Context() as context, context.socket(zmq.REQ) as requests:
        requests.linger, requests.rcvtimeo = 0, 30_000
        requests.connect(endpoint)
        yield requests


def exchange(requests, header, *frames):
    requests.send_multipart([json.dumps(header).encode(), *frames])
    first, *others = requests.recv_multipart()
    return json.loads(first), *others


def header_of(tensor):
    return {"shape": tensor.shape, "dtype": tensor.dtype.name, "model_type": "ssd"}


def rows_for(requests, tensor):
    header, data = exchange(requests, header_of(tensor), tensor.tobytes())
    assert header == {"shape": [20, 6], "dtype": "float32"}
    return np.frombuffer(data, np.float32).reshape(20, 6)


def as_frigate_reads(reply, label_map):
    """It stops at a weak score or an unknown label, and has 20 rows."""
    rows = []
    for one in reply.get("predictions") or ():
        if one["confidence"] < 0.4 or one["label"].lower() not in label_map:
            break
        rows.append(one)
    assert len(rows) <= 20
    return rows


@pytest.fixture(scope="module")
def both(noisy):
    with serving(noisy, zmq=ANY_PORT, predictor={"thresh": 0.1}, min_confidence=0.1) as client:
        yield client


def test_a_client_that_states_a_confidence_gets_every_box_strongest_first(client, noisy):
    reply = client.post_form(ROUTE, api_key="", min_confidence=0.1, image=PICTURE)
    found, predictions = noisy(PIXELS, 0.1), reply.json["predictions"]
    assert (reply.json["success"], reply.json["count"]) == (True, len(found))
    assert len(predictions) > 20
    assert [one["confidence"] for one in predictions] == pytest.approx(found.confidence, abs=1e-6)
    boxes = [[one[key] for key in CORNERS] for one in predictions]
    assert boxes == found.xyxy.round().tolist()
    assert {type(value) for box in boxes for value in box} == {int}
    spelt = ["parcel", "couch", "Person"]
    assert [one["label"] for one in predictions] == [spelt[k] for k in found.class_id]
    assert int(reply.headers["Content-Length"]) == len(reply.body)
    with_a_comma = client.post_form("/v1/vision/custom/NET", min_confidence="0,1", image=PICTURE)
    assert with_a_comma.json["predictions"] == predictions


@pytest.mark.parametrize("count", [3, 25])
def test_frigate_gets_twenty_at_most_and_loses_none_to_an_unknown_label(workplace, count):
    """Every object is both a parcel and, less surely, a sofa."""
    layers = "conv filters=7 size=8 stride=8 activation=linear | yolo classes=2 anchors=4,4"
    Path("net.cfg").write_text(cfg_text(layers, 8 * count, 8, 3))
    biases, weights = Architecture("net.cfg").specs
    arrays = {biases: np.float32([0, 0, 0, 0, 9, 3, 1]), weights: np.zeros(weights.shape, "f4")}
    write_weights("net.weights", Weights(arrays))
    detector = Detector(cfg="net.cfg", weights="net.weights", names=["parcel", "sofa"])
    with serving(detector) as client:
        reply = client.post_form(ROUTE, api_key="", image=PICTURE).json
    assert len(as_frigate_reads(reply, read_names(COCO_NAMES))) == min(count, 20)
    assert len(as_frigate_reads(reply, ["parcel", "couch"])) == min(2 * count, 20)
    assert ("Send min_confidence" in reply["message"]) == (count > 10)


def test_an_empty_confidence_is_the_default_of_four_tenths(client, noisy):
    reply = client.post_form(ROUTE, min_confidence="", image=PICTURE).json
    assert reply["count"] == len(noisy(PIXELS, 0.4)) < len(noisy(PIXELS))


@pytest.mark.parametrize(
    ("path", "fields", "code"),
    [
        (ROUTE, {"api_key": ""}, 400),
        (ROUTE, {"image": b"?"}, 400),
        (ROUTE, {"image": PICTURE, "min_confidence": 40}, 400),
        ("/v1/vision/custom/other", {"image": PICTURE}, 404),
        ("/v1/vision/face", {"image": PICTURE}, 404),
    ],
)
def test_a_failure_is_json_and_never_a_200(client, path, fields, code):
    reply = client.post_form(path, **fields)
    assert (reply.status, reply.json["success"], bool(reply.json["error"])) == (code, False, True)


def test_a_refusal_is_logged_but_not_every_time(noisy, caplog):
    with serving(noisy, access=Access(token="secret")) as client:
        for _ in range(3):
            client.post_form(ROUTE, api_key="", image=PICTURE)
    assert [message[:45] for message in caplog.messages] == [f"{ROUTE} refused a request (401):"]


def test_code_projects_other_routes(client):
    assert client.ask("/v1/vision/custom/list", b"").json["models"] == ["net"]
    for start in ("/v1/status", "/v1/server/status"):
        for question in ("ping", "version", "updateavailable"):
            reply = client.ask(f"{start}/{question}").json
            assert (reply["success"], reply["message"]) == (True, "2.9.6")
            assert reply["version"]["major"] == 2
        assert (reply["updateAvailable"], reply["latest"]) == (False, reply["current"])


def test_the_label_map(client):
    assert client.ask("/labels.txt").body == b"0 parcel\n1 couch\n2 person\n"


@pytest.mark.parametrize("layout", LAYOUTS)
def test_zmq_takes_every_layout_and_type(both, noisy, layout):
    found = noisy(PIXELS, 0.1)[:20]
    fractions = (found.xyxy / (96, 64, 96, 64))[:, [1, 0, 3, 2]]
    expected = np.column_stack((found.class_id, found.confidence, fractions))
    tensor = PIXELS[None].transpose(LAYOUTS[layout])
    with frigate(both.service.zmq.endpoint) as requests:  # no handshake, as after our restart
        for values in (tensor, tensor.astype("f4"), tensor.astype("f4") / 255):
            np.testing.assert_allclose(rows_for(requests, values), expected, atol=1e-6)


def test_zmq_never_asks_for_a_model_or_keeps_one(both, tmp_path):
    name = str(tmp_path / "model.onnx")
    with frigate(both.service.zmq.endpoint) as requests:
        asked = exchange(requests, {"model_request": True, "model_name": name})
        assert asked == ({"model_available": True, "model_loaded": True},)
        (sent,) = exchange(requests, {"model_data": True, "model_name": name}, b"weights")
        assert (sent["model_saved"], sent["model_loaded"]) == (False, False)
    assert not Path(name).exists()


@pytest.mark.parametrize(
    ("header", "frames", "reason"),
    [
        ([], [b""], "JSON object"),
        ({"shape": [1, 2, 2, 3], "dtype": "uint8"}, [], "two frames"),
        ({"shape": [1, 2, 2, 3], "dtype": "uint8"}, [bytes(11)], "11 bytes are not"),
        ({"shape": [1, 2, 2, 3], "dtype": "object"}, [bytes(96)], "uint8 or float32"),
        ({"shape": [2, 2, 2, 3], "dtype": "uint8"}, [bytes(24)], "one picture"),
        ({"shape": [1, -2, -2, 3], "dtype": "uint8"}, [bytes(12)], "one picture"),
        ({"shape": [2, 3], "dtype": "uint8"}, [bytes(6)], "one picture"),
        ({"shape": [1, 2, 2, 3], "dtype": "float32"}, [b"\xff" * 48], "must lie from 0"),
    ],
)
def test_a_bad_zmq_request_gets_empty_rows_and_the_reason(both, header, frames, reason):
    with frigate(both.service.zmq.endpoint) as requests:
        reply, data = exchange(requests, header, *frames)
        assert (reply["shape"], data) == ([20, 6], bytes(480))
        assert reason in reply["error"]
        assert rows_for(requests, PIXELS[None]).any()


def test_zmq_with_a_full_queue_and_a_client_that_has_given_up(noisy):
    tensor = PIXELS[None]
    with serving(noisy, zmq=ANY_PORT, places=1) as client:
        endpoint = client.service.zmq.endpoint
        with frigate(endpoint) as requests:
            with device_held(noisy), frigate(endpoint) as impatient:
                impatient.send_multipart([json.dumps(header_of(tensor)).encode(), tensor.tobytes()])
                wait_for(lambda: client.ask("/health").json["waiting"])
                reply, _ = exchange(requests, header_of(tensor), tensor.tobytes())
                assert "the queue is full" in reply["error"]
            wait_for(lambda: not client.ask("/health").json["waiting"])
            assert rows_for(requests, tensor).any()


def test_zmq_hangs_up_on_http(both):
    """Without a greeting, ZeroMQ would read a web page's POST as messages."""
    with socket.create_connection(("127.0.0.1", urlsplit(both.service.zmq.endpoint).port)) as page:
        page.settimeout(10)
        page.sendall(b"POST / HTTP/1.1\r\nHost: localhost\r\n\r\n")
        with suppress(ConnectionResetError):
            assert len(page.makefile("rb").read()) <= 10  # its own greeting's start


@pytest.mark.parametrize(
    ("endpoint", "reason"),
    [
        ("tcp://*:5555", "ZeroMQ cannot check a token"),
        ("tcp://0.0.0.0:5555", "ZeroMQ cannot check a token"),
        ("tcp://[::]:5555", "ZeroMQ cannot check a token"),
        ("ws://127.0.0.1:5555", "such as tcp://127.0.0.1:5555 or ipc://PATH"),
        ("5555", "such as tcp://127.0.0.1:5555 or ipc://PATH"),
        ("ipc://no/such/folder", "cannot serve at"),
    ],
)
def test_endpoints_that_are_refused(endpoint, reason):
    with pytest.raises(CldarknetError, match=reason):
        ZmqDetector(endpoint, trusts_network=False)


def test_an_ipc_path_takes_the_place_of_no_file_and_no_server(workplace, noisy):
    with pytest.raises(CldarknetError, match="is not a socket"):
        ZmqDetector("ipc://net.cfg", trusts_network=False)
    assert Path("net.cfg").is_file()
    for _ in range(2):  # the second finds the first one's socket left over
        with serving(noisy, zmq="ipc://detector"), frigate("ipc://detector") as requests:
            with pytest.raises(CldarknetError, match="another program is serving"):
                ZmqDetector("ipc://detector", trusts_network=False)
            assert rows_for(requests, PIXELS[None]).any()


@pytest.fixture(scope="module")
def yolo(shared):
    detector = Detector("yolov4-tiny", weights=shared("models/yolov4-tiny.weights"))
    with serving(detector, zmq=ANY_PORT, access=Access(token="secret")) as client:
        yield client


def assert_dog_bicycle_and_truck(boxes, size):
    """`boxes` are by label, in a picture of this size."""
    assert boxes.keys() - {"car"} == DOG.keys()  # the model also takes the truck for a car
    for label in DOG:
        in_the_photo = np.multiply(boxes[label], np.tile(np.divide((768, 576), size), 2))
        assert in_the_photo == pytest.approx(DOG[label], abs=2 if size == (768, 576) else 25)


def by_label(predictions):
    return {one["label"]: [one[key] for key in CORNERS] for one in predictions}


@pytest.mark.extended
def test_the_real_clients_find_the_dog(yolo, shared):
    from codeprojectai.core import CodeProjectAIObject
    from deepstack.core import DeepstackException, DeepstackObject

    photo = shared("images/dog.jpg").read_bytes()
    for model in ("", "net"):
        client = DeepstackObject("127.0.0.1", yolo.port, "secret", 60, custom_model=model)
        assert_dog_bicycle_and_truck(by_label(client.detect(photo)), (768, 576))
    with pytest.raises(DeepstackException, match="401"):
        DeepstackObject("127.0.0.1", yolo.port, "wrong").detect(photo)
    detector = Detector("yolov4-tiny", weights=shared("models/yolov4-tiny.weights"))
    with serving(detector) as without_a_token:
        client = CodeProjectAIObject("127.0.0.1", without_a_token.port, 60)
        assert_dog_bicycle_and_truck(by_label(client.detect(photo)), (768, 576))


@pytest.mark.extended
def test_frigates_two_plugins_find_the_dog(yolo, shared):
    with Image.open(shared("images/dog.jpg")) as photo:
        crop, coco = np.asarray(photo.resize((416, 416))), read_names(COCO_NAMES)
    reply = yolo.post_form(ROUTE, api_key="secret", image=encoded(crop, "JPEG")).json
    assert_dog_bicycle_and_truck(by_label(as_frigate_reads(reply, coco)), (416, 416))
    with frigate(yolo.service.zmq.endpoint) as requests:
        exchange(requests, {"model_request": True, "model_name": "cldarknet"})
        rows = rows_for(requests, crop[None])
    boxes = {coco[int(row[0])]: row[[3, 2, 5, 4]] for row in rows if row[1] >= 0.4}
    assert_dog_bicycle_and_truck(boxes, (1, 1))
