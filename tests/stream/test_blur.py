"""--blur hides an object in every frame of a video, also in those where it is missed."""

import json
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from cldarknet import Detections
from cldarknet.base.resources import SAMPLE_PHOTO
from cldarknet.media.images.reader import read_image
from cldarknet.media.source import LazyImage, SourceFrame, VideoSource
from cldarknet.stream.hiding import Blur
from cldarknet.stream.sinks import Prediction
from cldarknet.stream.stages import Stages
from tests.support.builders import write_square_finder
from tests.support.commands import MODEL, names_in, run
from tools.clips import LiveServer, write_clip

pytestmark = pytest.mark.usefixtures("workplace")
RATE = 10
# Stripes, which a blur wipes out and an encoder keeps.
GROUND = np.broadcast_to(np.uint8([0, 0, 90, 90] * 64)[:, None], (128, 256, 3))


def detail(pixels):
    return np.abs(np.diff(pixels.astype(int), axis=1)).mean()


def saved(path):
    with av.open(path) as file:
        return [frame.to_ndarray(format="rgb24") for frame in file.decode(video=0)]


def found_in(*command):
    lines = run(*command, "--blur", "--json", "-").stdout.splitlines()
    return [bool(json.loads(line)["detections"]) for line in lines]


@pytest.mark.parametrize("options", [[], ["--track"]])
def test_a_moving_face_is_hidden_before_it_is_found_and_through_misses(options):
    head = read_image(SAMPLE_PHOTO)[40:190:2, 150:300:2]
    missed = {*range(5), *range(14, 18), *range(26, 29), 39}
    frames, faces = [], []
    for step in range(40):
        left, top = 20 + 6 * step, 70 + round(25 * np.sin(step / 5))
        frames.append(np.tile(GROUND, (2, 2, 1))[:240, :480].copy())
        frames[-1][top : top + 75, left : left + 75] = head[:: -1 if step in missed else 1]
        faces.append(np.s_[top + 13 : top + 61, left + 13 : left + 61])
    write_clip(Path("a.mp4"), frames, RATE)
    assert found_in("faces", "a.mp4", *options) == [step not in missed for step in range(40)]
    for clean, blurred, face in zip(frames, saved("predictions/a.mp4"), faces, strict=True):
        quarters = (np.s_[y : y + 24, x : x + 24] for y in (0, 24) for x in (0, 24))
        assert all(detail(blurred[face][one]) < detail(clean[face][one]) / 4 for one in quarters)
        is_far = np.ones((240, 480), bool)
        is_far[tuple(np.s_[max(side.start - 72, 0) : side.stop + 72] for side in face)] = False
        assert np.abs(blurred.astype(int) - clean)[is_far].max() < 40


def test_a_face_that_walks_in_and_out_unseen_is_followed_by_its_pixels():
    head = read_image(SAMPLE_PHOTO)[40:190:2, 150:300:2]
    lefts = [*range(20, 146, 14), *[146] * 4, *range(160, 286, 14)]
    ground = np.random.default_rng(0).integers(100, 130, (120, 384, 3), np.uint8)
    frames = [ground.copy() for _ in lefts]
    for frame, left in zip(frames, lefts, strict=True):
        turned = Image.fromarray(head).rotate(0 if left == 146 else 40, fillcolor=(115,) * 3)
        frame[20:95, left : left + 75] = turned
    write_clip(Path("a.mp4"), frames, RATE)
    assert found_in("faces", "a.mp4") == [left == 146 for left in lefts]
    for clean, blurred, left in zip(frames, saved("predictions/a.mp4"), lefts, strict=True):
        face = np.s_[33:81, left + 13 : left + 61]
        assert detail(blurred[face]) < detail(clean[face]) / 3


def squares(*paths):
    """Each path has, for each frame, None or a square's (left, top, whether it can be found)."""
    write_square_finder()
    frames = [GROUND.copy() for _ in paths[0]]
    for path in paths:
        for frame, place in zip(frames, path, strict=True):
            if place and place[2]:
                frame[place[1] : place[1] + 16, place[0] : place[0] + 16] = 255
    write_clip(Path("a.mp4"), frames, RATE)
    visible = [any(place and place[2] for place in places) for places in zip(*paths, strict=True)]
    assert found_in("detect", *MODEL, "a.mp4", "--nms", ".1") == visible
    return saved("predictions/a.mp4")


def is_hidden(frame, left, top):
    """The rows above and below a square have their stripes even where it is white."""
    rows = frame[top - 2 : top + 18, left : left + 16].astype(int)
    return np.percentile(np.abs(np.diff(rows, 2, axis=1)), 80, axis=(1, 2)).max() < 30


