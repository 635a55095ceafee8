"""No result in text replaces an input, even by force."""

from pathlib import Path

import pytest

from cldarknet import CldarknetError, Detector, evaluate
from tests.support.commands import MODEL, run
from tests.support.exports import write
from tests.support.scoring import label_with_own_boxes

NAMES = ["a", "b", "c"]


@pytest.fixture
def detector(workplace):
    detector = Detector(cfg=MODEL[0], weights=MODEL[1])
    label_with_own_boxes(detector, NAMES)
    write("net.names", "\n".join(NAMES))
    return detector


def assert_spared(file, *command):
    before = Path(file).read_bytes()
    assert "is an input" in run(*command, file, "--force", status=1).stderr
    assert Path(file).read_bytes() == before


def test_map_spares_the_set_and_the_model(detector):
    own = (f"set/{name}" for name in ("classes.txt", "valid.txt", "test.txt", "set.data", "0.txt"))
    result = evaluate(detector, "set/set.data")
    for file in (*MODEL, "net.names", *own):
        for option in ("--json", "--coco-results"):
            assert_spared(file, "map", "set/set.data", *MODEL, option)
        for save in (result.save, result.save_coco_results):
            with pytest.raises(CldarknetError, match="is an input"):
                save(file, force=True)
    for _ in range(2):
        run("map", "set", *MODEL, "--no-save", "--coco-results", "set/found.json")


def test_detect_spares_whatever_it_was_given(detector):
    command = "detect", *MODEL, "--names", "net.names", "set/valid.txt"
    for file in (*MODEL, "net.names", "set/valid.txt", "set/0.png"):
        for option in ("--json", "--csv", "--events"):
            assert_spared(file, *command, option)


def test_what_is_no_number_or_no_path_is_refused(detector):
    assert "not a number" in run("map", "set", *MODEL, "--thresh", "nan", status=2).stderr
    result = evaluate(detector, "set/set.data")
    for save in (result.save, result.save_coco_results):
        with pytest.raises(CldarknetError, match="path of a file"):
            save(None)
