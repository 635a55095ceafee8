"""Cascade files as people save them, broken ones, and finding OpenCV's by name."""

import hashlib
import re
from dataclasses import replace

import pytest

from cldarknet import CldarknetError
from cldarknet.formats.cascade import read_cascade
from cldarknet.tasks.faces import catalogue
from cldarknet.tasks.faces.catalogue import PUBLISHED, find_cascade
from tests.support.cascades import write_cascade

SAVED_AS = {
    "Windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "old Mac": lambda text: text.replace("\n", "\r").encode(),
    "UTF-16": lambda text: text.encode("utf-16"),
    "Latin-1": lambda text: text.replace("?>", ' encoding="ISO-8859-1"?><!--é-->').encode("latin1"),
    "reformatted": lambda text: re.sub(r"(?<=[\d.]) (?=[-\d])", "\n\t <!-- -->", text).encode(),
}


@pytest.mark.parametrize("save", SAVED_AS)
def test_saved_in_other_ways(tmp_path, save):
    path = write_cascade(tmp_path / "a.xml", "trees")
    clean = read_cascade(path)
    path.write_bytes(SAVED_AS[save](path.read_text()))
    assert read_cascade(path).stages == clean.stages


@pytest.mark.parametrize(
    ("kind", "pattern", "replacement", "message"),
    [
        ("stumps", "(?s).*", "", "not whole, well-formed XML: Document is empty"),
        ("stumps", "(?s)<features>.*", "", "not whole, well-formed XML.*line 71"),
        ("stumps", "(?s).*", "<!DOCTYPE html>\n<html lang=en>", "is a web page"),
        ("stumps", "(?s).*", "\n<!doctype html>", "is a web page"),
        ("stumps", "(?s).*", "404: Not Found", "It begins '404: Not Found"),
        ("stumps", "(?s).*", "<annotation/>", "not an OpenCV cascade"),
        ("stumps", "HAAR", "HOG", "line 3: features can be HAAR or LBP, not 'HOG'"),
        ("stumps", "<width>11", "<width>1100", "the window is 1100x9"),
        ("stumps", "<width>11</width>", "", "<cascade> has no <width>"),
        ("stumps", "<width>11", "<width>5", "outside the 5x9 window"),
        ("stumps", "(?s)<stages>.*</stages>", "<stages/>", "<stages> is empty"),
        ("stumps", ">0 -1 0 ", ">0 -1 999 ", "line 7: there is no feature 999"),
        ("stumps", ">0 -1 0 ", ">0 -1 ", "holds 3 values, but needs 4"),
        ("stumps", ">0 -1 0 ", ">0 -2 0 ", "branch -2 leads to no later node and to no leaf"),
        ("stumps", r">0\.<", ">0,5<", "'0,5' is not a number"),
        ("stumps", r">0\.<", ">nan<", "nan is out of range"),
        ("stumps", "</rects>", "<_>0 0 1 1 1</_>" * 2 + "</rects>", "at most 3 rectangles"),
        ("lbp", r"<rect>\d+", "<rect>9", "outside the 11x9 window"),
        ("tilted", r"<_>\d+(?=[^\n]*<tilted>1)", "<_>0", "outside the 11x9 window"),
        ("old", "_node>1<", "_node>9<", "branch 9 leads to no later node"),
    ],
)
def test_the_fault_is_named(tmp_path, kind, pattern, replacement, message):
    path = write_cascade(tmp_path / "a.xml", kind)
    path.write_text(re.sub(pattern, replacement, path.read_text(), count=1))
    with pytest.raises(CldarknetError, match=f"a.xml.*{message}"):
        read_cascade(path)


@pytest.mark.parametrize("entity", ['"11"', 'SYSTEM "width.txt"'])
def test_entities_are_never_expanded(tmp_path, entity):
    (tmp_path / "width.txt").write_text("11")
    path = write_cascade(tmp_path / "a.xml")
    text = path.read_text().replace("<width>11", "<width>&width;")
    path.write_text(text.replace("?>", f"?><!DOCTYPE opencv_storage [<!ENTITY width {entity}>]>"))
    with pytest.raises(CldarknetError, match="has a DOCTYPE"):
        read_cascade(path)


@pytest.mark.parametrize("name", ["eye", " Eye", "haarcascade_eye", "haarcascade_eye.xml"])
def test_names(name):
    path, label = find_cascade(name)
    assert (path.name, label) == ("haarcascade_eye.xml", "eye")
    assert hashlib.sha256(path.read_bytes()).hexdigest() == PUBLISHED["eye"].sha256


@pytest.mark.usefixtures("workplace")
def test_a_file_is_never_swapped_for_a_namesake(tmp_path):
    write_cascade(tmp_path / "haarcascade_eye.xml")
    assert read_cascade(find_cascade("haarcascade_eye.xml")[0]).width == 11
    for missing in ("eye.xml", "mine/haarcascade_smile.xml", "./haarcascade_smile.xml"):
        with pytest.raises(CldarknetError, match="cannot read"):
            read_cascade(find_cascade(missing)[0])
    with pytest.raises(CldarknetError, match=r"no cascade is called 'eyes'. Did you mean 'eye'"):
        find_cascade("eyes")


def test_downloaded_with_a_checksum_when_the_system_has_none(tmp_path, monkeypatch, file_server):
    served = write_cascade(tmp_path / "haarcascade_rare.xml")
    rare = replace(PUBLISHED[catalogue.DEFAULT], stem=served.stem)
    monkeypatch.setitem(PUBLISHED, catalogue.DEFAULT, rare)
    monkeypatch.setenv("CLDARKNET_MIRROR", file_server)
    with pytest.raises(CldarknetError, match=r"(?s)could not download.*SHA256"):
        find_cascade(None)
    sha256 = hashlib.sha256(served.read_bytes()).hexdigest()
    monkeypatch.setitem(PUBLISHED, catalogue.DEFAULT, replace(rare, sha256=sha256))
    assert find_cascade(None) == (tmp_path / "models" / served.name, "face")
