"""Video files, made and read back with real encoders."""

import itertools
import signal
import struct
import sys
import threading
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from cldarknet import CldarknetError, Detector
from cldarknet.base.output import Kind
from cldarknet.cli.run.outputs import hasher
from cldarknet.formats.marks import Drawing
from cldarknet.media.video import reader as video_reader, writer as video_writer
from cldarknet.media.video.file import Video
from cldarknet.models.catalogue import MODELS
from cldarknet.stream.stages import Stages
from tests.reference.detection import rgb_of_planes
from tests.support.builders import assert_same_detections, random_pixels
from tests.support.commands import MODEL, names_in, records, run, start
from tests.support.faults import full_disk
from tools.clips import number_of, numbered, repeat_clip, write_clip

pytestmark = pytest.mark.usefixtures("workplace")
UNMARKED = "--thresh", "1"  # leaves the stripes readable


def make(name, times, codec="libx264", sound=None, prepare=lambda stream: None, pixels=None):
    """Numbered frames at `times`. `sound` is (codec, layout, rate): a beep from 1.0 to 1.2 s."""
    with av.open(f"file:{name}", "w") as file:
        step = Fraction(min(np.diff(times), default=1)).limit_denominator(30000)
        video = file.add_stream(codec, 1 / step)
        size = (numbered(0) if pixels is None else pixels).shape[:2]
        video.codec_context.height, video.codec_context.width = size
        prepare(video)
        if sound:
            audio, rate = file.add_stream(sound[0], sound[2], layout=sound[1]), sound[2]
            clock = np.arange(round((times[-1] + step) * rate)) / rate
            wave = np.sin(3000 * clock) * ((clock >= 1) & (clock < 1.2))
            piece = av.AudioFrame.from_ndarray(wave[None].astype("f4") / 2, "flt", "mono")
            piece.rate, piece.pts = rate, 0
            file.mux(audio.encode(piece) + audio.encode(None))
        for number, time in enumerate(times):
            frame = av.VideoFrame.from_ndarray(numbered(number) if pixels is None else pixels)
            frame.pts, frame.time_base = round(time / step), step
            file.mux(video.encode(frame))
        file.mux(video.encode(None))
    return name


def read(name):
    """The numbers of a file's frames, their times, and its length."""
    with av.open(f"file:{name}") as file:
        frames = list(file.decode(video=0))
        numbers = [number_of(frame.to_ndarray(format="rgb24")) for frame in frames]
        return numbers, [frame.time for frame in frames], file.duration / 1e6


def pictures(name):
    return [frame.image.decode() for frame in Video.of_file(Path(name)).frames()]


def steady(count, rate=10):
    return [Fraction(index) / rate for index in range(count)]


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("12:30 犬.mp4", "libx264"),
        ("a.MOV", "libx265"),
        ("a.webm", "libvpx-vp9"),
        ("a.avi", "libx264"),
        ("a.avi", "mpeg4"),
        ("a.ts", "libx264"),
        ("a.mkv", "ffv1"),
    ],
)
def test_every_frame_comes_out_in_order_and_on_time(name, codec):
    times = steady(40, Fraction(30000, 1001))
    listed = records(*MODEL, make(name, times, codec), *UNMARKED, "--batch", "3")
    assert [record["frame"] for record in listed] == list(range(40))
    assert np.allclose([record["time"] for record in listed], np.array(times, float), atol=1e-3)
    numbers, saved_times, length = read(f"predictions/{Path(name).stem}.mp4")
    assert numbers == list(range(40))
    assert np.allclose(saved_times, np.array(times, float), atol=1e-3)
    assert length == pytest.approx(40 / 29.97, abs=3e-3)


def test_the_output_suits_browsers():
    make("odd.mkv", steady(3), "ffv1", pixels=random_pixels(101, 57))
    run("detect", *MODEL, "odd.mkv", "--output", "out.mp4")
    with av.open("out.mp4") as file:
        codec = file.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt, codec.width, codec.height) == (
            "h264",
            "yuv420p",
            100,
            56,
        )
    data = Path("out.mp4").read_bytes()
    assert data.index(b"moov") < data.index(b"mdat")


def test_variable_rate_is_kept():
    times = [0, 0.02, 0.5, 0.52, 0.6, 3.0, 3.02]
    listed = records(*MODEL, make("a.mkv", times), *UNMARKED)
    assert np.allclose([record["time"] for record in listed], times)
    _, saved_times, length = read("predictions/a.mp4")
    assert np.allclose(saved_times, times)
    assert length == pytest.approx(read("a.mkv")[2], abs=1e-3)


