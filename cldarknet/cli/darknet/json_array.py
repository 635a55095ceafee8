"""Darknet's JSON: one array, with an entry for each picture or frame."""

import json

from cldarknet.cli.json_lines import JsonFile
from cldarknet.cli.report import timestamp
from cldarknet.formats.json_results import ARRAY_END, LIVE_ARRAY
from cldarknet.results.detections import relative_boxes
from cldarknet.stream.sinks import Found


def entry(frame_id: int, prediction: Found, filename: str | None = None) -> bytes:
    found = prediction.result
    rows = (
        found.class_id.tolist(),
        found.labels,
        relative_boxes(found, prediction.image).tolist(),
        found.confidence.tolist(),
    )
    objects = ",".join(
        f'\n  {{"class_id":{class_id}, "name":{json.dumps(name)}, "relative_coordinates":'
        f'{{"center_x":{x:f}, "center_y":{y:f}, "width":{width:f}, "height":{height:f}}}, '
        f'"confidence":{confidence:f}}}'
        for class_id, name, (x, y, width, height), confidence in zip(*rows, strict=True)
    )
    named = "" if filename is None else f' "filename":{json.dumps(filename)}, \n'
    timed = f' "timestamp":"{timestamp(prediction)}", \n' if prediction.frame.timestamp else ""
    return f'{{\n "frame_id":{frame_id}, \n{timed}{named} "objects": [{objects}\n ]\n}}'.encode()


class JsonArray(JsonFile):
    """The file is a whole array after every entry, so a kill loses nothing."""

    def __init__(self, name: str | None, flag: str, force: bool, is_live: bool = False) -> None:
        super().__init__(name, flag, force, LIVE_ARRAY if is_live else None)
        self._has_entries = self._goes_on

    def __exit__(self, *error: object) -> None:
        try:
            if self._has_entries and self._is_stream:
                self._put(ARRAY_END)
            elif not self._has_entries and not any(error):
                self._put(b"[" + ARRAY_END)
        finally:
            super().__exit__()

    def write(self, text: bytes) -> None:
        end = b"" if self._is_stream else ARRAY_END
        self._put((b", \n" if self._has_entries else b"[\n") + text + end, over=end)
        self._has_entries = True
