"""From a set's files to its scores, beside pycocotools on the command's own `--coco-results`."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_masks

from cldarknet import Detector, evaluate
from tests.support.commands import run
from tests.support.onnx_models import PHOTO, Design, write_onnx
from tests.support.scoring import by_pycocotools
from tests.support.sweeps import sweep

pytestmark = pytest.mark.usefixtures("workplace")


def assert_as_pycocotools(data, model, key=None, kind="bbox"):
    """Our mAP@0.5 of boxes follows Darknet's rule, and so is left out."""
    printed = run("map", str(data), *map(str, model), "--json=-", "--coco-results=found.json")
    ours = json.loads(printed.stdout)[key] if key else json.loads(printed.stdout)
    expected = by_pycocotools(str(data), "found.json", kind)
    if not key:
        del expected["map50"]
    assert 0.05 < expected["map50_95"] < 0.95
    assert {name: ours[name] for name in expected} == pytest.approx(expected, abs=1e-4)


@pytest.mark.extended
def test_the_coco_sample_with_its_crowds(shared):
    model = shared("models/cfg/yolov4-tiny.cfg"), shared("models/yolov4-tiny.weights")
    assert_as_pycocotools(shared("data/coco-sample/instances_val2017_sample.json"), model)


def write_pictures():
    Path("set").mkdir()
    paths = [Path(f"set/{number}.png") for number in range(3)]
    for turns, path in enumerate(paths):
        Image.fromarray(np.rot90(PHOTO[::2, ::2], turns)).save(path)
    return paths


def moved_annotations(found, generator):
    """Every fifth is a crowd, and every seventh pose has no labelled point."""
    for row, box in enumerate(found.xyxy):
        size, is_crowd = box[2:] - box[:2], row % 5 == 4
        shift = generator.normal(size=2) * 0.05 * size
        own = {
            "category_id": 10 * int(found.class_id[row]) + 3,
            "bbox": [*(box[:2] + shift).tolist(), *size.tolist()],
            "area": 0.6 * float(size.prod()),
            "iscrowd": int(is_crowd),
        }
        if found.keypoints is not None:
            points = found.keypoints[row, :, :2]
            points = points + generator.normal(size=points.shape) * 0.04 * size
            states = generator.integers(3, size=(len(points), 1)) * (row % 7 != 6)
            points = np.hstack((points * (states > 0), states)).ravel().tolist()
            yield own | {"keypoints": points, "num_keypoints": int(np.count_nonzero(states))}
            continue
        mask = np.roll(found[[row]].mask[0], shift.astype(int), (1, 0)).astype(np.uint8)
        rings = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        runs = coco_masks.encode(np.asfortranarray(mask))
        if polygons := [(ring.ravel() + 0.5).tolist() for ring in rings if len(ring) > 2]:
            runs["counts"] = runs["counts"].decode()
            yield own | {"segmentation": runs if is_crowd or row % 2 else polygons}


def write_coco(detector, paths, thresh):
    """The labels are the model's detections, a little moved."""
    generator, images, annotations = np.random.default_rng(0), [], []
    for number, path in enumerate(paths, 5):
        with Image.open(path) as image:
            width, height = image.size
        images.append({"id": number, "file_name": path.name, "width": width, "height": height})
        moved = moved_annotations(detector(path, thresh, 0.45)[:20], generator)
        annotations += [one | {"image_id": number} for one in moved]
    content = {
        "images": images,
        "categories": [{"id": 10 * k + 3, "name": name} for k, name in enumerate(detector.names)],
        "annotations": [one | {"id": number} for number, one in enumerate(annotations, 1)],
    }
    (file := paths[0].with_name("labels.json")).write_text(json.dumps(content))
    return file


@pytest.mark.sweep
def test_masks_in_a_coco_file():
    model = write_onnx("best.onnx", Design(task="segment"))
    data = write_coco(Detector(model), write_pictures(), 0.05)
    assert_as_pycocotools(data, [model], "masks", "segm")
    assert "<th>Masks</th>" in Path("predictions/report.html").read_text()


@pytest.mark.sweep
def test_a_persons_keypoints_in_a_coco_file(shared):
    """pycocotools knows only those 17."""
    photos, model = shared("data/coco-sample/images"), shared("models/onnx/yolo11n-pose.onnx")
    Path("set").mkdir()
    for photo in sorted(photos.iterdir())[:12]:
        Path("set", photo.name).write_bytes(photo.read_bytes())
    data = write_coco(Detector(model), sorted(Path("set").iterdir()), 0.05)
    assert_as_pycocotools(data, [model], "keypoints", "keypoints")
    assert "<th>Keypoints</th>" in Path("predictions/report.html").read_text()


@pytest.mark.parametrize(
    ("task", "key"),
    [("obb", "rotated_boxes"), sweep("pose", "keypoints"), sweep("segment", "masks")],
)
def test_a_model_finds_the_shapes_in_its_own_text_labels(task, key):
    model = write_onnx("best.onnx", Design(task=task))
    write_pictures()
    run("detect", model, "set", "--nms=0.45", "--save-labels", "--no-save", "--output=set")
    for path in Path("set").glob("?.txt"):  # a random model's corners can lie pictures away
        lines = path.read_text().splitlines(keepends=True)
        path.write_text("".join(s for s in lines if all(-1 < float(n) < 2 for n in s.split()[1:])))
    result = evaluate(Detector(model), "set").to_dict()
    assert [name for name in ("masks", "keypoints", "rotated_boxes") if result[name]] == [key]
    assert result[key]["map50"] > 0.9 * result["map50"] > 0.2
