"""Where `detector test` and `detector demo` put what they find."""

import itertools
import json
import time
from collections import deque
from collections.abc import Callable

from cldarknet.base.errors import EndOfRun
from cldarknet.cli import console
from cldarknet.cli.darknet import lines
from cldarknet.cli.run.result_files import JsonArray
from cldarknet.formats.marks import Drawing
from cldarknet.media.images.writer import write_image
from cldarknet.media.window import Windows
from cldarknet.results.detections import Detections, relative_boxes
from cldarknet.results.records import iso_time
from cldarknet.serve.broadcast import Broadcast, jpeg_piece
from cldarknet.stream.sinks import Found, Sink


class Entries(Sink[Detections]):
    """Darknet's JSON, for a file and a port."""

    def __init__(self, file: JsonArray, port: Broadcast | None = None) -> None:
        self._file, self._port, self._numbers = file, port, itertools.count(1)

    def write(self, prediction: Found) -> None:
        if (frame := prediction.frame).time is None:  # an unreadable picture uses up its number
            entry = _entry(frame.index + 1, prediction, frame.source.name)
        else:
            entry = _entry(next(self._numbers), prediction)
        self._file.write(entry)
        if self._port:
            self._port.publish(lambda: entry)


def _entry(frame_id: int, prediction: Found, filename: str | None = None) -> bytes:
    found = prediction.result
    rows = (
        found.class_id.tolist(),
        found.labels,
        relative_boxes(found, prediction.picture.size).tolist(),
        found.confidence.tolist(),
    )
    objects = ",".join(
        f'\n  {{"class_id":{class_id}, "name":{json.dumps(name)}, "relative_coordinates":'
        f'{{"center_x":{x:f}, "center_y":{y:f}, "width":{width:f}, "height":{height:f}}}, '
        f'"confidence":{confidence:f}}}'
        for class_id, name, (x, y, width, height), confidence in zip(*rows, strict=True)
    )
    named = "" if filename is None else f' "filename":{json.dumps(filename)}, \n'
    moment = iso_time(prediction.frame.timestamp)
    timed = f' "timestamp":"{moment}", \n' if moment else ""
    return f'{{\n "frame_id":{frame_id}, \n{timed}{named} "objects": [{objects}\n ]\n}}'.encode()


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
