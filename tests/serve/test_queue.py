"""Requests share the device, and none of them harms another."""

import gc
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import pytest

from cldarknet import CldarknetError
from cldarknet.base.errors import TooManyBoxesError
from cldarknet.media.images.reader import Picture
from cldarknet.serve.batching import Batcher, Query, ServedModel
from cldarknet.serve.http.bodies import Bodies
from cldarknet.serve.metrics import Metrics
from cldarknet.tasks.box_predictor import BoxPredictor
from tests.support.builders import assert_same_detections, random_pixels
from tests.support.serving import FORM, device_held, encoded, form, reply_on, serving, wait_for

PICTURE = encoded(random_pixels(96, 64))


def wait_until_waiting(client, count):
    wait_for(lambda: client.ask("/health").json["waiting"] == count)


def batches(predictor, asked, fault=lambda group: None):
    """Queue (pixels, thresh, classes, alone) before the device starts. Give futures, and sizes."""
    sizes = []

    @dataclass(frozen=True, kw_only=True)
    class Observed(BoxPredictor):
        def submit(self, group, ahead):
            sizes.append(len(group))
            fault(group)
            return super().submit(group, ahead)

    model, batcher = ServedModel("net", Observed(**vars(predictor))), Batcher(Metrics())
    futures = [
        batcher.submit(Picture(pixels), Query(model, thresh, classes), alone)
        for pixels, thresh, classes, alone in asked
    ]
    with batcher:
        return futures, sizes, batcher


def test_a_shared_batch_gives_each_what_it_would_get_alone(noisy):
    wishes = [(0.25, None), (0.05, (1,)), (0.3, (0, 2)), (0.2, None)] * 2
    asked = [(random_pixels(40 + 9 * k, 50, k), *one, False) for k, one in enumerate(wishes[:7])]
    futures, sizes, _ = batches(noisy.predictor(None, None, 4), asked)
    assert sorted(sizes) == [1, 2, 4]
    for future, (pixels, thresh, classes, _) in zip(futures, asked, strict=True):
        assert_same_detections(future.result(), noisy(pixels, thresh, classes=classes))


def test_other_classes_do_not_use_up_a_models_limit_on_boxes(noisy):
    predictor = noisy.predictor(None, None, 4)
    limited = replace(predictor, settings=replace(predictor.settings, most_boxes=2))
    futures, _, _ = batches(limited, [(random_pixels(64, 32), 0.1, (k,), False) for k in range(3)])
    assert [future.result().class_id.tolist() for future in futures] == [[0, 0], [1, 1], [2, 2]]


def test_a_heavy_request_goes_alone(noisy):
    asked = [(random_pixels(64, 32), 0.25, None, k == 1) for k in range(5)]
    assert sorted(batches(noisy.predictor(None, None, 8), asked)[1]) == [1, 4]


@pytest.mark.parametrize("error", [TooManyBoxesError("too many"), CldarknetError("overflow")])
def test_one_pictures_failure_is_its_own(noisy, error):
    def fault(group):
        if any(picture.size == (13, 13) for picture in group):
            raise error

    asked = [(random_pixels(side, side), 0.25, None, False) for side in (40, 13, 50, 60)]
    futures, _, batcher = batches(noisy.predictor(None, None, 4), asked, fault)
    assert [future.exception() for future in futures] == [None, error, None, None]
    assert batcher.failure is None


def test_a_lost_device_shows_in_health_and_ends_the_service(noisy, monkeypatch):
    def lost(*_, **__):
        raise CldarknetError("the device failed.")

    with serving(noisy) as client:
        monkeypatch.setattr("pyopencl.enqueue_copy", lost)
        assert client.ask("/detect", PICTURE).json["error"] == "the device failed."
        health = client.ask("/health")
        assert (health.status, health.json["status"]) == (503, "failing")
        with pytest.raises(CldarknetError, match="the device failed"):
            client.service.wait()


def test_no_request_waits_for_a_plan(detector):
    executor = detector.predictor(None, None).pipelines.full.executor
    with serving(detector, predictor={"batch": 6}) as client, ThreadPoolExecutor(12) as pool:
        plans = dict(executor._bound)
        with device_held(detector):
            replies = pool.map(lambda _: client.ask("/detect", PICTURE), range(12))
            wait_until_waiting(client, 12)
        assert {reply.status for reply in replies} == {200}
        assert client.metric("cldarknet_batch_size_count") < 12
        assert executor._bound == plans


