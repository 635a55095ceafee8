"""`--show` on a virtual screen, in the same process as PyAV."""

import os
import shlex
import subprocess
import time
from contextlib import ExitStack, nullcontext
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from PIL import Image, ImageGrab

from cldarknet.base.errors import EndOfRun
from cldarknet.media.drawing import class_colour
from cldarknet.media.window import Windows
from tests.support.builders import write_square_finder
from tests.support.commands import start
from tests.support.sweeps import sweep
from tools.clips import repeat_clip, write_clip

pytestmark = pytest.mark.usefixtures("workplace")
TEAL = np.full((360, 640, 3), (0, 110, 110), np.uint8)


@pytest.fixture
def screen(monkeypatch):
    """With no window manager, OpenCV's Qt leaves one window in ten or twenty unpainted."""
    with ExitStack() as stack:

        def lines_of(command):
            process = subprocess.Popen(shlex.split(command), stdout=subprocess.PIPE, text=True)
            stack.enter_context(process)
            stack.callback(process.terminate)
            return map(str.strip, process.stdout)

        number = next(lines_of("Xvfb -displayfd 1 -screen 0 1280x800x24 -nolisten tcp -noreset"))
        monkeypatch.setenv("DISPLAY", f":{number}")
        assert "up" in lines_of("openbox --startup 'echo up'")
        yield


def near(pixels, colour):
    return np.abs(pixels - np.array(colour, int)).max(axis=2) < 12


def screenshot_when(is_ready):
    for _ in range(300):
        pixels = np.asarray(ImageGrab.grab(xdisplay=os.environ["DISPLAY"]))
        if is_ready(pixels):
            return pixels
        time.sleep(0.1)
    Image.fromarray(pixels).save("screen.png")
    pytest.fail(f"the window did not show what it should; see {Path.cwd()}/screen.png")


def press(key):
    subprocess.run(["xdotool", "key", key], check=True)


@pytest.mark.usefixtures("screen")
@pytest.mark.parametrize("key", ["q", sweep("Escape"), "alt+F4"])
def test_video_plays_until_a_key_closes_it(key):
    write_square_finder()
    picture = TEAL.copy()
    picture[150:196, 300:340] = 255
    write_clip(Path("a.mp4"), [picture] * 30)
    repeat_clip(Path("a.mp4"), Path("long.mp4"), 100)
    with start("long.mp4", "--show") as process:
        try:
            for _ in range(5):
                process.stdout.readline()
            pixels = screenshot_when(lambda p: near(p, TEAL[0, 0]).sum() > 200_000)
            press(key)
            process.communicate(timeout=30)
        finally:
            process.kill()
    assert process.returncode == 0
    rows, columns = np.nonzero(near(pixels, TEAL[0, 0]))
    pixels = pixels[rows.min() :, columns.min() :]
    assert near(pixels[110:220, 280:400], class_colour(0)).sum() > 500
    caption = pixels[2:15, 2:70]
    assert near(caption, (0, 0, 0)).mean() > 0.4
    assert (caption.min(axis=2) > 150).any()
    with av.open("predictions/long.mp4") as file:
        assert 0 < file.streams.video[0].frames < 3000


@pytest.mark.usefixtures("screen")
@pytest.mark.parametrize("key", ["space", sweep("Left")])
def test_stills_wait_for_a_key(key):
    Image.fromarray(TEAL).save("a.png")
    Image.fromarray(255 - TEAL).save("b.png")
    with start("a.png", "b.png", "--show", "--thresh", "1") as process:
        try:
            for picture in (TEAL, 255 - TEAL):
                screenshot_when(lambda p, shown=picture: near(p, shown[0, 0]).sum() > 200_000)
                press(key)
            process.communicate(timeout=30)
        finally:
            process.kill()
    assert process.returncode == 0


@pytest.mark.parametrize(
    ("toolkit", "key", "visible", "autosize", "ends"),
    [
        ("GTK3", -1, -1, 0, False),
        ("GTK3", -1, -1, -1, True),  # closed
        ("GTK3", 0x100000 | ord("q"), -1, 0, True),  # with Num Lock
        ("COCOA", -1, 0, -1, False),  # minimised
        ("WAYLAND", -1, -1, -1, False),
        ("WIN32", -1, 0, None, True),  # closed
        ("WIN32", 0x250000, 1, 0, False),  # the left arrow
    ],
)
def test_what_other_toolkits_answer(monkeypatch, toolkit, key, visible, autosize, ends):
    answers = {cv2.WND_PROP_VISIBLE: visible, cv2.WND_PROP_AUTOSIZE: autosize}
    for name in ("namedWindow", "resizeWindow", "imshow"):
        monkeypatch.setattr(cv2, name, lambda *_: None)
    monkeypatch.setattr(cv2, "currentUIFramework", lambda: toolkit)
    monkeypatch.setattr(cv2, "waitKeyEx", lambda _: key)
    monkeypatch.setattr(cv2, "getWindowProperty", lambda _, which: answers[which])
    monkeypatch.setenv("OPENCV_LOG_LEVEL", "OFF")
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: subprocess.CompletedProcess((), 0))
    with pytest.raises(EndOfRun) if ends else nullcontext():
        Windows().show("", TEAL, with_rate=False)


def test_a_qt_platform_that_opencv_lacks_is_named(monkeypatch):
    monkeypatch.setenv("QT_QPA_PLATFORM", "wayland")
    with start("a.mp4", "--show") as process:
        assert "no 'wayland' plugin. Set QT_QPA_PLATFORM=xcb." in process.communicate()[1]


def test_no_display_is_an_error_before_any_work(monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"):
        monkeypatch.delenv(name, raising=False)
    with start("a.mp4", "--show") as process:
        _, errors = process.communicate()
    assert process.returncode == 1
    assert errors == "Error: cannot open a window: there is no display. Leave out --show.\n"
