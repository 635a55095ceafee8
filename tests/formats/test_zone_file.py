"""Lines and zones as people type them, and the file that keeps them."""

import json

import pytest

from cldarknet import CldarknetError
from cldarknet.formats.regions import Regions
from cldarknet.formats.zone_file import read_zones, write_zones

DOOR = Regions({"door": ((10, 20), (30, 40))})
YARD = Regions.of(zones={"犬 <b>: #1": "0,0,.5,0,.5,1"}, ignore=[(0, 0, 9, 0, 9, 9)])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        "lines: {door: [10, 20, 30, 40]}",
        "# mine\r\nLines:\r\n  door: 10,20,30,40\r\nzones:\r\n",
        "version: 1\nlines:\n  door:\n  - [10, 20]\n  - [30.0, 40]\n",
        '{\n\t"lines": {"door": [[10, 20], [30, 40]]},\n\t"ignore": null\n}',
    ],
)
def test_spellings(tmp_path, text, encoding):
    (path := tmp_path / "zones.yaml").write_bytes(text.encode(encoding))
    assert read_zones(path) == {None: DOOR}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("line: {door: [1, 2, 30, 40]}", "Did you mean 'lines'"),
        ("lines: [1, 2, 30, 40]", "needs a name"),
        ("lines: {door: [1, 2, 30]}", "has 3 numbers"),
        ("lines: {door: [5, 5, 5, 5]}", "ends where it starts"),
        ("lines: {door: [0.5, 0, 0.5, 576]}", "mixes pixels with fractions"),
        ("lines: {door: [1, 2, nan, 4]}", "must be numbers"),
        ("zones: {yard: [0, 0, 30, 40]}", "give all four corners"),
        ("zones: {yard: [0, 0, 3, 3, 9, 9]}", "has no area"),
        ("{lines: {a: [0, 0, 9, 9]}, zones: {a: [0, 0, 9, 0, 9, 9]}}", "both a line and a zone"),
        ("sources: {a.mp4: {ignore: 5}}", "source a.mp4: ignore is a list"),
        ("version: 2", "has version 2"),
    ],
)
def test_mistakes_are_named(tmp_path, text, message):
    (path := tmp_path / "zones.yaml").write_text(text)
    with pytest.raises(CldarknetError, match=f"zones.yaml.*{message}"):
        read_zones(path)


@pytest.mark.parametrize("text", [None, "# mine\n", "# mine\nsources:\n  0:\n    lines: {}\n"])
def test_saving_keeps_comments_and_other_sources(tmp_path, text):
    path = tmp_path / "zones.yaml"
    if text:
        path.write_text(text)
    for source, regions in ("0", YARD), ("no", YARD), ("0", DOOR):
        write_zones(path, source, regions)
    assert read_zones(path) == {None: Regions(), "0": DOOR, "no": YARD}
    assert path.read_text("utf-8").startswith("# mine") == bool(text)


def test_json_stays_json(tmp_path):
    write_zones(path := tmp_path / "zones.json", "a.mp4", DOOR)
    sources = {"a.mp4": {"lines": {"door": [10, 20, 30, 40]}}}
    assert json.loads(path.read_text()) == {"version": 1, "sources": sources}


def test_another_kind_of_file_is_not_written_over(tmp_path):
    (path := tmp_path / "data.yaml").write_text("names: [cat]\n")
    with pytest.raises(CldarknetError, match="unknown key 'names'"):
        write_zones(path, "0", DOOR)
    assert path.read_text() == "names: [cat]\n"