def test_a_full_queue_answers_at_once_and_an_abandoned_request_leaves_it(noisy):
    with serving(noisy, places=5) as client:
        with device_held(noisy):
            waiting = [client.begin(PICTURE) for _ in range(5)]
            wait_until_waiting(client, 5)
            refused = reply_on(client.begin(b"", len(PICTURE)))  # its body is not waited for
            assert (refused.status, refused.headers["Retry-After"]) == (503, "1")
            assert "the queue is full" in refused.json["error"]
            for _ in range(2):
                waiting.pop().close()
            wait_until_waiting(client, 3)
        assert [reply_on(connection).status for connection in waiting] == [200] * 3
        assert client.metric("cldarknet_requests_total", status="499") == 2
        assert client.metric("cldarknet_batch_size_sum") <= 4


def test_heavy_requests_cannot_fill_the_usual_ones_places(noisy):
    with serving(noisy, places=2) as client:
        with device_held(noisy):
            waiting = [client.begin(PICTURE, path="/detect?thresh=0") for _ in range(2)]
            wait_until_waiting(client, 2)
            assert client.ask("/detect?thresh=0", PICTURE).status == 503
            waiting.append(client.begin(PICTURE))
            wait_until_waiting(client, 3)
        assert [reply_on(connection).status for connection in waiting] == [200] * 3


@pytest.mark.sweep
def test_a_large_picture_is_answered(client):
    reply = client.ask("/detect", encoded(np.zeros((4000, 4200), np.uint8))).json
    assert (reply["width"], reply["height"]) == (4200, 4000)


def test_slow_uploads_take_no_place_and_are_ended(noisy):
    with serving(noisy, places=1, bodies=Bodies(patience=0.5)) as client:
        slow = [client.begin(PICTURE[:99], len(PICTURE)) for _ in range(3)]
        assert client.ask("/detect", PICTURE).status == 200
        assert [reply_on(connection).status for connection in slow] == [408] * 3


def test_when_uploads_fill_their_room_the_largest_goes(noisy):
    with serving(noisy, bodies=Bodies(room=60_000)) as client:
        stalled = client.begin(bytes(59_000), 10**6)
        client.ask("/health")  # by now it has been read
        assert client.ask("/detect", PICTURE).status == 200
        assert reply_on(stalled).status == 503


def test_a_refused_or_abandoned_body_is_freed_without_a_collection(client):
    body = bytes(2 * 10**6)
    client.ask("/detect", b"?")  # the readers of every format are loaded
    gc.disable()
    tracemalloc.start()
    try:
        assert client.ask("/detect", body).status == 400
        assert client.ask("/detect?thresh=0", body).status == 400
        assert client.ask("/detect", form(image=body)[:-30], FORM).status == 400
        assert client.ask("/detect", iter([body] * 17)).status == 413
        client.begin(body, 2 * len(body)).close()
        wait_for(lambda: client.metric("cldarknet_requests_total", status="499"))
        wait_for(lambda: tracemalloc.get_traced_memory()[0] < len(body) / 2, seconds=5)
    finally:
        tracemalloc.stop()
        gc.enable()


def test_stopping_answers_what_was_taken_on(noisy):
    with serving(noisy) as client, ThreadPoolExecutor(1) as pool:
        with device_held(noisy):
            unfinished, waiting = client.begin(b"?", 99), [client.begin(PICTURE) for _ in range(4)]
            wait_until_waiting(client, 4)
            stopped = pool.submit(client.service.close)
            assert reply_on(unfinished).json["error"] == "the service is stopping."
        assert [reply_on(connection).status for connection in waiting] == [200] * 4
        stopped.result()


@pytest.mark.sweep
def test_those_that_are_still_waiting_long_after_the_stop_get_a_503(noisy):
    with serving(noisy) as client, ThreadPoolExecutor(1) as pool:
        with device_held(noisy):
            waiting = [client.begin(PICTURE, path="/detect?thresh=0") for _ in range(3)]
            wait_until_waiting(client, 3)
            stopped = pool.submit(client.service.close)
            time.sleep(3.5)
        assert sorted(reply_on(connection).status for connection in waiting) == [200, 503, 503]
        stopped.result()
