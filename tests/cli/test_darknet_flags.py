"""Command lines that were written for hank-ai's Darknet."""

import re
from pathlib import Path

import pytest
from PIL import Image

from tests.support.builders import random_pixels
from tests.support.commands import run

FILES = "net.data net.cfg net.weights a.png"


@pytest.fixture(autouse=True)
def data(workplace):
    Path("net.data").write_text("classes=3\ntrain=train.txt")
    Path("train.txt").write_text("a.png")
    Path("a.txt").write_text("0 .5 .5 .5 .25")
    Image.fromarray(random_pixels(90, 60)).save("a.png")


@pytest.mark.parametrize(
    ("line", "reported"),
    [
        (f"detector -verbose -log out.log test {FILES} -dont_show -thresh .3", "-verbose -log"),
        (f"detector test {FILES} -thresh .3 -log out.log", "-log"),
        (f"--log logs/out.log detector test --nocolor {FILES} --threshold .3", "-log -nocolour"),
        (f"detector test -skipclasses 7,8-9 --dont-show {FILES} -thresh=.3", ""),
        ("detector test a.png net.weights -noshow net.cfg net.data -Thresh .3", ""),
    ],
)
def test_the_command_goes_on(line, reported):
    usual = run(*f"detector test {FILES} -thresh .3".split()).stdout.splitlines()
    result = run(*line.split())
    assert result.stdout.splitlines()[1:] == usual[1:] != []
    assert re.findall(r"Warning: (\S+) is not honoured", result.stderr) == reported.split()


def test_nms_and_skipped_classes():
    def classes(flags):
        lines = run(*f"detector test {FILES} -thresh .1 {flags}".split()).stdout.splitlines()
        return [line.partition(":")[0] for line in lines[1:]]

    assert set(usual := classes("")) == {"0", "1", "2"}
    assert set(classes("-skipclasses 0,2-5")) == {"1"}
    assert len(classes("-nms .1")) < len(usual)


def test_calcanchors():
    line = "detector calcanchors net.data --numofclusters 1 -width 320 -height 160"
    assert "anchors = 160, 40" in run(*line.split()).stdout
