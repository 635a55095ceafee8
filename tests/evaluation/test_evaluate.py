"""`cldarknet.evaluate` and `map`, as their users call them."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from cldarknet import CldarknetError, Detector, Trainer, evaluate
from cldarknet.evaluation.report import advice
from cldarknet.models.catalogue import BUILT_IN
from tests.support.builders import write_model, write_square_finder
from tests.support.commands import MODEL, names_in, run
from tests.support.onnx_models import Design, write_onnx
from tests.support.scoring import label_with_own_boxes
from tests.support.shapes import ONE_LAYER, write_cfg
from tests.support.sweeps import sweep

pytestmark = pytest.mark.usefixtures("workplace")

NAMES = ["ant", "bee", "cat"]


@pytest.fixture
def data(detector):
    return label_with_own_boxes(detector, NAMES)


def scores(*arguments):
    return json.loads(run("map", *arguments, *MODEL, "--no-save", "--json", "-").stdout)


def test_python_gives_what_the_command_gives(detector, data):
    cases = {
        (): {},
        ("--split", "test", "--thresh", ".1"): {"split": "test", "thresh": 0.1},
        ("--classes", "Cat,0"): {"classes": ["cat", "ant"]},
    }
    results = [evaluate(detector, Path(data), **options) for options in cases.values()]
    for flags, result in zip(cases, results, strict=True):
        assert scores(data, *flags) == json.loads(result.to_json()) == result.to_dict()
    whole, test, chosen = results
    assert (whole.pictures, test.pictures) == (3, 1)
    assert chosen.classes == whole.classes[::2]
    assert chosen.map50 == pytest.approx(np.mean([one.ap50 for one in whole.classes[::2]]))
    assert 0 < whole.map50_95 < 1
    assert not Path("predictions").exists()


def test_a_set_with_one_mistake_of_each_kind():
    write_square_finder()
    Path("set").mkdir()
    pixels = np.zeros((128, 256, 3), np.uint8)
    for left in (32, 96, 160):
        pixels[32:48, left : left + 16] = 255
    Image.fromarray(pixels).save("set/a.png")
    rows = [(0, x / 256, y / 128, 24 / 256, 24 / 128) for x, y in ((40, 40), (104, 40), (40, 100))]
    np.savetxt("set/a.txt", rows, "%g")
    Path("set.data").write_text("classes=1\nvalid=set")
    result = evaluate(Detector(cfg=MODEL[0], weights=MODEL[1]), "set.data")
    assert {kind: n for kind, n in result.errors.items() if n} == {"missed": 1, "background": 1}
    assert (result.precision, result.recall, result.best_f1) == pytest.approx((2 / 3,) * 3)
    assert (result.map_small, result.map_large, result.masks) == (result.map50_95, None, None)
    (mistake,) = result.likely_mistakes
    assert (mistake.kind, Path(mistake.image).name, mistake.place) == ("no label", "a.png", None)
    assert mistake.box == pytest.approx([156, 28, 180, 52], abs=1.5)
    printed = run("map", "set.data", *MODEL, "--no-save").stdout
    assert f"Use a threshold of {result.best_thresh}. The model then finds 67%" in printed


@pytest.mark.parametrize(
    ("design", "words"),
    [(Design(), ", with --nms 0.45."), sweep(Design("sides", choice="top-k"), ".")],
)
def test_detecting_as_advised_finds_what_was_scored(design, words):
    detector = Detector(write_onnx("best.onnx", design))
    data = label_with_own_boxes(detector, detector.names)
    result = evaluate(detector, data)
    found = detector.batch(sorted(Path("set").glob("*.png")), result.best_thresh, result.nms)
    counts = result.analysis.pooled.counts(result.best_thresh)
    assert sum(map(len, found)) == counts.hits + counts.false
    assert advice.verdict(result)[0] == f"Use a threshold of {result.best_thresh}{words}"


def test_a_class_without_truths_counts_only_under_darknets_command(detector, data):
    for label in Path("set").glob("?.txt"):
        label.write_text(label.read_text().splitlines()[0])
    result = evaluate(detector, data)
    assert [one.truths for one in result.classes] == [3, 0, 0]
    assert result.map50 == result.classes[0].ap50 > 0
    darknets = re.search(r"\) = (\S+),", run("detector", "map", data, *MODEL).stdout)[1]
    assert float(darknets) == pytest.approx(result.map50 / 3, abs=1e-6)


@pytest.mark.sweep
def test_a_stored_score_that_counted_such_a_class_does_not_cost_the_best_weights():
    write_cfg("batch=2 learning_rate=0", layers=ONE_LAYER)
    cfg, weights = write_model(Path(), Path("shapes.cfg").read_text(), "shapes")
    data = label_with_own_boxes(Detector(cfg=cfg, weights=weights), NAMES[:2])
    for label in Path("set").glob("?.txt"):
        label.write_text(label.read_text().splitlines()[0])
    Path(data).write_text("train=valid.txt\nvalid=valid.txt\nnames=classes.txt")
    (first := Trainer(data, cfg, weights, steps=1)).run()
    with np.load(first.files.state) as stored:
        halved = dict(stored) | {"best": first.best_score / 2}
    np.savez(first.files.state, **halved)
    second, seen = Trainer(data, cfg, steps=4, resume=True), []
    second.run(lambda _: seen.append(second.best_score))
    assert seen[0] == first.best_score > 0


def test_python_asks_whose_classes_other_weights_have_learnt(data):
    Path("set/classes.txt").write_text("\n".join(BUILT_IN.names.read_text().split()[::-1]))
    other = bytearray(BUILT_IN.weights.read_bytes())
    other[12] ^= 1  # it has seen more pictures
    Path("other.weights").write_bytes(other)
    with pytest.raises(CldarknetError, match="could have learnt either"):
        evaluate(Detector(BUILT_IN.name, weights="other.weights"), data)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split": "val"}, "split is one of train, valid, test"),
        ({"split": "train"}, "`train`"),
        ({"classes": "be"}, r"set.data has no class 'be'\. Did you mean"),
        ({"thresh": 25}, "thresh"),
        ({"data": 7}, "give a Detector and a path"),
        ({"data": "nowhere.data"}, "nowhere.data"),
    ],
)
def test_bad_arguments(detector, data, options, message):
    with pytest.raises(CldarknetError, match=message):
        evaluate(detector, **{"data": data} | options)


def test_a_set_without_labelled_objects_says_so(data):
    for label in Path("set").glob("?.txt"):
        label.write_text("")
    assert "There is nothing to score." in run("map", data, *MODEL).stdout
    assert "There is nothing to score." in Path("predictions/report.html").read_text()


def test_only_earlier_results_are_replaced(detector, data):
    released = {"map50": 0.8, "map50_95": 0.4, "classes": [{"label": "a", "ap50": 0.8}]}
    Path("scores.json").write_text(json.dumps(released) + "\n")
    command = "map", data, *MODEL, "--json", "scores.json", "--coco-results", "out/found.json"
    for _ in range(2):
        run(*command)
    assert names_in("predictions") == ["confusion.png", "precision_recall.png", "report.html"]
    report = Path("predictions/report.html")
    report.write_text(edited := report.read_text().replace("Scores", "My scores"))
    assert "report-2.html" in run(*command).stderr

    result, labels = evaluate(detector, data), Path("set/0.txt").read_text()
    for save, earlier in (
        (result.save, "predictions/report-2.html"),
        (result.save_coco_results, "out/found.json"),
    ):
        content = Path(earlier).read_bytes()
        assert save(earlier) == Path(earlier)
        assert Path(earlier).read_bytes() == content
        with pytest.raises(CldarknetError, match="force=True"):
            save(report)
        with pytest.raises(CldarknetError, match="is an input"):
            save("set/0.txt", force=True)
    for flag in ("--json", "--coco-results"):
        assert "is an input" in run(*command, flag, data, "--force", status=1).stderr
    assert "of its own" in run(*command, "--coco-results", "./scores.json", status=2).stderr
    assert (report.read_text(), Path("set/0.txt").read_text()) == (edited, labels)
    assert result.save(report, force=True).read_text() != edited
