"""Past each limit, the refusal takes under two seconds and 2 GB. At it, the input is taken."""

import os
import struct
import zlib

import pytest

from cldarknet.base import limits
from cldarknet.models.darknet.architecture import Architecture
from tests.support.builders import TINY_DETECTOR, cfg_text, write_model
from tests.support.cascades import write_cascade
from tests.support.isolated import printed_by

REFUSALS = """
import time
from pathlib import Path
from cldarknet import CldarknetError, Detector, FaceDetector, Network
from cldarknet.data.reader import read_dataset
from cldarknet.formats.data import read_data
from cldarknet.formats.annotations.yolo import read_yolo
from cldarknet.formats.lists import read_list
from cldarknet.kernels import tuning
from cldarknet.media.images.reader import read_image
from cldarknet.media.video.reader import VideoReader
from cldarknet.models.darknet.architecture import Architecture
from cldarknet.train.checkpoints import Checkpoints
from cldarknet.train.config import TrainConfig
from cldarknet.models.darknet.start import stored_arrays

def read_video(name):
    reader = VideoReader(f"file:{{name}}", name)
    if not list(reader.frames(None)):
        raise CldarknetError(reader.damage)

def refusal(call):
    start, message = time.process_time(), "it was taken"
    try:
        exec(call)
    except CldarknetError as error:
        message = str(error)
    return message, time.process_time() - start

print(json.dumps({{call: refusal(call) for call in {}}}))
"""

# The largest that is taken and, with `more`, one step beyond.
NETWORKS = {
    "layers": lambda more: cfg_text(" | ".join(["empty"] * (limits.MOST_LAYERS + more))),
    "sources": lambda more: cfg_text(
        "empty | route layers=" + "0," * (limits.MOST_LAYER_INPUTS + more)
    ),
    "input": lambda more: cfg_text("empty", limits.MOST_MAP_VALUES + more, 1, 1),
    "output": lambda more: cfg_text("upsample", limits.MOST_MAP_VALUES // 4 + more, 1, 1),
    "channels": lambda more: cfg_text(f"conv filters={limits.MOST_CHANNELS + more}"),
    "parameters": lambda more: cfg_text(
        "connected output=1024", limits.MOST_PARAMETERS // 1024 - 1 + more, 1, 1
    ),
    "window": lambda more: cfg_text(f"maxpool size={limits.LARGEST_WINDOW + more}"),
    "stride": lambda more: cfg_text(f"conv stride={limits.LARGEST_STRIDE + more}"),
    "anchors": lambda more: cfg_text(f"yolo classes=3 mask=0 num={limits.MOST_ANCHORS + more}"),
}

# Each call, and words of its refusal. Files called 5gb are that large.
CASES = {
    "cfg": ("Network('5gb', '')", "the limit is 4.0 MB"),
    "data": ("read_data('5gb')", "the limit is 4.0 MB"),
    "yaml": ("read_data('5gb.yaml')", "the limit is 4.0 MB"),
    "names": ("Detector(cfg='net.cfg', weights='', names='5gb')", "the limit is 4.0 MB"),
    "labels": ("raise CldarknetError(read_yolo(Path('5gb'), 1).problems[0].text)", "is 4.0 MB"),
    "tuning": ("tuning.read_tuning(Path('5gb'))", "the limit is 4.0 MB"),
    "list": ("read_list(Path('5gb'))", "the limit is 256.0 MB"),
    "coco": ("read_dataset('5gb.json')", "is too large: the limit is 2"),
    "xml": ("FaceDetector('5gb')", "the limit is 64.0 MB"),
    "weights": (
        "stored_arrays(Architecture('net.cfg'), '5gb.weights')",
        "left after the last layer",
    ),
    "resume": ("Checkpoints(Path(), '5gb').load_state(9)", "is damaged"),
    "picture": ("read_image('large.png')", "the limit is 268 megapixels"),
    "frame": ("read_video('large.png')", "large.png"),
    "cascade": ("FaceDetector('large.xml')", "from 3 to 128"),
    "size": ("Detector(size=32 * 10**6)", "the limit is"),
    "batch": ("TrainConfig(Architecture('batch.cfg'), 9)", "the limit is 65536"),
    **{kind: (f"Network('{kind}.cfg', '')", "the limit is") for kind in NETWORKS},
}


def black_png(side):
    """A whole, valid picture of one bit a pixel."""

    def chunk(kind, data):
        checksum = struct.pack(">I", zlib.crc32(kind + data))
        return struct.pack(">I", len(data)) + kind + data + checksum

    header = chunk(b"IHDR", struct.pack(">2I5B", side, side, 1, 0, 0, 0, 0))
    rows = chunk(b"IDAT", zlib.compress(bytes((1 + -(-side // 8)) * side), 1))
    return b"\x89PNG\r\n\x1a\n" + header + rows + chunk(b"IEND", b"")


@pytest.fixture(scope="module")
def refusals(tmp_path_factory):
    """Each call's message and seconds, from one process with capped memory."""
    folder = tmp_path_factory.mktemp("limits")
    write_model(folder, TINY_DETECTOR, "5gb")
    for name in ("5gb", "5gb.weights", "5gb.yaml", "5gb.json", "5gb_resume.npz"):
        (folder / name).touch()
        os.truncate(folder / name, 5 * 10**9)  # sparse, so it takes no room
    for kind, text in NETWORKS.items():
        (folder / f"{kind}.cfg").write_text(text(1))
    (folder / "net.cfg").write_text(TINY_DETECTOR)
    (folder / "batch.cfg").write_text(TINY_DETECTOR.replace("[net]", "[net]\nbatch=2000000000"))
    (folder / "large.png").write_bytes(black_png(int(limits.MOST_PIXELS**0.5) + 1))
    write_cascade(folder / "large.xml", window=(limits.LARGEST_CASCADE_WINDOW + 1, 9))
    return printed_by(REFUSALS.format([call for call, _ in CASES.values()]), folder)


@pytest.mark.parametrize("case", CASES)
def test_past_the_limit(refusals, case):
    call, words = CASES[case]
    message, seconds = refusals[call]
    assert words in message
    assert seconds < 2


@pytest.mark.parametrize("kind", NETWORKS)
def test_a_network_at_the_limit_is_taken(tmp_path, kind):
    (tmp_path / "net.cfg").write_text(NETWORKS[kind](0))
    assert Architecture(tmp_path / "net.cfg").layers
