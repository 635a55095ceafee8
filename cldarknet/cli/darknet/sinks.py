"""Where `detector test` and `detector demo` put what they find."""

import itertools
import time
from collections import deque
from collections.abc import Callable

from cldarknet.base.errors import EndOfRun
from cldarknet.cli import console
from cldarknet.cli.darknet import json_array, lines
from cldarknet.formats.marks import Drawing
from cldarknet.media.images.writer import write_image
from cldarknet.media.window import Windows
from cldarknet.results.detections import Detections
from cldarknet.serve.broadcast import Broadcast, jpeg_piece
from cldarknet.stream.sinks import Found, Sink


class Entries(Sink[Detections]):
    """Darknet's JSON, for a file and a port."""

    def __init__(self, file: json_array.JsonArray, port: Broadcast | None = None) -> None:
        self._file, self._port, self._numbers = file, port, itertools.count(1)

    def write(self, prediction: Found) -> None:
        if (frame := prediction.frame).time is None:  # an unreadable picture uses up its number
            entry = json_array.entry(frame.index + 1, prediction, frame.source.name)
        else:
            entry = json_array.entry(next(self._numbers), prediction)
        self._file.write(entry)
        if self._port:
            self._port.publish(lambda: entry)


class DrawnFrames(Sink[Detections]):
    """For a port, for numbered files and for a window."""

    def __init__(
        self, port: Broadcast | None, file: Callable[[int], Drawing] | None, windows: Windows | None
    ) -> None:
        self._port, self._file, self._windows = port, file, windows
        self._numbers = itertools.count(1)

    def write(self, prediction: Found) -> None:
        if self._port:
            self._port.publish(jpeg_piece(prediction.image))
        if self._file:
            write_image(self._file(next(self._numbers)), prediction.image)
        if self._windows:
            self._windows.show("demo", prediction.image, with_rate=False)

    def idle(self) -> None:
        if self._windows:
            self._windows.poll()

    def close(self, error: BaseException | None) -> None:
        if self._windows:
            self._windows.close()


class Objects(Sink[Detections]):
    """Prints each frame's, and the rate of the last ten frames and of all, until time is up."""

    def __init__(self, with_boxes: bool, seconds: float) -> None:
        self._with_boxes, self._seconds = with_boxes, seconds
        self._began, self._count = time.perf_counter(), 0
        self._recent = deque([self._began], maxlen=11)

    def write(self, prediction: Found) -> None:
        self._count += 1
        self._recent.append(now := time.perf_counter())
        recent = (len(self._recent) - 1) / (now - self._recent[0])
        rates = f"FPS:{recent:.1f} \t AVG_FPS:{self._count / (now - self._began):.1f}"
        found = lines.objects(prediction.result, self._with_boxes)
        console.result("\n".join(["Objects:", "", *found, "", rates]))
        self.idle()

    def idle(self) -> None:
        if time.perf_counter() - self._began > self._seconds:
            raise EndOfRun
