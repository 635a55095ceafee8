"""Detections as pycocotools reads them: a JSON array, which we write with an entry on each line."""

import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from cldarknet.base.output import Output, is_stream, prepare_folder, result_if

_LINE = re.compile(
    rb'(\[|\]|\{"image_id":.+?,"category_id":-?\d+,"bbox":\[[^]]+\],"score":[\d.e-]+'
    rb'(,"(segmentation|keypoints|corners)":.+)?\},?)\r?\n'
)
_LONGEST_LINE = 2**24  # so that a COCO file of labels, which is one line, is not read whole


def results_file(path: Path, force: bool, advice: str) -> Output:
    def holds_results(path: Path) -> bool:
        with path.open("rb") as file:
            return all(map(_LINE.fullmatch, iter(lambda: file.readline(_LONGEST_LINE), b"")))

    output = Output(path, force, advice, result_if(holds_results))
    if not is_stream(path):
        prepare_folder(path.parent)
    return output


def write_results(output: Output, entries: Iterable[Mapping[str, object]]) -> None:
    encode = json.JSONEncoder(separators=(",", ":")).encode
    with output.writing() as temporary, temporary.open("w", encoding="utf-8") as file:
        file.write("[")
        for number, entry in enumerate(entries):
            file.write(f"{',' if number else ''}\n{encode(entry)}")
        file.write("\n]\n")