def test_from_a_second_before_to_a_second_after_and_no_longer():
    frames = squares([(100, 50, 20 <= step < 25) for step in range(50)])
    assert [is_hidden(frame, 100, 50) for frame in frames] == [10 <= k < 35 for k in range(50)]


def test_through_a_long_miss():
    path = [(100 + step // 4, 50, not 3 <= step < 90) for step in range(95)]
    frames = squares(path)
    assert all(is_hidden(frame, *place[:2]) for frame, place in zip(frames, path, strict=True))
    assert not any(is_hidden(frame, 200, 50) for frame in frames)


def test_through_a_long_miss_in_frames_so_large_that_few_can_wait():
    source, pixels = VideoSource("", ""), np.broadcast_to(np.uint8(0), (4320, 7680, 3))
    box = Detections(np.float32([[900, 900, 990, 990]]), np.ones(1), np.zeros(1), ["face"])
    taken = []

    def frames():
        for step in range(95):
            taken.append(step)
            frame = SourceFrame(source, step, step / RATE, LazyImage(lambda: pixels))
            yield Prediction(frame, frame.image.picture(), box[: 0 if 3 <= step < 90 else 1])

    with Stages() as stages:
        for found in Blur([source]).start(frames(), stages):
            assert len(taken) < found.frame.index + 30
            assert any(max(one[:2]) < 900 and min(one[2:]) > 990 for one in found.hidden)
    assert found.frame.index == 94


@pytest.mark.parametrize(
    "path",
    [
        [(10 + 20 * step, 50, 3 <= step < 9 and step != 6) for step in range(12)],
        [(150 - 8 * abs(step - 12), 50, not 8 <= step < 17) for step in range(25)],
        [(10 + 5 * step, 20 + 2 * step, not 5 <= step < 35) for step in range(40)],
    ],
    ids=["faster than its own size", "turning back unseen", "moving on unseen"],
)
def test_however_it_moves(path):
    for frame, (left, top, _) in zip(squares(path), path, strict=True):
        assert is_hidden(frame, left, top)


def test_a_neighbour_that_appears_does_not_uncover_one_that_is_missed():
    first, second = ([(x, 50, (step < 15) == (x == 100)) for step in range(30)] for x in (100, 130))
    for frame in squares(first, second)[5:25]:
        assert is_hidden(frame, 100, 50)
        assert is_hidden(frame, 130, 50)


def test_one_video_hides_nothing_in_the_next():
    squares([(100, 50, True)] * 3)
    write_clip(Path("b.mp4"), [GROUND.copy()] * 3, RATE)
    Image.fromarray(GROUND).save("c.png")
    assert found_in("detect", *MODEL, "a.mp4", "c.png", "b.mp4") == [True] * 3 + [False] * 4
    assert not any(is_hidden(frame, 100, 50) for frame in saved("predictions/b.mp4"))
    assert np.array_equal(read_image("predictions/c.png"), GROUND)


def test_the_frames_that_go_with_labels_are_blurred_too():
    squares([(100, 50, step == 2) for step in range(4)])
    run("detect", *MODEL, "a.mp4", "--blur", "--save-labels", "--output", "set")
    pictures = sorted(Path("set/a").glob("*.jpg"))
    assert [is_hidden(read_image(path), 100, 50) for path in pictures] == [True] * 4


def test_a_live_source_is_held_back_to_hide_what_comes():
    """The server's stripes spell its frame's number, and white ones are taken for squares."""
    write_square_finder()
    with LiveServer(rate=RATE, size=(256, 128)) as server:
        options = "--max-frames", "24", "--output", "out/", "--json", "-"
        lines = run("detect", *MODEL, server.address, "--blur", *options).stdout.splitlines()
    records, (name,) = [json.loads(line) for line in lines], names_in("out")
    frames = saved(f"out/{name}")
    assert len(frames) == len(records) == 24
    checked = 0
    for frame, record in zip(frames, records, strict=True):
        near = (one for one in records if abs(one["time"] - record["time"]) <= 1)
        for found in (found for one in near for found in one["detections"]):
            left, top, right, bottom = map(int, found["box"])
            steps = np.abs(np.diff(frame[top:bottom, left:right].astype(int), axis=1))
            # Stripes meet at every 16th column. Elsewhere a step is the seam of two blurred areas.
            assert steps[:, (15 - left) % 16 :: 16].max() < 128
            checked += 1
    assert checked
