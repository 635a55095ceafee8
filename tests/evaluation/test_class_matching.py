"""Scores and results go by what a class is called, where that is known."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from PIL import Image

from cldarknet import Detector, evaluate
from cldarknet.base.resources import SAMPLE_PHOTO
from cldarknet.evaluation.report import advice
from cldarknet.evaluation.result import summarise
from cldarknet.evaluation.tables import Tables
from cldarknet.formats.classes import partners
from cldarknet.formats.names import read_names
from cldarknet.models.catalogue import BUILT_IN
from tests.support.builders import random_pixels
from tests.support.commands import MODEL, records, run
from tests.support.scoring import judged

pytestmark = pytest.mark.usefixtures("workplace")

OWN = ["aeroplane", "pottedplant", "sofa"]


def write_set(names, rows):
    Path("a.txt").write_text("\n".join(" ".join(map(str, row)) for row in rows))
    Path("valid.txt").write_text("a.png")
    Path("set.names").write_text("\n".join(names))
    Path("set.data").write_text("valid=valid.txt\nnames=set.names\neval=coco")


def label_with_own_boxes(names, numbers):
    """The truths are net.cfg's best box of each class, under the set's `numbers` for them."""
    Image.fromarray(random_pixels(64, 32)).save("a.png")
    Path("own.names").write_text("\n".join(OWN))
    found, rows = Detector(cfg=MODEL[0], weights=MODEL[1])("a.png", 0.005), []
    for own, number in numbers.items():
        left, top, right, bottom = found[found.class_id == own].xyxy[0] / (64, 32, 64, 32)
        rows.append((number, (left + right) / 2, (top + bottom) / 2, right - left, bottom - top))
    write_set(names, rows)


def label_the_astronaut(names):
    Image.open(SAMPLE_PHOTO).save("a.png")
    write_set(names, [(names.index("person"), 0.44, 0.51, 0.61, 0.92)])


def scored(*arguments):
    result = run("map", "set.data", *arguments, "--no-save", "--json", "-")
    aps = {one["label"]: one["ap50"] for one in json.loads(result.stdout)["classes"]}
    return aps, " ".join(result.stderr.split())


def test_the_nearest_spelling_is_the_partner():
    ours = ["sofa", "couch", "a", "A", "tvmonitor", "crane", "crane", "_", "cat"]
    theirs = ["crane", "-", "A", "a", "TV", "Couch", "crane", "Sofa"]
    assert partners(ours, theirs) == {0: 7, 1: 5, 2: 3, 3: 2, 4: 4, 5: 0, 6: 6}


def test_another_order_and_other_spellings_score_the_same():
    label_with_own_boxes(OWN, {0: 0, 1: 1, 2: 2})
    expected, _ = scored(*MODEL)
    assert min(expected.values()) > 0
    label_with_own_boxes(["Couch", "airplane", "Potted_Plant"], {0: 1, 1: 2, 2: 0})
    for names in (["--names", "own.names"], ["own.names"]):
        aps, said = scored(*MODEL, *names)
        assert [aps["airplane"], aps["Potted_Plant"], aps["Couch"]] == list(expected.values())
        assert "Warning" not in said

    label_with_own_boxes(["unicorn", "couch"], {2: 1, 0: 0})
    aps, said = scored(*MODEL, "--names", "own.names")
    assert aps == {"unicorn": 0, "couch": expected["sofa"]}
    assert "score 0, since net.cfg lacks them: unicorn." in said
    assert "model's classes: aeroplane and pottedplant." in said
    assert "--names" in run("map", "set.data", *MODEL, status=1).stderr

    label_with_own_boxes(["0", "1", "2"], {0: 0, 1: 1, 2: 2})
    assert list(scored(*MODEL, "own.names")[0].values()) == list(expected.values())


def test_it_is_an_error_when_nothing_matches():
    label_the_astronaut(["person"])
    Path("set.names").write_text("\n".join(f"kind {number}" for number in range(20)))
    assert "no class of set.data is one of" in run("map", "set.data", status=1).stderr


def test_the_built_in_model_on_a_set_in_reverse_order():
    label_the_astronaut(read_names(BUILT_IN.names)[::-1])
    aps, said = scored()
    assert aps["person"] == 1
    assert "Warning" not in said

    shutil.copyfile(BUILT_IN.weights, "copy.weights")  # known by its checksum
    printed = run("detector", "map", "set.data", str(BUILT_IN.cfg), "copy.weights").stdout
    assert "class_id = 5, name = person, ap = 100.00%" in printed

    with Path("copy.weights").open("r+b") as file:
        file.seek(12)
        file.write(b"\1")  # it has seen more pictures, which may have been the set's
    refused = run("map", "set.data", "--model", BUILT_IN.name, "copy.weights", status=1).stderr
    assert "could have learnt either" in " ".join(refused.split())


def test_classes_knows_other_spellings():
    label_with_own_boxes(OWN, {})
    for word, label in (("Airplane", "aeroplane"), ("potted plant", "pottedplant")):
        (record,) = records(*MODEL, "own.names", "a.png", "--thresh", ".01", "--classes", word)
        assert {one["label"] for one in record["detections"]} == {label}


def test_cocos_categories_go_by_name():
    label_with_own_boxes(OWN, {})
    run("detector", "valid", "set.data", *MODEL)
    entries = json.loads(Path("results/coco_results.json").read_text())
    found = Detector(cfg=MODEL[0], weights=MODEL[1])("a.png", 0.001, 0.6)
    assert [one["category_id"] for one in entries] == [(5, 64, 63)[k] for k in found.class_id]


def test_results_that_would_be_misread_are_refused():
    label_with_own_boxes(OWN, {})
    for name in ("7_left.png", "7_right.png"):
        shutil.copy("a.png", name)
    Path("valid.txt").write_text("7_left.png\n7_right.png")
    assert "both be picture 7" in run("detector", "valid", "set.data", *MODEL, status=1).stderr
    Path("set.data").write_text("valid=valid.txt\neval=cocco")
    assert "Use eval=coco" in run("detector", "valid", "set.data", *MODEL, status=1).stderr


def test_the_names_beside_a_cfg_are_the_models():
    label_with_own_boxes(OWN, {0: 0, 1: 1, 2: 2})
    expected, _ = scored(*MODEL)
    label_with_own_boxes([OWN[2], OWN[0], OWN[1]], {0: 1, 1: 2, 2: 0})
    Path("own.names").rename("own.txt")
    assert scored(*MODEL)[0] != expected
    shutil.copyfile("own.txt", "net.names")
    assert scored(*MODEL)[0] == expected
    result = evaluate(Detector(cfg=MODEL[0], weights=MODEL[1]), "set.data")
    assert {one.label: one.ap50 for one in result.classes} == expected


def test_a_model_without_names_in_another_order_is_told_so():
    Image.fromarray(random_pixels(64, 32)).save("a.png")
    write_set(OWN, [(0, 0.5, 0.5, 0.2, 0.2)])
    result = evaluate(Detector(cfg=MODEL[0], weights=MODEL[1]), "set.data")
    truths = [(k % 3, 0.05 + k / 15, 0.5, 0.05, 0.2) for k in range(12)]
    for shift, is_told in ((1, True), (0, False)):
        picture = judged([((k + shift) % 3, 0.9, *box) for k, *box in truths], truths)
        shifted = summarise(replace(result.analysis, tables=Tables([picture], 3)))
        assert ("another order" in advice.verdict(shifted)[0]) == is_told
        assert not (is_told and advice.findings(shifted))
