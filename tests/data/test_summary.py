"""What `check` and `init` tell of a set, beside its mistakes."""

import re
import shutil
from pathlib import Path

import pytest
from PIL import Image

from tests.support.commands import run
from tests.support.exports import write
from tests.support.shapes import write_cfg, write_pictures

CFG = "shapes.cfg"  # 64x64, with cells of 8 pixels


@pytest.fixture(autouse=True)
def cfg(workplace):
    write_cfg()
    write("set/classes.txt", "ant\nbee")


def test_balance_and_sizes():
    Image.new("RGB", (640, 640)).save("set/a.png")
    ants = "".join(f"0 {0.1 + k / 30} .5 .0625 .0625\n" for k in range(22))
    write("set/a.txt", f"{ants}1 .5 .5 .5 .5\n1 .4 .4 .5 .5")
    said = run("check", "set", CFG).stdout
    assert re.search(r"0 +ant +22 +91.7% +1 +4 +22\n1 +bee +2 +8.3% +1 +32 +0\n", said)
    assert "'ant' has 11.0 times the training boxes of 'bee'. More pictures of 'bee' would" in said
    assert "22 of 24 are smaller than the 8-pixel cells" in said
    assert "would fill a cell at 128x128" in said
    write(CFG, Path(CFG).read_text().replace("=64", "=128"))
    assert "so this size is enough" in run("check", "set", CFG).stdout


def test_no_size_is_advised_beyond_the_pictures_own():
    Image.new("RGB", (96, 96)).save("set/a.png")
    write("set/a.txt", "0 .5 .5 .03 .03")
    assert "A size of 96x96 would show all their detail" in run("check", "set", CFG).stdout


def test_copies_are_found_across_every_split():
    for seed, part in enumerate(("train", "valid", "test")):
        write_pictures(f"set/{part}", 2, seed)
    for suffix in ("png", "txt"):
        shutil.copy(f"set/train/0-0.{suffix}", f"set/test/x.{suffix}")
        shutil.copy(f"set/valid/1-0.{suffix}", f"set/test/y.{suffix}")
    said = run("check", "set", CFG).stdout
    assert re.search("both train and test.* set/test/x.png, a copy .* of set/train/0-0.png", said)
    assert re.search("both valid and test.* set/test/y.png, a copy .* of set/valid/1-0.png", said)


def test_init_ends_with_the_time_and_does_without_a_device(device):
    write_pictures("set", 3)
    last = run("init", "set", "--cfg", CFG).stdout.splitlines()[-1]
    assert re.fullmatch(
        rf"That will take about .*(minute|hour)s? on {re.escape(str(device))}\.", last
    )
    result = run("init", "set", "--cfg", CFG, "--name", "other", "--device", "no such device")
    assert "the time of training cannot be estimated" in result.stderr
    assert result.stdout.endswith("cldarknet train other.data other.cfg\n")