def test_a_rate_is_stated_when_there_are_no_timestamps():
    result = run("detect", *MODEL, make("raw.h264", steady(20)))
    assert "no timestamps. Using 10 frames a second" in result.stderr
    assert read("predictions/raw.mp4")[2] == pytest.approx(2)


def test_time_goes_on_where_recordings_were_joined():
    Path("joined.ts").write_bytes(2 * Path(make("a.ts", steady(30))).read_bytes())
    times = [frame.time for frame in Detector(cfg=MODEL[0], weights=MODEL[1]).stream("joined.ts")]
    assert np.allclose(times, np.arange(60) / 10)


@pytest.mark.parametrize(
    ("name", "sound"),
    [
        ("a.mp4", ("aac", "stereo", 44100)),
        ("a.avi", ("pcm_s16le", "mono", 8000)),
        ("a.ts", ("ac3", "5.1", 48000)),
    ],
)
def test_sound_is_kept_in_step(name, sound):
    run("detect", *MODEL, make(name, steady(20), sound=sound))
    with av.open("predictions/a.mp4") as file:
        assert file.streams.audio[0].codec_context.name == "aac"
        wave = np.concatenate([piece.to_ndarray().sum(0) for piece in file.decode(audio=0)])
    beep = np.flatnonzero(np.abs(wave) > np.abs(wave).max() / 2) / 48000
    assert np.allclose([beep[0], beep[-1], len(wave) / 48000], [1, 1.2, 2], atol=0.04)


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_phones_turn_the_picture(degrees, mirror):
    pixels = np.kron(np.arange(8, dtype=np.uint8).reshape(2, 4, 1) * 30, np.ones((16, 16, 3), "u1"))
    make("a.mp4", [0], prepare=lambda s: s.set_display_rotation(degrees, mirror), pixels=pixels)
    expected = np.rot90(pixels, degrees // 90)[:, :: -1 if mirror else 1]
    assert np.abs(pictures("a.mp4")[0] - expected.astype(int)).mean() < 3


def test_pixels_are_made_square():
    def anamorphic(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(3, 2)

    assert pictures(make("a.mp4", [0], prepare=anamorphic))[0].shape == (64, 192, 3)


@pytest.mark.parametrize("width", [64, 1280])
def test_colours_survive_the_round_trip(width):
    """With no tag, small video is BT.601 and HD is BT.709, which is drawn on without converting."""
    red = av.VideoFrame.from_ndarray(np.full((64, width, 3), (200, 40, 90), np.uint8))
    planes = red.reformat(format="yuv420p", dst_colorspace="ITU709" if width > 64 else "ITU601")
    header = f"YUV4MPEG2 W{width} H64 F10:1 C420\nFRAME\n".encode()
    Path("a.y4m").write_bytes(header + planes.to_ndarray().tobytes())
    (frame,) = Video.of_file(Path("a.y4m")).frames()
    assert frame.image.planes.is_bt709 == (width > 64)
    run("detect", *MODEL, "a.y4m", *UNMARKED)
    for name in ("a.y4m", "predictions/a.mp4"):
        assert np.abs(pictures(name)[0] - np.array([200, 40, 90])).max() <= 4


def test_a_title_in_a_legacy_encoding():
    data = Path(make("a.avi", steady(3))).read_bytes()
    Path("a.avi").write_bytes(data.replace(b"Lavf", b"L\xe9vf"))
    assert len(records(*MODEL, "a.avi")) == 3


def test_each_frame_has_the_boxes_of_its_own_still(detector):
    write_clip(Path("a.mp4"), (random_pixels(96, 64, seed) for seed in range(23)))
    frames = list(detector.stream("a.mp4", batch=4))
    assert [(frame.source, frame.index) for frame in frames] == [("a.mp4", i) for i in range(23)]
    for frame, read in zip(frames, Video.of_file(Path("a.mp4")).frames(), strict=True):
        assert_same_detections(frame.detections, detector(rgb_of_planes(*read.image.planes)))


@pytest.mark.soak
def test_real_footage(shared):
    footage = "/usr/share/doc/opencv-doc/examples/data/vtest.avi"
    weights = str(shared("models/yolov4-tiny.weights"))
    listed = records("yolov4-tiny", weights, footage)
    assert len(listed) == len(read("predictions/vtest.mp4")[0]) == 795
    with av.open(footage) as file:
        for frame in itertools.islice(file.decode(video=0), 0, None, 53):
            frame.to_image().save("still.png")
            (still,) = records(str(MODELS["yolov4-tiny"].cfg), weights, "still.png", "--no-save")
            boxes = [entry["box"] for entry in listed[frame.pts]["detections"]]
            assert [entry["box"] for entry in still["detections"]] == boxes != []


def test_stride_and_max_frames():
    make("a.mp4", steady(20), sound=("aac", "mono", 48000))
    assert [r["frame"] for r in records(*MODEL, "a.mp4", "--stride", "7", *UNMARKED)] == [0, 7, 14]
    assert read("predictions/a.mp4") == ([0, 7, 14], [0, 0.7, 1.4], pytest.approx(2, abs=0.03))
    assert len(records(*MODEL, "a.mp4", "--stride", "2", "--max-frames", "3", *UNMARKED)) == 3
    assert read("predictions/a.mp4") == ([0, 2, 4], [0, 0.2, 0.4], pytest.approx(0.6, abs=0.03))


def test_a_folder_of_videos_and_pictures():
    Path("in").mkdir()
    make("in/a.mp4", steady(5))
    make("in/a.mkv", steady(3))
    Image.fromarray(random_pixels(9, 9)).save("in/b.png")
    result = run("detect", *MODEL, "in", "--save-labels", "--batch", "4", "--track")
    index = ["classes.txt", "obj.data", "obj.train.txt"]
    own = ["a", "a-2", "a-2.mp4", "a.mp4", "b.png", "b.txt", "drawn"]
    assert names_in("predictions") == sorted(own + index)
    frames = [f"00000{k}.{end}" for k in "012" for end in ("jpg", "txt")]
    assert names_in("predictions/a") == frames + index
    assert [read(f"predictions/{name}.mp4")[2] for name in ("a", "a-2")] == [0.3, 0.5]
    assert "in/a.mp4 at 0:00.00, frame 0: " in result.stdout
    assert "in/a.mp4, distinct objects: " in result.stdout
    assert "9 frames in" in result.stderr
    assert "a second, limited by" in result.stderr


def noisy_clip(name):
    with av.open(name, "w", options={"movflags": "faststart"} if "mp4" in name else {}) as file:
        stream = file.add_stream("libx264", 10, options={"g": "10"})
        stream.codec_context.width = stream.codec_context.height = 64
        for seed in range(60):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(random_pixels(64, 64, seed))))
        file.mux(stream.encode(None))
    return Path(name).read_bytes()


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_cut_off_file_gives_its_frames_and_says_where_it_ended(name, detector, caplog):
    data = noisy_clip(name)
    Path(name).write_bytes(data[: len(data) // 2])
    with av.open(name) as file:
        whole_packets = sum(bool(packet.size) and not packet.is_corrupt for packet in file.demux())
    message = run("detect", *MODEL, name, status=1).stderr
    assert f"{name} is cut off: it ends with frame {whole_packets - 1}, at 0:0" in message
    assert "of 0:06.00" in message
    assert len(read("predictions/a.mp4")[0]) == whole_packets > 20
    assert len(list(detector.stream(name))) == whole_packets
    assert "is cut off" in caplog.text


def test_damage_is_reported_from_its_earliest_time_to_its_latest():
    reader = video_reader.VideoReader(f"file:{make('a.mp4', steady(9))}", "a.mp4")
    list(reader.frames(None))
    for time in (0.4, 0.2, 0.7, 0.3):
        reader._fault(time)  # no file fixes this order, which depends on the decoder's threads
    assert "damaged near 0:00.20 to 0:00.70" in reader.damage
    reader.close()


def test_damage_in_the_middle_is_passed_over():
    data = bytearray(noisy_clip("a.mp4"))
    data[len(data) // 2 : len(data) // 2 + 4000] = bytes(4000)
    Path("a.mp4").write_bytes(data)
    assert "a.mp4 is damaged near 0:0" in run("detect", *MODEL, "a.mp4", status=1).stderr
    _, times, _ = read("predictions/a.mp4")
    assert len(times) > 45
    assert times[-1] == pytest.approx(5.9)


def test_what_is_no_video(detector):
    Path("cut.mp4").write_bytes(Path(make("a.mp4", steady(9))).read_bytes()[:900])
    Path("notes.nfo").write_text("some text\n" * 999)
    make("odd.avi", steady(3), "mpeg4")
    Path("odd.avi").write_bytes(Path("odd.avi").read_bytes().replace(b"FMP4", b"ZZZZ"))
    for name, message in {
        "cut.mp4": "has no index",
        "gone.mp4": "cannot read gone.mp4",
        "notes.nfo": "holds no video",
        "odd.avi": "needs a video codec",
    }.items():
        assert message in run("detect", *MODEL, name, status=1).stderr
        with pytest.raises(CldarknetError, match=message):
            detector.stream(name)
    assert not Path("predictions").exists()


def test_outputs_are_checked_before_any_work(monkeypatch):
    before = Path(make("a.mp4", steady(3))).read_bytes()
    make("b.mp4", steady(3))
    assert (
        "is an input" in run("detect", *MODEL, "a.mp4", "--output", ".", "--force", status=1).stderr
    )
    assert "a.mp4 exists" in run("detect", *MODEL, "b.mp4", "--output", "a.mp4", status=1).stderr
    assert "ends in .mp4" in run("detect", *MODEL, "a.mp4", "--output", "a.avi", status=2).stderr
    assert Path("a.mp4").read_bytes() == before
    monkeypatch.setattr(av, "codecs_available", {"aac"})
    result = run("detect", *MODEL, "a.mp4", status=1)
    assert "no libx264 encoder" in result.stderr
    assert "Using" not in result.stderr


def test_full_disk():
    Path("full.mp4").symlink_to("/dev/full")
    result = run(
        "detect", *MODEL, make("a.mp4", steady(99)), "--output", "full.mp4", "--force", status=1
    )
    assert "cannot write full.mp4: No space left" in result.stderr


@pytest.mark.parametrize("share", [0.5, 0.99999])
def test_a_disk_that_fills_keeps_the_earlier_video(share):
    command = "detect", *MODEL, make("a.mp4", steady(20), sound=("aac", "mono", 48000))
    run(*command)
    earlier = Path("predictions/a.mp4").read_bytes()
    with full_disk(int(share * len(earlier))):
        assert "cannot write predictions/a.mp4: File too large" in run(*command, status=1).stderr
    assert names_in("predictions") == ["a.mp4"]
    assert Path("predictions/a.mp4").read_bytes() == earlier


@pytest.mark.parametrize("room", range(8800, 9600, 100))
def test_a_recording_that_fills_the_disk_still_plays(room):
    source = Video.of_file(Path(make("a.mp4", steady(1))))
    list(source.frames())
    drawing = Drawing("live.mp4", False, "", hasher(source), Kind.LIVE)
    writer = video_writer.VideoWriter(drawing, source, (128, 64), live=True)
    frames = (av.VideoFrame.from_ndarray(numbered(number)) for number in itertools.count())
    with pytest.raises(CldarknetError, match=r"cannot write live\.mp4"), full_disk(room):
        list(map(writer.write, frames, itertools.count(0, 0.1)))
    writer.close(whole=False)
    assert len(numbers := [*map(number_of, pictures("live.mp4"))]) >= 10
    assert numbers == list(range(len(numbers)))


def test_a_stage_that_exits_leaves_no_reader_waiting():
    with Stages() as stages, pytest.raises(SystemExit):
        list(stages.map("leaving", sys.exit, [1, 2], workers=2))
    with Stages() as stages, pytest.raises(SystemExit):
        list(stages.map("leaving", sys.exit, [1, 2]))


def test_a_stream_that_begins_late_in_a_broadcast():
    """Before 19, PyAV then reads past the end of a table of its own, at the end of the file."""
    silent, loud = make("a.ts", steady(400)), make("b.ts", steady(20), sound=("mp2", "mono", 48000))
    Path("joined.ts").write_bytes(
        Path(loud).read_bytes().join([Path(silent).read_bytes() * 10] * 2)
    )
    reader = video_reader.VideoReader("file:joined.ts", "joined.ts")
    assert sum(1 for _ in reader.frames(None)) == 8020
    reader.close()


def test_frames_that_are_too_large():
    path, size = Path(make("a.avi", steady(1), "rawvideo")), struct.Struct("<ii").pack
    path.write_bytes(path.read_bytes().replace(size(128, 64), size(16300, 16300)))
    with pytest.raises(CldarknetError, match="too large: the limit is about 264 megapixels"):
        pictures(path)


def test_leaving_a_stream_early_stops_its_threads(detector):
    threads = threading.active_count()
    for frame in detector.stream(make("a.mp4", steady(300))):
        if frame.index == 3:
            break
    assert threading.active_count() == threads


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM], ids=["Ctrl-C", "terminate"])
def test_interruption_leaves_a_playable_file(stop):
    repeat_clip(Path(make("a.mp4", steady(100))), Path("long.mp4"), 200)
    with start("long.mp4", *UNMARKED) as process:
        assert '"frame": 29' in list(itertools.islice(process.stdout, 30))[-1]
        process.send_signal(stop)
        _, errors = process.communicate(timeout=30)
    assert process.returncode == 1
    assert "Traceback" not in errors
    numbers, _, length = read("predictions/long.mp4")
    assert 30 <= len(numbers) < 20000
    assert numbers == [index % 100 for index in range(len(numbers))]
    assert length == pytest.approx(len(numbers) / 10)
