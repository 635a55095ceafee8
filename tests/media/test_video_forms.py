"""Video as it really comes: pauses and joints, many tracks, fields, alpha and deep samples."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from av.filter import Graph

from cldarknet.media.video.file import Video
from cldarknet.media.video.reader import VideoReader
from tests.support.commands import MODEL, names_in, records, run
from tools.clips import number_of, numbered

pytestmark = pytest.mark.usefixtures("workplace")
UNMARKED = "--thresh", "1"
STEADY = np.arange(20) / 10
WRAP = 2**33 / 90000
DEFAULT = av.stream.Disposition.default


def write(name, frames, times=STEADY, codec="libx264", sounds=(), cues=(), **settings):
    """Each of `sounds` is a layout, tags and pieces of 0.1 s, as (time, pitch). 0 is silence."""
    options = {"mpegts_copyts": "1"} if name.endswith(".ts") else {}
    with av.open(name, "w", options=options) as file:
        video = file.add_stream(codec, 10, width=frames[0].width, height=frames[0].height)
        for key, value in settings.items():
            setattr(video.codec_context, key, value)
        tracks = [
            file.add_stream("pcm_s16le" if "mkv" in name else "aac", 48000, layout=s[0])
            for s in sounds
        ]
        packets = []
        for track, (layout, tags, pieces) in zip(tracks, sounds, strict=True):
            track.metadata.update(tags)
            track.disposition = DEFAULT if track is tracks[-1] else 0
            for time, pitch in pieces:
                wave = np.sin(2 * np.pi * pitch * np.arange(4800) / 48000, dtype="f4") / 4
                waves = np.repeat(wave, track.layout.nb_channels)[None]
                piece = av.AudioFrame.from_ndarray(waves, "flt", layout)
                piece.rate, piece.pts, piece.time_base = (
                    48000,
                    round(time * 48000),
                    Fraction(1, 48000),
                )
                packets += track.encode(piece)
            packets += track.encode(None)
        if cues:
            subtitles = file.add_mux_stream(cues[0], time_base=Fraction(1, 1000))
            subtitles.metadata["language"] = "deu"
        for start, length, text in cues[1:]:
            packets.append(packet := av.Packet(text.encode()))
            packet.stream, packet.time_base = subtitles, Fraction(1, 1000)
            packet.pts, packet.dts, packet.duration = start, start, length
        for frame, time in zip(frames, times, strict=False):
            frame.pts, frame.time_base = round(time * 10), Fraction(1, 10)
            packets += video.encode(frame)
        packets += video.encode(None)
        file.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
    return name


def counting(count=20, size=(128, 64)):
    return [av.VideoFrame.from_ndarray(numbered(number, size)) for number in range(count)]


def beeping(times, at, pitch=440, layout="stereo", **tags):
    return layout, tags, [(time, pitch if index == at else 0) for index, time in enumerate(times)]


def joined(name, *parts):
    Path(name).write_bytes(b"".join(Path(part).read_bytes() for part in parts))
    return name


def source_frames(name):
    return list(Video.of_file(Path(name)).frames())


def times_of(name):
    return np.array([frame.time for frame in source_frames(name)])


def pictures(name):
    return np.array([frame.image.decode() for frame in source_frames(name)], int)


def saved(name, output="out.mp4"):
    """The warnings."""
    lines = run("detect", *MODEL, name, *UNMARKED, "--output", output).stderr.splitlines()
    return [line for line in lines if line.startswith("Warning")]


def sound_of(name, track=0):
    """Its first channel."""
    with av.open(name) as file:
        return np.hstack(
            [np.frombuffer(p.planes[0], "f4", p.samples) for p in file.decode(audio=track)]
        )


def beeps(name):
    """When each begins, by the count of samples."""
    loud = np.flatnonzero(abs(sound_of(name)) > 0.1) / 48000
    return loud[np.diff(loud, prepend=-1) > 0.3]


def test_a_pause_is_kept(detector):
    times = STEADY + 30 * (STEADY >= 1)
    write("a.ts", counting(), times + 1)
    assert [record["time"] for record in records(*MODEL, "a.ts")] == pytest.approx(times)
    assert [frame.time for frame in detector.stream("a.ts")] == pytest.approx(times)
    assert saved("a.ts") == []
    assert times_of("out.mp4") == pytest.approx(times)
    assert list(map(number_of, pictures("out.mp4"))) == list(range(20))
    run("detect", *MODEL, "a.ts", "--max-frames", "11", "--output", "out.mp4")
    with av.open("out.mp4") as file:
        assert file.duration == 31_100_000


@pytest.mark.parametrize("is_joined", [False, True])
def test_sound_is_in_step_after_a_pause(is_joined):
    """Where a recorder appends to its file, the count of packets breaks too."""
    times = 1 + STEADY + 12 * (STEADY >= 1)
    if is_joined:
        write("1.ts", counting(), times[:10], sounds=[beeping(times[:10], None)])
        write("2.ts", counting(), times[10:], sounds=[beeping(times[10:], 5)])
        joined("a.ts", "1.ts", "2.ts")
    else:
        write("a.ts", counting(), times, sounds=[beeping(times, 15, layout="7.1")])
    assert saved("a.ts") == []
    assert times_of("out.mp4")[15] == pytest.approx(13.5, abs=0.03)
    assert beeps("out.mp4") == pytest.approx([times_of("out.mp4")[15]], abs=0.03)


def test_a_pause_longer_than_a_frame_of_mp4_can_last():
    times = STEADY + 20 * 3600 * (STEADY >= 1)
    assert saved(write("a.mkv", counting(), times)) == []
    assert times_of("out.mp4")[-10:] == pytest.approx(times[-10:])


@pytest.mark.parametrize(
    ("first", "second", "count", "pause"),
    [
        (1, 1, 5, 0),  # shorter than timestamps may be shuffled
        (500, 1, 20, 0),  # FFmpeg takes this for a clock that wrapped
        (50000, 1, 20, 0),
        (1, 50000, 20, 49997),
        (WRAP - 1, 1, 20, 0),
        (WRAP - 12, 20, 20, 30),
    ],
)
def test_joints_and_clocks_that_wrap(first, second, count, pause):
    steps = STEADY[:count]
    parts = [write(f"{i}.ts", counting(), steps + t) for i, t in enumerate((first, second))]
    expected = [*steps, *(steps + count / 10 + pause)]
    assert times_of(joined("a.ts", *parts)) == pytest.approx(expected, abs=0.05)


def test_sound_that_ends_early_is_in_step_after_each_joint():
    write("1.ts", counting(), STEADY + 1, sounds=[beeping(STEADY[:14] + 1, 5)])
    assert saved(joined("a.ts", *["1.ts"] * 3)) == []
    assert beeps("out.mp4") == pytest.approx(times_of("out.mp4")[5::20], abs=0.05)


@pytest.mark.parametrize("error", [40, 3, -40])
@pytest.mark.parametrize("kind", [0xE0, 0xC0], ids=["picture", "sound"])
def test_one_damaged_timestamp_moves_nothing(kind, error):
    times = np.arange(40) / 10 + 100
    write("a.ts", counting(40), times, sounds=[beeping(times, 35)], max_b_frames=0)
    expected, data = times_of("a.ts"), bytearray(Path("a.ts").read_bytes())
    starts = [i for i in range(len(data)) if data.startswith(bytes([0, 0, 1, kind]), i)]
    place = starts[len(starts) // 2] + 10  # the middle 15 bits of its time, and a marker
    bits = int.from_bytes(data[place : place + 2], "big") + 2 * round(error * 90000 / 2**15)
    data[place : place + 2] = bits.to_bytes(2, "big")
    Path("a.ts").write_bytes(data)
    saved("a.ts")
    assert times_of("out.mp4")[1:] == pytest.approx(expected[1:], abs=1e-3)
    assert beeps("out.mp4") == pytest.approx([expected[35]], abs=0.03)


def test_lost_packets_are_still_damage():
    data = Path(write("a.ts", counting(), STEADY + 1)).read_bytes()
    middle = len(data) // 376 * 188
    Path("a.ts").write_bytes(data[:middle] + data[middle + 4 * 188 :])
    assert "a.ts is damaged near 0:0" in run("detect", *MODEL, "a.ts", status=1).stderr


@pytest.mark.parametrize(
    ("second", "mark", "pause"),
    [(33, "", 30), *((second, "#EXT-X-DISCONTINUITY", 0) for second in (33, 6, 1))],
)
def test_a_playlist_says_which_jumps_are_joints(second, mark, pause, file_server, detector, caplog):
    write("1.ts", counting(), STEADY + 1)
    write("2.ts", counting(), STEADY + second)
    lines = f"#EXTM3U #EXT-X-TARGETDURATION:32 #EXTINF:{2 + pause}, 1.ts {mark} #EXTINF:2, 2.ts"
    Path("a.m3u8").write_text("\n".join([*lines.split(), "#EXT-X-ENDLIST\n"]))
    times = [frame.time for frame in detector.stream(f"{file_server}/a.m3u8")]
    assert times == pytest.approx([*STEADY, *(STEADY + 2 + pause)])
    assert caplog.text == ""


def test_a_live_clock_cannot_jump_far_ahead_of_the_hosts():
    reader = VideoReader(f"file:{write('a.ts', counting(), STEADY + 30 * (STEADY >= 1))}", "a")
    reader.is_live = True
    assert [time for time, _ in reader.frames(None)] == pytest.approx(STEADY)
    reader.close()


def test_every_sound_track_is_kept():
    sounds = (
        beeping(STEADY, 5, 440, language="eng"),
        beeping(STEADY, 5, 880, "5.1", language="fra", title="Commentary"),
    )
    assert saved(write("a.mp4", counting(), sounds=sounds)) == []
    with av.open("out.mp4") as file:
        found = [(s.language, s.layout.name, s.disposition) for s in file.streams.audio]
        assert "Commentary" in file.streams.audio[1].metadata.values()
    assert found == [("eng", "stereo", 0), ("fra", "5.1", DEFAULT)]
    for track, pitch in enumerate((440, 880)):
        spectrum = abs(np.fft.rfft(sound_of("out.mp4", track)[:48000]))
        assert spectrum.argmax() == pytest.approx(pitch, abs=2)


def with_late_sound(first, second):
    """Sound from 12 s to 14 s, where FFmpeg does not look on opening, with a beep at 13 s."""
    silent = write("a.ts", counting(120), first + np.arange(120) / 10)
    loud = write("b.ts", counting(), second + STEADY, sounds=[beeping(second + STEADY, 10)])
    padding = b"\x47\x1f\xff\x10".ljust(188, b"\xff") * 3000
    Path("c.ts").write_bytes(padding + Path(write("c.ts", counting(), 1 + STEADY)).read_bytes())
    return joined("late.ts", silent, loud, "c.ts")


@pytest.mark.parametrize(("first", "second"), [(1, 13), (1, 1), (500, 1)])
def test_sound_that_begins_late_is_kept(first, second):
    assert saved(with_late_sound(first, second)) == []
    assert beeps("out.mp4") == pytest.approx([13], abs=0.1)
    np.testing.assert_allclose(times_of("out.mp4"), np.arange(160) / 10, atol=0.05)


def test_sound_that_comes_back_after_a_silent_recording_is_in_step():
    loud = write("b.ts", counting(), 1 + STEADY, sounds=[beeping(1 + STEADY, 10)])
    saved(joined("all.ts", loud, write("a.ts", counting(120), 1 + np.arange(120) / 10), loud))
    assert beeps("out.mp4") == pytest.approx([1, 15], abs=0.1)


def test_the_last_piece_of_a_short_sound_stays_with_the_others():
    """FFmpeg holds it back until the file ends."""
    saved(write("a.ts", counting(120), 1 + np.arange(120) / 10, sounds=[beeping(1 + STEADY, 10)]))
    assert len(sound_of("out.mp4")) < 2.5 * 48000


def test_late_sound_from_a_server_is_named(file_server):
    (warning,) = saved(f"{file_server}/{with_late_sound(1, 13)}")
    assert "has a sound track that begins in the middle" in warning


def test_subtitles_are_kept():
    cues = "subrip", (200, 800, "Grüß dich"), (600, 900, "Hallo")
    assert saved(write("a.mkv", counting(), cues=cues)) == []
    with av.open("out.mp4") as file:
        assert file.streams.subtitles[0].language == "deu"
        shown = [
            (float(p.pts * p.time_base), float(p.duration * p.time_base), cue.dialogue.decode())
            for p in file.demux(subtitles=0)
            if p.size > 2
            for cue in p.decode()
        ]
    assert shown == [(0.2, 0.4, "Grüß dich"), (0.6, 0.4, "Grüß dich\nHallo"), (1, 0.5, "Hallo")]


def test_a_blurred_copy_has_no_subtitles():
    write("a.mkv", counting(), cues=("subrip", (200, 800, "GPS 48.1, 11.6")))
    assert "blurred copy" in run("detect", *MODEL, "a.mkv", "--blur", "--output", "out.mp4").stderr
    with av.open("out.mp4") as file:
        assert not file.streams.subtitles


def test_subtitles_end_with_the_last_frame_that_is_saved():
    write("a.mkv", counting(), cues=("subrip", (200, 1700, "Hallo")))
    run("detect", *MODEL, "a.mkv", "--max-frames", "5", "--output", "out.mp4")
    with av.open("out.mp4") as file:
        assert (len(file.streams.subtitles), file.duration) == (1, 500_000)


def test_what_cannot_be_kept_is_named():
    sounds = beeping(STEADY, 5, layout="hexadecagonal"), beeping(STEADY, 5, language="fra")
    data = Path(write("a.mkv", counting(), sounds=sounds, cues=["dvd_subtitle"])).read_bytes()
    Path("a.mkv").write_bytes(b"A_XYZ/INT/LIT".join(data.rsplit(b"A_PCM/INT/LIT", 1)))
    assert saved("a.mkv") == [
        "Warning: a.mkv's sound track 2 (fra) is left out: this PyAV cannot decode it.",
        "Warning: a.mkv's subtitle track 1 (deu) is left out: it is pictures, not text.",
        "Warning: a.mkv's sound track 1 is mixed down from 16 channels to 7.1.",
    ]


def test_closed_captions_are_named():
    data, picture = Path(write("a.h264", counting(3))).read_bytes(), b"\0\0\1\x65"
    captions = b"\0\0\1\6\4\x0e\xb5\0\x31GA94\3\x41\xff\xfc\x94\x20\xff\x80"
    Path("a.h264").write_bytes(data.replace(picture, captions + picture, 1))
    assert "a.h264's closed captions are left out" in saved("a.h264")[-1]


def test_a_second_picture_track_is_named(caplog):
    with av.open("a.mkv", "w") as file:
        for stream in [file.add_stream("ffv1", 10, width=128, height=64) for _ in range(2)]:
            file.mux(stream.encode(counting(1)[0]) + stream.encode(None))
    assert len(source_frames("a.mkv")) == 1
    assert "a.mkv has 2 picture tracks. Only number 1 is searched" in caplog.text


@pytest.mark.parametrize(
    ("size", "aspect", "named", "inner"),
    [
        ((324, 576), 1, "324x576", (162, 288)),
        ((192, 144), 1, "192x144", (384, 288)),
        ((384, 288), Fraction(4, 3), "512x288", (384, 216)),
    ],
)
def test_frames_keep_their_proportions(size, aspect, named, inner):
    def white(width, height):
        return [av.VideoFrame.from_ndarray(np.full((height, width, 3), 255, "u1"))] * 5

    write("1.ts", white(384, 288), STEADY + 1)
    write("2.ts", white(*size), STEADY + 1.5, sample_aspect_ratio=Fraction(aspect))
    (warning,) = saved(joined("a.ts", "1.ts", "2.ts"))
    assert f"a.ts changes size from 384x288 to {named} at 0:00.50" in warning
    lit = pictures("out.mp4")[..., 1] > 128
    assert [(f.any(0).sum(), f.any(1).sum()) for f in lit] == [(384, 288)] * 5 + [inner] * 5


def test_a_video_too_large_for_the_encoder():
    write("wide.mkv", counting(2, (20000, 64)), codec="ffv1")
    write("a.mp4", counting(2))
    counting(1)[0].to_image().save("b.png")
    result = run("detect", *MODEL, "wide.mkv", "a.mp4", "b.png", "--output", "out/", status=1)
    assert "is 20000x64, and the H.264 encoder's limit is 16384" in result.stderr
    assert names_in("out") == ["a.mp4", "b.png"]


def woven(order):
    """A bar that moves by 8 pixels from each field to the next."""
    graph, frames = Graph(), []
    graph.link_nodes(
        graph.add("buffer", "video_size=128x64:pix_fmt=rgb24:time_base=1"),
        graph.add("setfield", order),
        graph.add("buffersink"),
    ).configure()
    for left in range(8, 104, 16):
        pixels, first = np.zeros((64, 128, 3), np.uint8), int(order == "bff")
        pixels[first::2, left : left + 8] = pixels[1 - first :: 2, left + 8 : left + 16] = 255
        graph.push(av.VideoFrame.from_ndarray(pixels))
        frames.append(graph.pull())
    return frames


@pytest.mark.parametrize(
    ("name", "codec", "order", "settings"),
    [
        ("a.mp4", "libx264", "tff", {"options": {"flags": "+ildct+ilme"}}),
        ("a.ts", "mpeg2video", "bff", {"options": {"flags": "+ildct+ilme"}}),
        pytest.param(
            *("a.mkv", "libx265", "prog", {"field_order": 2}),
            marks=pytest.mark.skipif(av.__version__ < "18.1", reason="PyAV gives no field order"),
        ),
    ],
)
def test_interlaced_video_is_made_whole(name, codec, order, settings):
    assert saved(write(name, woven(order), codec=codec, **settings)) == []
    for video in (name, "out.mp4"):
        assert times_of(video) == pytest.approx(STEADY[:6])
        for left, lit in zip(range(8, 104, 16), pictures(video)[:, 4:-4, :, 1] > 128, strict=True):
            assert (lit == np.isin(range(128), range(left, left + 8))).all()


def test_fine_lines_in_progressive_video_stay():
    lit = pictures(write("a.mp4", woven("prog")))[0, :, :, 1] > 128
    assert lit[:, 12].tolist() == [True, False] * 32


@pytest.mark.parametrize(
    ("name", "codec", "layout"),
    [
        ("a.mov", "prores_ks", "yuva444p10le"),
        ("a.webm", "libvpx-vp9", "yuva420p"),
        ("a.mov", "png", "rgba"),
        ("a.mov", "png", "rgba64be"),
        ("a.mov", "png", "ya16be"),
        ("a.mov", "qtrle", "argb"),
        ("a.mkv", "ffv1", "bgra"),
    ],
)
def test_what_alpha_erased_is_white(name, codec, layout):
    rgba = np.full((3, 64, 128, 4), (60, 60, 60, 255), np.uint8)
    rgba[0, ..., 3] = rgba[1:, :, :64, 3] = 0
    rgba[:, :, 96:, :3] = 200
    write(name, [av.VideoFrame.from_ndarray(f, "rgba") for f in rgba], codec=codec, pix_fmt=layout)
    saved(name)
    for video in (name, "out.mp4"):
        expected = [[255, 255, 255], [255, 60, 200], [255, 60, 200]]
        assert abs(pictures(video)[:, 32, [30, 80, 120], 1] - expected).max() <= 4


def test_a_screen_grabbers_unused_byte_is_no_alpha():
    frame = av.VideoFrame.from_ndarray(np.full((64, 64, 4), (60, 60, 60, 0), np.uint8), "bgra")
    assert (pictures(write("a.avi", [frame], codec="rawvideo", pix_fmt="bgra")) == 60).all()


RAMP = np.tile(np.arange(256, dtype=np.uint16), (32, 1))


def deep(layout, *frames):
    frames = [np.dstack([f] * 3) if "gray" not in layout else f for f in frames]
    made = [av.VideoFrame.from_ndarray(frame, layout) for frame in frames]
    return pictures(write("a.mkv", made, codec="ffv1", pix_fmt=layout))[..., 1]


@pytest.mark.parametrize(
    ("layout", "factor", "offset"),
    [
        *(("gray16le", factor, 0) for factor in (4, 16, 64, 257)),
        ("gray16le", 4, 29000),
        ("gray12le", 16, 0),
        ("gray14le", 2, 7000),
        ("gbrp16le", 16, 0),
    ],
)
def test_deep_samples_fill_the_range(layout, factor, offset):
    assert abs(deep(layout, RAMP * factor + offset)[0] - RAMP).max() <= 2


def test_levels_hold_from_frame_to_frame():
    warm, cooler = deep("gray16le", RAMP * 4 + 29000, RAMP.clip(0, 150) * 4 + 29000)
    assert (cooler[:, :150] == warm[:, :150]).all()
    assert warm.max() == 255


def test_a_fade_in_ordinary_deep_video_stays_dark():
    assert deep("gbrp16le", RAMP * 255, RAMP * 15)[1].max() == 15
