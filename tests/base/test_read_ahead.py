"""Reading a file before it is asked for, and sharing an array's rows among threads."""

import os

import pytest

from cldarknet.base.read_ahead import contents, read_ahead
from cldarknet.base.workers import in_parts


def read(path):
    with path.open("rb") as file:
        return contents(file)


def test_each_reader_gets_bytes_of_its_own(tmp_path):
    (path := tmp_path / "a").write_bytes(b"first")
    read_ahead(path)
    early = read(path)
    early[0] = ord("F")
    assert (early, read(path), path.read_bytes()) == (b"First", b"first", b"first")


def test_a_file_that_has_changed_is_read_again(tmp_path):
    (path := tmp_path / "a").write_bytes(b"first")
    read_ahead(path)
    (other := tmp_path / "b").write_bytes(b"later")
    other.replace(path)
    assert read(path) == b"later"


def test_what_cannot_be_read_is_left_for_its_reader_to_report(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "empty").touch()
    for name in ("missing", ".", "pipe", "empty", "x" * 999, "\0"):
        read_ahead(tmp_path / name)


@pytest.mark.parametrize("length", [0, 1, 7, 1000])
@pytest.mark.parametrize("size", [0, 2**30])
def test_parts_cover_every_row_once(length, size):
    parts = in_parts(lambda part: range(length)[part], length, size)
    assert [row for part in parts for row in part] == list(range(length))


def test_an_error_in_any_part_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        in_parts(lambda part: 1 / (part.stop - 100), 100, 2**30)
