"""Average precision against Darknet, pycocotools and small cases."""

import json

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from cldarknet import Detector
from cldarknet.data.scan import Scan
from cldarknet.evaluation.evaluation import judge
from cldarknet.evaluation.metrics import Judged, confusion, score
from cldarknet.formats.data import read_data
from tests.support.commands import run

NONE = np.zeros((0, 5))


def corner_box(box, size):
    return (np.concatenate((box[:2] - box[2:] / 2, box[2:])) * np.tile(size, 2)).tolist()


def pycocotools_scores(truths, pictures, ids, categories):
    results = [
        {
            "image_id": image,
            "category_id": categories[int(row[0])],
            "score": float(row[1]),
            "bbox": corner_box(row[2:], [truths.imgs[image][side] for side in ("width", "height")]),
        }
        for image, picture in zip(ids, pictures, strict=True)
        for row in picture.found
    ]
    evaluation = COCOeval(truths, truths.loadRes(results), "bbox")
    for stage in (evaluation.evaluate, evaluation.accumulate, evaluation.summarize):
        stage()
    return evaluation.stats[1], evaluation.stats[0]


def test_darknets_figures(shared):
    golden = np.load(shared("reference/forward/map_example.npz"))
    truths, found = golden["truth"], golden["detections"]
    found = found[np.argsort(-found[:, 2], kind="stable")]
    pictures = [
        Judged(found[found[:, 0] == i, 1:], truths[truths[:, 0] == i, 1:], NONE) for i in range(5)
    ]
    scores = score(pictures, 80)
    for points in (0, 11, 101):
        ours = [one.ap50(points) for one in scores.classes]
        assert np.abs(ours - golden[f"ap_{points}"]).max() <= 1e-4
        assert abs(scores.map50(points) - golden[f"map_{points}"]) <= 1e-4
    hits, false = np.sum([one.counts(0.25) for one in scores.classes], axis=0)
    assert [hits, false, len(truths) - hits] == golden["tp_fp_fn"].tolist()
    assert abs(scores.average_iou(0.25) - 0.2890) <= 1e-4  # by score; see the golden's README


def test_cocos_figure_on_crowded_random_boxes():
    generator, pictures, truths = np.random.default_rng(0), [], COCO()
    for _ in range(20):
        own = np.column_stack((generator.integers(3, size=9), generator.uniform(0.3, 0.5, (9, 4))))
        guesses = own[generator.integers(9, size=30)] + generator.normal(0, 0.02, (30, 5)) * [
            0,
            1,
            1,
            1,
            1,
        ]
        scores = np.sort(generator.random(30))[::-1]
        pictures.append(Judged(np.insert(guesses, 1, scores, axis=1), own, NONE))
    rows = [(image, row) for image, picture in enumerate(pictures) for row in picture.truths]
    truths.dataset = {
        "info": {},
        "images": [{"id": image, "width": 99, "height": 99} for image in range(20)],
        "categories": [{"id": number} for number in range(4)],
        "annotations": [
            {"id": n, "image_id": image, "category_id": int(row[0]), "iscrowd": 0, "area": 9}
            | {"bbox": corner_box(row[1:], (99, 99))}
            for n, (image, row) in enumerate(rows, 1)
        ],
    }
    truths.createIndex()
    _, expected = pycocotools_scores(truths, pictures, range(20), range(4))
    assert score(pictures, 4).map50_95 == pytest.approx(expected, abs=1e-3)


def test_difficult_objects_and_confusion():
    here, there, elsewhere = ([x, 0.5, 0.1, 0.1] for x in (0.2, 0.5, 0.8))
    found = np.array([[0, 0.9, *there], [0, 0.8, *here], [0, 0.7, *elsewhere], [1, 0.6, *here]])
    truths = np.array([[0, *here], [1, *elsewhere], [1, 0.5, 0.9, 0.1, 0.1]])
    plain, forgiving = Judged(found, truths, NONE), Judged(found, truths, np.array([[0, *there]]))
    assert [score([one], 2).classes[0].ap50() for one in (plain, forgiving)] == [0.5, 1]
    assert score([forgiving], 2).classes[0].ap50_95 == 1
    assert confusion([forgiving], 2, 0.25).tolist() == [[1, 0, 0], [1, 0, 1], [0, 1, 0]]


@pytest.mark.sweep
def test_yolov4_tiny_on_the_coco_sample(shared, device):
    data, weights = shared("data/coco-sample/coco.data"), shared("models/yolov4-tiny.weights")
    command = "map", str(data), "yolov4-tiny", str(weights), "--no-save", "--json", "-"
    ours, halves = (json.loads(run(*command, "--precision", p).stdout) for p in ("fp32", "fp16"))
    assert halves != ours
    for score_name in ("map50", "map50_95"):
        assert halves[score_name] == pytest.approx(ours[score_name], abs=0.003)
    examples = Scan(read_data(data), 80).validation(decode=False)
    pictures = judge(Detector("yolov4-tiny", weights=weights, device=device), examples)
    truths = COCO(str(shared("data/coco-sample/instances_val2017_sample.json")))
    ids = [int(example.image.stem) for example in examples]
    theirs = pycocotools_scores(truths, pictures, ids, sorted(truths.cats))
    print(ours["map50"], ours["map50_95"], theirs)
    assert (ours["map50"], ours["map50_95"]) == pytest.approx(theirs, abs=0.01)
    assert ours["map50"] == pytest.approx(0.42, abs=0.005)
    assert sum(entry["truths"] for entry in ours["classes"]) == 1728
