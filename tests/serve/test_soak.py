"""Sixteen clients at once on the CPU, beside one that misbehaves. It needs a quiet machine.

`pytest -s -m soak tests/serve/test_soak.py` prints the figures. CLDARKNET_SOAK_SECONDS shortens it.
"""

import http.client
import itertools
import json
import os
import statistics
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from cldarknet.base.limits import LARGEST_BODY
from cldarknet.base.resources import SAMPLE_PHOTO
from tests.support.serving import FORM, encoded, form, png_that_claims, reply_on, serving_apart

pytestmark = [
    pytest.mark.soak,
    pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc"),
]

SECONDS = float(os.environ.get("CLDARKNET_SOAK_SECONDS", "600"))
CLIENTS, PHOTOS = 16, 48
OPTIONS = "--device", "cpu"


def make_photos():
    """All have one size, so only their boxes tell the answers apart."""
    photos = []
    with Image.open(SAMPLE_PHOTO) as photo:
        for number in range(PHOTOS):
            canvas = Image.new("RGB", (640, 480), (90, 110, 90))
            canvas.paste(photo.resize((300, 300)), (number % 8 * 48, number // 8 * 36))
            photos.append(encoded(np.asarray(canvas), "JPEG"))
    return photos


def detect_folder(seconds):
    """What `detect` finds in each photo, and its rate once it has started."""
    command = sys.executable, "-m", "cldarknet", "detect", *OPTIONS, "photos", "--no-save"
    found, times = {}, []
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*command, "--json", "-"], **pipes) as process:
        for record in map(json.loads, process.stdout):
            found[int(Path(record["source"]).stem) % PHOTOS] = as_rows(record)
            times.append(time.perf_counter())
            if len(times) > 2 * PHOTOS and times[-1] - times[PHOTOS] > seconds:
                process.kill()
                break
    return found, (len(times) - 1 - PHOTOS) / (times[-1] - times[PHOTOS])


def as_rows(record):
    rows = ([one["class_id"], 100 * one["confidence"], *one["box"]] for one in record["detections"])
    return np.array(sorted(rows))


def are_alike(rows, others):
    return rows.shape == others.shape and np.allclose(rows, others, rtol=0, atol=0.1)


def keep_asking(client, photos, expected, first, stop):
    """The seconds that each answer took. Odd clients send a form."""
    bodies, headers = ([form(image=one) for one in photos], FORM) if first % 2 else (photos, {})
    waits = []
    with closing(http.client.HTTPConnection("127.0.0.1", client.port, timeout=60)) as connection:
        while not stop.is_set():
            number, began = (3 * first + len(waits)) % PHOTOS, time.perf_counter()
            connection.request("POST", "/detect", bodies[number], headers)
            reply = connection.getresponse()
            body = reply.read()
            waits.append(time.perf_counter() - began)
            assert reply.status == 200, body
            assert are_alike(as_rows(json.loads(body)), expected[number])
    return waits


def misbehave(client, photo, stop):
    """Something wrong every second. It returns how often it did each."""
    large, bomb = encoded(np.zeros((4000, 5000), np.uint8), "JPEG"), png_that_claims(30_000)

    def gets(status, *request):
        assert client.ask("/detect", *request).status == status

    def too_long():
        assert reply_on(client.begin(b"", LARGEST_BODY + 1)).status == 413

    def stall():
        stalled.append(client.begin(photo[:1000], len(photo)))
        if len(stalled) > 4:  # by now the first has had its time
            assert reply_on(stalled.pop(0)).status == 408

    deeds = {
        "20 megapixels": lambda: gets(200, large),  # the device's buffer grows for it, once
        "no picture": lambda: gets(400, b"words" * 1000),
        "half a picture": lambda: gets(400, photo[: len(photo) // 2]),
        "a broken form": lambda: gets(400, photo, FORM),
        "900 megapixels": lambda: gets(400, bomb),
        "too long, and says so": too_long,
        "too long, in chunks": lambda: gets(413, iter([bytes(10**6)] * 33)),
        "abandoned while sending": lambda: client.begin(photo[:9000], len(photo)).close(),
        "abandoned while waiting": lambda: client.begin(photo).close(),
        "stalled": stall,
    }
    done, stalled = Counter(), []
    for name, deed in itertools.cycle(deeds.items()):
        if stop.wait(1):
            break
        deed()
        done[name] += 1
    for connection in stalled:
        connection.close()
    return done


def test_sixteen_clients(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    photos, stop = make_photos(), threading.Event()
    Path("photos").mkdir()
    for number in range(100 * PHOTOS):
        if number < PHOTOS:
            Path(f"photos/{number}.jpg").write_bytes(photos[number])
        else:
            os.link(f"photos/{number % PHOTOS}.jpg", f"photos/{number}.jpg")
    expected, before = detect_folder(SECONDS / 20)
    assert not any(are_alike(*pair) for pair in itertools.combinations(expected.values(), 2))

    with serving_apart(*OPTIONS) as client, ThreadPoolExecutor(CLIENTS + 1) as pool:
        began, uses = time.perf_counter(), []
        asking = [
            pool.submit(keep_asking, client, photos, expected, k, stop) for k in range(CLIENTS)
        ]
        nuisance = pool.submit(misbehave, client, photos[0], stop)
        try:
            while time.perf_counter() - began < SECONDS:
                time.sleep(SECONDS / 100)
                names = "process_resident_memory_bytes", "process_open_fds"
                uses.append([client.metric(name) for name in names])
                for ended in filter(lambda job: job.done(), (*asking, nuisance)):
                    ended.result()
        finally:
            stop.set()
        waits = [wait for job in asking for wait in job.result()]
        rate, deeds = len(waits) / (time.perf_counter() - began), nuisance.result()
        health = client.ask("/health").json
        client.service.terminate()
        said = client.service.communicate(timeout=60)[1]
    after = detect_folder(SECONDS / 20)[1]

    fifths = [np.median(part, axis=0) / (1e6, 1) for part in np.array_split(uses, 5)]
    share, slowest = rate / statistics.mean((before, after)), max(waits)
    print(f"\n{len(waits):,} right answers in {SECONDS:g} s on {health['device']}")
    print(f"a second: serve {rate:.1f}; detect {before:.1f} before, {after:.1f} after: {share:.0%}")
    print(f"an answer took {statistics.median(waits):.2f} s (median), and at most {slowest:.2f} s")
    print("MB in each fifth (median):", *(f"{megabytes:.0f}" for megabytes, _ in fifths))
    print("open files in each fifth:", *(f"{files:.0f}" for _, files in fifths))
    print(f"{deeds.total()} bad, huge or abandoned requests: {dict(deeds)}")
    assert (health["status"], health["waiting"], client.service.returncode) == ("ok", 0, 0)
    assert "Traceback" not in said
    assert fifths[-1][0] - fifths[1][0] < 16
    assert fifths[-1][1] - fifths[1][1] < 8
    assert share >= 0.8
