"""Darknet's commands for stills, scores and files: their flags, lines and numbers."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from cldarknet import Detector
from cldarknet.cli import main
from cldarknet.cli.darknet.lines import mean_average_precision
from cldarknet.data.reader import read_dataset
from cldarknet.evaluation import judging, metrics
from cldarknet.evaluation.tables import Judged, Tables
from cldarknet.formats.darknet.results import image_id
from cldarknet.formats.darknet.weights import Weights, read_weights, write_weights
from cldarknet.formats.data import read_data
from cldarknet.media.images.reader import read_image
from cldarknet.models.catalogue import MODELS
from cldarknet.models.darknet.architecture import Architecture
from tests.support.builders import assert_same_boxes, random_pixels
from tests.support.commands import MODEL, names_in, run
from tests.support.shapes import write_set

FILES = "net.data", *MODEL
TEST = "detector", "test", *FILES
NAMES = ["ant", 'a "bee"/ü', "dont_show_cat"]
OBJECT = r"(.+): (\d+)%\t\(left_x: (.{4})   top_y: (.{4})   width: (.{4})   height: (.{4})\)"


@pytest.fixture(autouse=True)
def files(workplace):
    Path("net.names").write_text("\n".join(NAMES), encoding="utf-8")
    Path("net.data").write_text("classes=3\nnames=net.names\n")
    Image.fromarray(random_pixels(90, 60)).save("a.png")


@pytest.fixture
def fastest(shared):
    Path("coco.data").write_text(f"names={shared('models/coco.names')}\nvalid=valid.txt\n")
    return "coco.data", *(str(shared(f"models/yolo-fastest-1.1.{k}")) for k in ("cfg", "weights"))


def rows_of(entry):
    return np.array(
        [
            [one["class_id"], one["confidence"], *one["relative_coordinates"].values()]
            for one in entry["objects"]
        ]
    )


@pytest.mark.parametrize(("mode", "flags"), [("stretch", []), ("letterbox", ["-letter_box"])])
def test_lines_and_json_have_darknets_numbers(shared, fastest, mode, flags):
    golden = json.loads(shared("reference/forward/yolo-fastest-1.1.detections.json").read_text())
    expected = golden["images"]["dog.jpg"][mode]
    Image.fromarray(np.load(shared("reference/forward/dog_input.npz"))["image_u8"]).save("dog.png")
    result = run("detector", "test", *fastest, "dog.png", "-ext_output", "-out", "o.json", *flags)

    timing, *lines = result.stdout.splitlines()
    assert re.fullmatch(r"dog\.png: Predicted in \d+\.\d{6} milli-seconds\.", timing)
    by_left_edge = sorted(expected, key=lambda one: one["box"][0] - one["box"][2] / 2)
    for line, one in zip(lines, by_left_edge, strict=True):
        name, *numbers = re.fullmatch(OBJECT, line).groups()
        x, y, width, height = np.multiply(one["box"], (768, 576) * 2)
        exact = 100 * one["prob"], x - width / 2, y - height / 2, width, height
        assert (name, list(map(int, numbers))) == (one["name"], list(map(round, exact)))

    (entry,) = json.loads(Path("o.json").read_text())
    assert (entry["frame_id"], entry["filename"], len(entry)) == (1, "dog.png", 3)
    assert list(entry["objects"][0]) == ["class_id", "name", "relative_coordinates", "confidence"]
    assert list(entry["objects"][0]["relative_coordinates"]) == [
        *("center_x", "center_y", "width", "height")
    ]
    rows = np.array([[one["class_id"], one["prob"], *one["box"]] for one in expected])
    assert_same_boxes(rows_of(entry), rows, 1e-4)
    assert read_image("predictions.jpg").shape == (576, 768, 3)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
def test_paths_on_stdin(encoding):
    Path('b "ü".png').write_bytes(Path("a.png").read_bytes())
    paths = '\ufeffa.png\r\n\ngone.png\nb "ü".png'.encode(encoding)
    result = CliRunner().invoke(
        main, [*TEST, "-ext_output", "-thresh", "0", "-out", "o.json"], paths
    )
    assert result.exit_code == 1
    assert "cannot read gone.png" in result.stderr
    assert result.stdout.startswith("Enter Image Path: a.png: Predicted in ")
    assert result.stdout.endswith(")\nEnter Image Path: ")
    first, last = json.loads(Path("o.json").read_text())
    assert (first["frame_id"], last["frame_id"], last["filename"]) == (1, 3, 'b "ü".png')
    assert {one["name"] for one in last["objects"]} == {*NAMES[:2]}
    lefts = [int(match[2]) for match in re.findall(OBJECT, result.stdout)][: len(first["objects"])]
    assert lefts == sorted(lefts)
    assert lefts[0] < 0  # not clipped


def test_a_program_can_answer_the_prompt_and_a_kill_leaves_whole_json():
    command = sys.executable, "-m", "cldarknet", *TEST, "-thresh", "1", "-out", "o.json"
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.read(18) == b"Enter Image Path: "
        for _ in range(2):
            process.stdin.write(b"a.png\n")
            process.stdin.flush()
            assert process.stdout.readline().startswith(b"a.png: Predicted")
            assert process.stdout.read(18) == b"Enter Image Path: "
        process.kill()
    assert [entry["objects"] for entry in json.loads(Path("o.json").read_text())] == [[], []]


def test_flags_stand_anywhere_and_others_are_reported():
    usual = run(*TEST, "a.png", "-thresh", ".3", "-i", "0")
    assert "Warning" not in usual.stderr
    result = run(
        *("-i", "0", "detector", "-thresh", ".3", "test", "-hier", "0.5", "net.data", "-size", "9"),
        *(*MODEL, "-ext_outptu", "-http_post_host", "name", "a.png", "-dont_show"),
    )
    assert result.stdout.splitlines()[1:] == usual.stdout.splitlines()[1:] != []
    reported = re.findall(r"Warning: (\S+) is not honoured", result.stderr)
    assert reported == ["-hier", "-size", "-ext_outptu", "-http_post_host"]
    assert "Did you mean '-ext_output'?" in result.stderr
    assert "there is no GPU 99" in run(*TEST, "a.png", "-i", "99", status=1).stderr
    assert "detector test" in run("detect", *MODEL, "a.png", "-thresh", ".3", status=2).stderr
    assert "detector test" in run("detect", *MODEL, "a.png", "-letter_box", status=2).stderr
    first = run("-dont_show", "-thresh", ".3", *TEST, "a.png")
    assert first.stdout.splitlines()[1:] == usual.stdout.splitlines()[1:]


def test_nothing_is_lost():
    Path("JPEGImages").mkdir()
    image, label = Path("a.png").rename("JPEGImages/a.png").absolute(), Path("labels/a.txt")
    for _ in range(2):
        run(*TEST, str(image), "-save_labels", "-out", "o.json")
    ours = label.read_text()
    assert re.fullmatch(r"([01]( [01]\.\d{4}){4}\n)+", ours)
    label.write_text("0 .5 .5 .1 .1\n")
    assert "--force" in run(*TEST, str(image), "-save_labels", status=1).stderr
    assert label.read_text() == "0 .5 .5 .1 .1\n"
    run(*TEST, str(image), "-save_labels", "--force")
    assert label.read_text() == ours
    assert "net.cfg is an input" in run(*TEST, str(image), "-out", "net.cfg", status=1).stderr
    assert "is the input" in run(*TEST, "predictions.jpg", status=1).stderr


@pytest.fixture
def labelled_photos(shared):
    golden = np.load(shared("reference/forward/map_example.npz"))
    Path("valid.txt").write_text("\n".join(golden["images"]))
    for number, name in enumerate(golden["images"]):
        Path(name).write_bytes(shared(f"images/{name}").read_bytes())
        own = golden["truth"][golden["truth"][:, 0] == number, 1:]
        np.savetxt(Path(name).with_suffix(".txt"), own, "%g")
    return golden


@pytest.mark.parametrize("points", [0, 11, 101])
def test_map_prints_darknets_figures_for_darknets_detections(fastest, labelled_photos, points):
    def report(judged):
        tables = Tables(judged, 80)
        scores = metrics.rank(tables, metrics.match(tables))
        text = mean_average_precision(scores, described.names, 0.25, 0.5, points)
        return "\n".join(text).splitlines()

    golden, described = labelled_photos, read_data(fastest[0]).with_valid()
    examples = read_dataset(fastest[0], ["valid"]).valid
    ours = judging.judge(Detector(cfg=fastest[1], weights=fastest[2]), examples)
    printed = run("detector", "map", *fastest, "-points", str(points)).stdout
    assert printed.splitlines() == report(ours)

    found = golden["detections"][np.argsort(-golden["detections"][:, 2], kind="stable")]
    lines = report([Judged(e, found[found[:, 0] == n, 1:]) for n, e in enumerate(examples)])
    counts, *classes, rates, tallies, method, mean = filter(None, lines)
    assert counts == " detections_count = 359, unique_truth_count = 13"
    form = r"class_id = (\d+), name = .+, ap = (\d+\.\d\d)%   \t \(TP = (\d+), FP = (\d+)\)"
    table = np.array([re.fullmatch(form, line).groups() for line in classes], float)
    assert table[:, 0].tolist() == list(range(80))
    assert np.abs(table[:, 1] / 100 - golden[f"ap_{points}"]).max() <= 1e-4
    assert table[:, 2:].sum(axis=0).tolist() == [10, 16]
    assert rates == " for conf_thresh = 0.25, precision = 0.38, recall = 0.77, F1-score = 0.51"
    assert tallies == " for conf_thresh = 0.25, TP = 10, FP = 16, FN = 3, average IoU = 28.90 %"
    used = f"{points} Recall-points" if points else "Area-Under-Curve for each unique Recall"
    assert method == f" IoU threshold = 50 %, used {used}"
    value = float(golden[f"map_{points}"])
    assert mean == f" mean average precision (mAP@0.50) = {value:f}, or {100 * value:.2f} %"


def test_map_from_the_photos(fastest, labelled_photos):
    def figures(*flags):
        text = run("detector", "map", *fastest, *flags).stdout
        form = r"(?s)TP = (\d+), FP = (\d+), FN = (\d+).*mAP@(.*)\) = (\S+),"
        return list(map(float, re.search(form, text).groups()))

    *counts, _, mean = figures()
    assert counts == labelled_photos["tp_fp_fn"].tolist()
    assert mean == pytest.approx(labelled_photos["map_0"], abs=1e-4)
    hits, false, _, overlap, strict = figures("-iou_thresh", ".8", "-thresh", ".5")
    assert (overlap, hits < 10, hits + false < 26, strict < mean) == (0.8, True, True, True)


@pytest.mark.extended
def test_pycocotools_scores_what_valid_writes(shared):
    sample = shared("data/coco-sample")
    pictures = sorted((sample / "images").iterdir())[:24]
    Path("valid.txt").write_text("\n".join(map(str, pictures)))
    Path("coco.data").write_text("classes=80\nvalid=valid.txt\neval=coco\n")
    model = "coco.data", str(MODELS["yolov4-tiny"].cfg), str(shared("models/yolov4-tiny.weights"))
    run("detector", "valid", *model)
    truths = COCO(str(sample / "instances_val2017_sample.json"))
    scoring = COCOeval(truths, truths.loadRes("results/coco_results.json"), "bbox")
    scoring.params.imgIds = [int(path.stem) for path in pictures]
    for stage in (scoring.evaluate, scoring.accumulate, scoring.summarize):
        stage()
    native = json.loads(run("map", *model, "--no-save", "--json", "-").stdout)
    assert scoring.stats[0] > 0.2
    assert scoring.stats[0] == pytest.approx(native["map50_95"], abs=0.02)


def test_valid_in_both_formats():
    Path("valid.txt").write_text("a.png\n")
    Path("net.data").write_text("names=net.names\nvalid=valid.txt\nresults=out/here\n")
    run("detector", "valid", *FILES)
    ends = "a _bee__ü", "ant", "dont_show_cat"
    assert names_in("out/here") == [f"comp4_det_test_{end}.txt" for end in ends]
    found = Detector(cfg=MODEL[0], weights=MODEL[1])("a.png", 0.001, 0.6)
    ants = found[found.class_id == 0]
    rows = np.loadtxt("out/here/comp4_det_test_ant.txt", usecols=range(1, 6))
    assert np.allclose(rows[:, 0], ants.confidence, atol=1e-6)
    assert np.allclose(rows[:, 1:], np.minimum(ants.xyxy + 1, (90, 60, 90, 60)), atol=1e-4)

    Path("net.data").write_text("valid=valid.txt\neval=coco\n")
    run("detector", "valid", *FILES, "-out", "mine")
    entries = json.loads(Path("results/mine.json").read_text())
    assert [one["category_id"] - 1 for one in entries] == found.class_id.tolist()
    sized = np.hstack((found.xyxy[:, :2], found.xyxy[:, 2:] - found.xyxy[:, :2]))
    assert np.allclose([one["bbox"] for one in entries], sized, atol=1e-4)
    stems = "0042", "7_left_2", "COCO_val2014_000000000042", "dog"
    assert list(map(image_id, stems)) == [42, 7, 42, "dog"]


def test_calc_anchors():
    write_set(3)
    for label in Path("set/labels").iterdir():
        label.write_text("0 .5 .5 .5 .25\n0 .5 .5 .1 .2\n")
    command = "detector", "calc_anchors", "set/shapes.data", "-num_of_clusters", "2"
    lines = run(*command, "-width", "400", "-height", "200").stdout.splitlines()
    counts, pairs = "counters_per_class = 6, 0", " 40, 40, 200, 50"
    assert [*filter(None, lines)] == [counts, " avg IoU = 100.00 %", f"anchors = {pairs}"]
    assert Path("anchors.txt").read_text() == pairs
    assert Path("counters_per_class.txt").read_text() == counts
    assert "= 1.3000,2.6000, 6.5000,3.2500" in run(*command, "-width", "13", "-height", "13").stdout


def test_partial():
    specs = Architecture(MODEL[0]).specs
    write_weights(MODEL[1], Weights(read_weights(MODEL[1], specs).arrays, seen=640))
    whole = Path(MODEL[1]).read_bytes()
    for source in (MODEL[1], MODEL[1], "net.conv.2"):
        run("partial", MODEL[0], source, "net.conv.2", "2")
    end = 20 + 4 * 8 * (4 + 27)
    assert Path("net.conv.2").read_bytes() == whole[:12] + bytes(8) + whole[20:end]
    assert "before layer 2" in run("partial", MODEL[0], "net.conv.2", "x", "3", status=1).stderr
    assert "only 7 layers" in run("partial", *MODEL, "x", "8", status=1).stderr
    assert "--force" in run("partial", *MODEL, MODEL[1], "7", status=1).stderr
    assert Path(MODEL[1]).read_bytes() == whole
