"""Windows that show frames as they are done. Use them from the main thread only."""

import os
import subprocess
import sys
import time
from collections import deque

import numpy as np

from cldarknet.base.errors import CldarknetError, EndOfRun
from cldarknet.media.canvas import Canvas
from cldarknet.media.drawing import draw_caption
from cldarknet.media.images.reader import Pixels
from cldarknet.media.opencv import import_opencv

_QUIT_KEYS = (ord("q"), ord("Q"), 27)
_KEY_BITS = 0xFFFF  # above them, GTK reports Shift and Num Lock
_LARGEST = 1280, 720  # at first; the user can resize it


class Windows:
    """Make this before any video is opened: see video/reader.py."""

    def __init__(self) -> None:
        self._cv2 = import_opencv("--show")
        # Without a display OpenCV aborts the whole process, so another process tries first.
        trial = [sys.executable, "-c", "import cv2; cv2.namedWindow('cldarknet')"]
        if (result := subprocess.run(trial, capture_output=True, check=False)).returncode:
            raise CldarknetError(f"cannot open a window: {_advice(result.stderr)}")
        self._shown: dict[str, deque[float]] = {}  # when each window's last frames were shown

    def show(self, name: str, pixels: Pixels, with_rate: bool) -> None:
        cv2, title = self._cv2, f"cldarknet {ascii(name)[1:-1]}".strip()
        if title not in self._shown:
            cv2.namedWindow(title, cv2.WINDOW_NORMAL | cv2.WINDOW_GUI_NORMAL)
            height, width, _ = pixels.shape
            scale = min(_LARGEST[0] / width, _LARGEST[1] / height, 1)
            cv2.resizeWindow(title, round(width * scale), round(height * scale))
            self._shown[title] = deque(maxlen=30)
        times = self._shown[title]
        times.append(time.perf_counter())
        picture = np.array(pixels)
        if with_rate and len(times) > 1:
            rate = (len(times) - 1) / (times[-1] - times[0])
            draw_caption(Canvas.of_rgb(picture), f"{rate:.1f} frames/s")
        cv2.imshow(title, cv2.cvtColor(picture, cv2.COLOR_RGB2BGR))
        self.poll()

    def poll(self, milliseconds: int = 1) -> bool:
        """Keep the windows alive, and say whether a key was pressed."""
        if not self._shown:
            return False
        # waitKey keeps only a key's low byte, by which the left arrow is a Q.
        key = self._cv2.waitKeyEx(milliseconds)
        if key & _KEY_BITS in _QUIT_KEYS or not all(map(self._is_open, self._shown)):
            raise EndOfRun
        return bool(key >= 0)

    def wait_until(self, moment: float) -> None:
        """Wait for `time.perf_counter` to reach a moment, or for a key."""
        while (left := moment - time.perf_counter()) > 0.001:
            if self.poll(int(1000 * min(left, 0.1))) or not self._shown:
                return

    def close(self) -> None:
        self._cv2.destroyAllWindows()
        self._shown.clear()

    def _is_open(self, title: str) -> bool:
        cv2, toolkit = self._cv2, self._cv2.currentUIFramework()
        if toolkit == "COCOA":  # it has no close button, and an invisible window is only minimised
            return True
        try:
            if toolkit.startswith("GTK"):  # it knows no visibility, but forgets a closed window
                return bool(cv2.getWindowProperty(title, cv2.WND_PROP_AUTOSIZE) >= 0)
            return bool(cv2.getWindowProperty(title, cv2.WND_PROP_VISIBLE) != 0)
        except cv2.error:
            return False


def _advice(complaint: bytes) -> str:
    if b"not implemented" in complaint:
        return "this OpenCV is a headless build. Leave out --show."
    platform = os.environ.get("QT_QPA_PLATFORM")
    if platform and b"Could not find the Qt platform plugin" in complaint:
        return f"OpenCV's Qt has no '{platform}' plugin. Set QT_QPA_PLATFORM=xcb."
    return "there is no display. Leave out --show."
