"""A forked child gets a message, whatever its parent's threads were doing.

Each case runs in a new interpreter. A child that frees one of FFmpeg's threaded objects never
returns, and other tests leave such objects to the garbage collector.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tools.clips import LiveServer, numbered, write_clip

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork"),
    pytest.mark.usefixtures("workplace"),
]

PROLOGUE = """
import gc, multiprocessing, threading
import numpy as np
from cldarknet import CldarknetError, Detector, Network, devices

picture = np.zeros((9, 9, 3), np.uint8)

def load():
    return Detector(cfg="net.cfg", weights="net.weights")

def in_a_child(call):
    def child():
        gc.collect()
        try:
            call()
        except CldarknetError as error:
            print(error, flush=True)

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(60)
    assert process.exitcode == 0, f"the child's exit code is {process.exitcode}"
"""


def assert_told_to_spawn(program, times):
    command = sys.executable, "-c", PROLOGUE + program
    ended = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert ended.returncode == 0, ended.stderr
    assert ended.stdout.count('forked. Start processes with "spawn"') == times
    assert len(ended.stdout.splitlines()) == times  # and nothing else


def test_a_child_may_be_the_first_to_use_a_device():
    assert_told_to_spawn("in_a_child(lambda: load()(picture))", 0)


def test_a_model_is_neither_inherited_nor_loaded():
    program = """
detector = load()
in_a_child(lambda: detector(picture))
in_a_child(lambda: Network("net.cfg", "net.weights"))
"""
    assert_told_to_spawn(program, 2)


def test_while_threads_decode_and_convert_a_video():
    write_clip(Path("a.mp4"), map(numbered, range(200)))
    program = """
detector = load()
for frame in (frames := detector.stream("a.mp4", batch=1)):  # so it cannot run far ahead
    if frame.index == 20:
        in_a_child(lambda: detector(frame.image))
        in_a_child(lambda: list(frames))
assert frame.index == 199
in_a_child(lambda: detector(picture))
"""
    assert_told_to_spawn(program, 3)


def test_while_a_thread_reads_a_live_stream():
    with LiveServer() as server:
        program = f"""
next(frames := load().stream({server.address!r}))
in_a_child(lambda: list(frames))
next(frames)
"""
        assert_told_to_spawn(program, 1)


def test_while_another_thread_lists_the_devices():
    program = """
import pyopencl

inside = threading.Event()
pyopencl.get_platforms = lambda: inside.set() or threading.Event().wait()
threading.Thread(target=devices, daemon=True).start()
inside.wait()
in_a_child(load)
"""
    assert_told_to_spawn(program, 1)


def test_while_another_thread_runs_the_network():
    program = """
from cldarknet.runtime.queue import Plan

net, inside = Network("net.cfg", "net.weights"), threading.Event()
x = np.zeros((1, 3, *net.size[::-1]))
Plan.run = lambda plan: inside.set() or threading.Event().wait()
threading.Thread(target=net.forward, args=(x,), daemon=True).start()
inside.wait()
in_a_child(lambda: net.forward(x))
"""
    assert_told_to_spawn(program, 1)
