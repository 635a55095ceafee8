"""The loop, with made-up predictors and sinks."""

import threading
import time
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np
import pytest

from cldarknet import CldarknetError, Detections
from cldarknet.base.errors import EndOfRun
from cldarknet.formats.marks import Drawing, hash_text
from cldarknet.media.discovery import open_source
from cldarknet.stream.loop import Loop, Selection, frames_of
from cldarknet.stream.predictor import Predictor
from cldarknet.stream.recording import Destination, Recorder
from cldarknet.stream.sinks import Sink
from cldarknet.stream.zoning import Zoning
from tools.clips import LiveServer, number_of, numbered, write_clip

pytestmark = pytest.mark.usefixtures("workplace")
NOTHING = Detections(np.zeros((0, 4), "f4"), np.zeros(0, "f4"), np.zeros(0, "i4"), [])


def fail_at(number, place, wanted):
    if (number, place) == (20, wanted):
        raise CldarknetError("it broke")


@dataclass(frozen=True, kw_only=True)
class Reader(Predictor):
    """It gives each picture's number, or finds nothing."""

    device: object = field(default_factory=lambda: SimpleNamespace(max_buffer=2**30))
    names: tuple = ()
    gives_numbers: bool = False
    fails_in: str = ""
    seconds: float = 0
    sizes: list = field(default_factory=list)

    def submit(self, group, ahead):
        numbers = [number_of(picture.pixels) for picture in group]
        fail_at(numbers[0], "submitting", self.fails_in)
        self.sizes.append(len(group))

        def wait():
            time.sleep(self.seconds)
            fail_at(numbers[0], "waiting", self.fails_in)
            return numbers if self.gives_numbers else [NOTHING] * len(group)

        return wait


class Notes(Sink):
    def __init__(self, fails_in="", last=None):
        self.fails_in, self.last, self.results, self.errors = fails_in, last, [], []

    def start(self, predictions, stages):
        def check(prediction):
            fail_at(prediction.frame.index, "a stage", self.fails_in)
            return prediction

        return stages.map("checking", check, predictions, workers=2)

    def write(self, prediction):
        fail_at(prediction.frame.index, "writing", self.fails_in)
        self.results.append(prediction.result)
        if prediction.frame.index == self.last:
            raise EndOfRun

    def close(self, error):
        self.errors.append(error)


def clip(frames):
    write_clip(Path("a.mp4"), map(numbered, range(frames)))
    return open_source(Path("a.mp4"))


def test_any_kind_of_result_reaches_every_sink_in_order():
    sinks = Notes(), Notes()
    loop = Loop(Reader(batch=4, gives_numbers=True), Selection(stride=2), pytest.fail)
    assert loop.run([clip(30)], sinks)
    assert [(sink.results, sink.errors) for sink in sinks] == [([*range(0, 30, 2)], [None])] * 2


def test_a_sink_can_end_the_run():
    sink = Notes(last=3)
    assert not Loop(Reader(batch=1), Selection(), pytest.fail).run([clip(30)], [sink])
    assert (len(sink.results), list(map(type, sink.errors))) == (4, [EndOfRun])


@pytest.mark.parametrize("place", ["submitting", "waiting", "a stage", "writing"])
def test_an_error_in_any_stage_stops_the_others_and_leaves_a_video(place):
    source, threads = clip(300), threading.active_count()
    drawing = Drawing("out.mp4", False, "", lambda: hash_text(""))
    recorder = Recorder({source: Destination(lambda: "", drawing)}, pytest.fail)
    with pytest.raises(CldarknetError, match="it broke"):
        Loop(Reader(batch=1, fails_in=place), Selection(), pytest.fail).run(
            [source], [Notes(place), recorder]
        )
    assert threading.active_count() == threads
    with av.open("out.mp4") as file:
        numbers = [number_of(frame.to_ndarray(format="rgb24")) for frame in file.decode()]
    assert numbers[:20] == list(range(20))


def test_sinks_are_called_while_a_live_source_is_silent():
    class Impatient(Sink):
        def idle(self):
            raise EndOfRun

    with LiveServer() as server:
        server.is_up = False
        loop = Loop(Reader(batch=1), Selection(), pytest.fail)
        assert not loop.run([open_source(server.address)], [Impatient()])


def test_several_streams_share_batches():
    reader = Reader(batch=2, seconds=0.05)
    with LiveServer(rate=50) as one, LiveServer(rate=50, size=(96, 48)) as other:
        widths = {one.address: 128, other.address: 96}
        frames = list(frames_of(list(widths), reader, Selection(max_frames=30), Zoning()))
    assert sorted(frame.source for frame in frames) == sorted([*widths] * 30)
    assert all(frame.image.shape[1] == widths[frame.source] for frame in frames)
    assert 2 in reader.sizes
