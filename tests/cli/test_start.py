"""What a command loads. Modules take most of a small model's time on one photo."""

import subprocess
import sys

from cldarknet.base.resources import SAMPLE_PHOTO

LIBRARIES = """aiohttp attrs av cv2 lxml matplotlib mpi4py numpy.random onnx pillow_heif pooch rich
    ruamel"""
OURS = """cli.commands.train cli.darknet.groups compat diagnostics evaluation export graph.backward
    media.video.reader media.video.writer models.onnx offload serve tasks.faces train"""
LISTING = """
import atexit, sys
from cldarknet.__main__ import run
atexit.register(lambda: print(*sys.modules))
run()
"""


def test_a_photo_loads_nothing_that_only_other_work_needs(tmp_path, monkeypatch):
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE"):
        monkeypatch.delenv(name, raising=False)
    command = sys.executable, "-c", LISTING, "detect", SAMPLE_PHOTO, "--output", tmp_path
    printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    loaded = set(printed.splitlines()[-1].split())
    assert {"pyopencl", "cldarknet.tasks.detector"} <= loaded
    assert loaded & {*LIBRARIES.split(), *(f"cldarknet.{name}" for name in OURS.split())} == set()
