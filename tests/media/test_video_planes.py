"""Which frames reach the device as planes, and when the host still makes their RGB."""

import pickle
import platform
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
import pytest
from av.filter import Graph

from cldarknet.media.video.file import Video
from cldarknet.media.video.pixels import FrameConverter
from cldarknet.stream.loop import Loop, Selection
from cldarknet.stream.recording import Destination, Recorder
from tests.reference.detection import rgb_of_planes
from tests.support.builders import random_pixels
from tests.support.commands import MODEL, records
from tools.clips import write_clip

pytestmark = pytest.mark.usefixtures("workplace")
# Elsewhere FFmpeg converts by tables, which round in another way.
LEVELS = 0 if platform.machine().lower() in ("x86_64", "amd64") else 3


def noise(layout="yuv420p", size=(70, 46), **tags):
    frame, random = av.VideoFrame(*size, layout), np.random.default_rng(0)
    for plane in frame.planes:
        plane.update(random.bytes(plane.buffer_size))
    for name, value in tags.items():
        setattr(frame, name, value)
    return frame


def image_of(frame, aspect=1):
    return FrameConverter().image(frame, aspect, None)


def assert_planes_hold_the_pixels(image):
    assert np.abs(rgb_of_planes(*image.planes).astype(int) - image.decode()).max() <= LEVELS


def clip(frames=12):
    write_clip(Path("a.mp4"), (random_pixels(96, 64, seed) for seed in range(frames)))
    return "a.mp4"


@pytest.mark.parametrize("layout", ["yuv420p", "yuvj420p", "nv12"])
@pytest.mark.parametrize("size", [(2, 2), (70, 46), (1282, 6)], ids=str)
def test_the_reference_converts_as_ffmpeg_does(layout, size):
    for colorspace in (1, 2, 5, 6):
        for color_range in (0, 1, 2):
            frame = noise(layout, size, colorspace=colorspace, color_range=color_range)
            assert_planes_hold_the_pixels(image_of(frame))


@pytest.mark.parametrize("color_range", [0, 1, 2])
def test_nv12_keeps_its_samples(color_range):
    frame = noise("nv12", color_range=color_range)
    samples, planes = frame.to_ndarray(), image_of(frame).planes
    assert np.array_equal(planes.y, samples[:46])
    assert np.array_equal(np.dstack((planes.u, planes.v)).reshape(23, 70), samples[46:])
    assert planes.is_full_range == (color_range == 2)


@pytest.mark.parametrize(
    ("codec", "layout"), [("libx264", "yuv420p"), ("mjpeg", "yuvj420p"), ("mpeg4", "yuv420p")]
)
def test_wherever_a_codec_sites_its_chroma(codec, layout):
    with av.open("a.mkv", "w") as file:
        video = file.add_stream(codec, 10, width=70, height=46, pix_fmt=layout)
        file.mux(video.encode(noise(layout)) + video.encode(None))
    (frame,) = Video.of_file(Path("a.mkv")).frames()
    assert_planes_hold_the_pixels(frame.image)


def test_rows_that_are_stored_from_the_bottom_up():
    graph = Graph()
    source = graph.add("buffer", "video_size=70x46:pix_fmt=yuv420p:time_base=1")
    graph.link_nodes(source, graph.add("vflip"), graph.add("buffersink")).configure()
    graph.vpush(noise())
    flipped = graph.vpull()
    assert flipped.planes[0].line_size < 0
    assert_planes_hold_the_pixels(image_of(flipped))


def test_other_frames_are_left_to_the_host():
    odd = noise(size=(71, 46)), noise(size=(70, 47))
    tagged = noise(colorspace=9), noise(color_trc=16), noise(color_trc=18)  # BT.2020, PQ and HLG
    layouts = map(noise, ("yuv422p", "yuv444p", "yuv420p10le", "yuva420p", "gray", "rgb24"))
    assert not any(image_of(frame).planes for frame in (*odd, *tagged, *layouts))
    assert not image_of(noise(), aspect=1.5).planes


@pytest.mark.parametrize(
    ("tile", "always_draw", "converted"), [(False, False, 0), (False, True, 12), (True, False, 12)]
)
def test_rgb_is_made_only_for_those_that_read_it(detector, tile, always_draw, converted):
    made = []

    class Watched(Video):
        def frames(self):
            for frame in super().frames():
                yield watched(frame)

    def watched(frame):
        def decode():
            made.append(frame.index)
            return frame.image.decode()

        return replace(frame, image=replace(frame.image, decode=decode))

    source = Watched.of_file(Path(clip()))
    recorder = Recorder({source: Destination(lambda: "")}, pytest.fail, always_draw)
    loop = Loop(detector.predictor(None, None, 5, tile, track=True), Selection(), pytest.fail)
    assert loop.run([source], [recorder])
    assert sorted(made) == list(range(converted))


def test_workers_convert_ahead_while_the_caller_uses_images(detector):
    is_ready = []
    for frame in detector.stream(clip(150), batch=1):
        is_ready.append(frame._picture._rgb is not None)
        if 10 <= frame.index < 70:
            assert frame.image is frame.image
    assert not any(is_ready[:11] + is_ready[120:])
    assert all(is_ready[60:70])


def test_boxes_do_not_depend_on_what_is_saved():
    unsaved = records(*MODEL, clip(), "--no-save")
    assert any(record["detections"] for record in unsaved)
    assert records(*MODEL, "a.mp4") == unsaved
    assert records(*MODEL, "a.mp4", "--blur", "--output", "blurred.mp4") == unsaved


def test_a_frame_outlives_its_stream_and_can_be_pickled(detector):
    frames = list(detector.stream(clip()))
    for frame, original in zip(frames, Video.of_file(Path("a.mp4")).frames(), strict=True):
        assert np.array_equal(pickle.loads(pickle.dumps(frame)).image, original.image.decode())
