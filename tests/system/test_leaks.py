"""Long runs keep their size, on the host and on the device."""

import gc
import itertools
import os
import sys
import threading
import weakref
from dataclasses import dataclass
from pathlib import Path

import pyopencl as cl
import pytest

from cldarknet import Detector
from tests.support.builders import random_pixels
from tests.support.sweeps import few_and_many
from tools.clips import numbered, repeat_clip, write_clip

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


@dataclass
class Use:
    resident_bytes: int
    python_blocks: int
    device_bytes: int
    files: int
    threads: int


@pytest.fixture
def measure(monkeypatch):
    """On a CPU, the resident memory also holds whatever the driver keeps."""
    buffers = weakref.WeakSet()

    class Counted(cl.Buffer):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            buffers.add(self)

    def use():
        gc.collect()
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        return Use(
            pages * os.sysconf("SC_PAGE_SIZE"),
            sys.getallocatedblocks(),
            sum(buffer.size for buffer in buffers),
            len(list(Path("/proc/self/fd").iterdir())),
            threading.active_count(),
        )

    monkeypatch.setattr(cl, "Buffer", Counted)
    return use


def assert_steady(early, late, in_flight_bytes=0):
    print(f"from {early}\n  to {late}")
    assert late.resident_bytes - early.resident_bytes < 8e6
    assert late.python_blocks - early.python_blocks < 2000
    assert late.device_bytes - early.device_bytes <= in_flight_bytes
    assert late.files <= early.files
    assert late.threads <= early.threads


@few_and_many(1000, 100_000)
def test_pictures_of_many_sizes(measure, tiny_model, count):
    detector = Detector(cfg=tiny_model[0], weights=tiny_model[1])
    pictures = [random_pixels(40 + 9 * step, 90 - 7 * step, step) for step in range(10)]
    uses = []
    for number, picture in zip(range(count + 1), itertools.cycle(pictures)):
        assert len(detector(picture))
        if number in (count // 10, count):
            uses.append(measure())
    assert uses[0].device_bytes > 0
    assert_steady(*uses)


@few_and_many(1000, 100_000)
def test_frames_of_a_tracked_video(measure, tiny_model, tmp_path, count):
    """The stages' queues are full at both moments."""
    write_clip(tmp_path / "clip.mp4", map(numbered, range(100)))
    repeat_clip(tmp_path / "clip.mp4", tmp_path / "long.mp4", count // 100 + 3)
    detector, uses = Detector(cfg=tiny_model[0], weights=tiny_model[1]), []
    for frame in detector.stream(tmp_path / "long.mp4", thresh=0.5, track=True):
        if frame.index in (count // 5, count):
            uses.append(measure())
    assert_steady(*uses, in_flight_bytes=2 * 32 * numbered(0).size)


@few_and_many(100, 1000)
def test_model_loads(measure, tiny_model, count):
    picture, uses = random_pixels(50, 40), []
    for number in range(count + 1):
        assert len(Detector(cfg=tiny_model[0], weights=tiny_model[1])(picture))
        if number in (count // 10, count):
            uses.append(measure())
    assert uses[1].device_bytes == 0
    assert_steady(*uses)
