"""Jobs of a given size. Each prepares its files in the working folder, and returns the work."""

import io
import json
import re
import time
from pathlib import Path

import numpy as np
from PIL import Image

from cldarknet import Detector, Network, Tracker
from cldarknet.data.reader import read_dataset
from cldarknet.kernels.detect.boxes import CANDIDATE
from cldarknet.kernels.detect.pictures import Settings
from cldarknet.results.detections import Detections
from cldarknet.runtime.selection import select_device
from cldarknet.tasks.pipeline import BoxPipeline
from tests.support.builders import (
    STRETCH,
    TINY_DETECTOR,
    cfg_text,
    random_graph,
    random_pixels,
    write_model,
    write_square_finder,
)
from tests.support.commands import MODEL, run
from tests.support.labels import read_boxes
from tests.support.shapes import write_set
from tools.clips import numbered, write_clip

# Every cell has a box of each of 20 classes, which is some 50 pixels wide.
_NOISE_FINDER = "conv filters=25 size=4 stride=4 activation=linear | yolo classes=20 anchors=50,50"


def images(count):
    write_model(Path(), TINY_DETECTOR)
    Path("photos").mkdir(exist_ok=True)
    for number in range(count):
        Image.fromarray(numbered(number % 200)).save(f"photos/{number}.jpg")
    return lambda: run("detect", *MODEL, "photos", "--thresh", "0.5", "--json", "-")


def frames(count):
    write_model(Path(), TINY_DETECTOR)
    write_clip(Path("clip.mp4"), (numbered(number % 200) for number in range(count)))
    return lambda: run("detect", *MODEL, "clip.mp4", "--thresh", "0.5", "--track")


def label_files(count):
    write_set(count, count // 4)
    write_model(Path(), Path("shapes.cfg").read_text())
    return lambda: (run("check", "set/shapes.data"), run("map", "set/shapes.data", *MODEL))


def labels_in_a_file(count):
    boxes = np.random.default_rng(0).uniform(0.1, 0.5, (count, 4))
    np.savetxt("a.txt", np.column_stack((np.zeros(count), boxes)), "%g")
    return lambda: [read_boxes(Path("a.txt"), 1) for _ in range(20)]


def coco_pictures(count):
    """With 7.5 objects in each, whose outlines have 24 points, much as in COCO's own."""
    generator, tiny = np.random.default_rng(0), io.BytesIO()
    Image.new("L", (640, 480)).save(tiny, "JPEG")
    Path("images").mkdir(exist_ok=True)
    for number in range(count):  # links spare the disk, but a file can have only so many
        path = Path(f"images/{number:012}.jpg")
        path.unlink(missing_ok=True)
        if number % 1000:
            path.hardlink_to(f"images/{number - number % 1000:012}.jpg")
        else:
            path.write_bytes(tiny.getvalue())
    size = {"width": 640, "height": 480}
    categories = [{"id": 2 * k, "name": f"class {k}"} for k in range(80)]
    with Path("instances.json").open("w") as file:
        # Entry by entry: memory that was freed here would be used again, and go uncounted.
        file.write(json.dumps({"categories": categories})[:-1])
        for k in range(count):
            image = {"id": k, "file_name": f"{k:012}.jpg", **size}
            file.write((", " if k else ', "images": [') + json.dumps(image))
        for k in range(count * 15 // 2):
            box = generator.uniform(0, 240, 4).round(2) + np.array([0, 0, 1, 1]) / 8
            outline = (box[:2] + box[2:] * generator.random((24, 2))).round(2).ravel()
            keys = {"id": k, "image_id": k % count, "category_id": k % 80 * 2, "iscrowd": 0}
            shape = {"bbox": box.tolist(), "area": 100.0, "segmentation": [outline.tolist()]}
            file.write((", " if k else '], "annotations": [') + json.dumps(keys | shape))
        file.write("]}")

    def work():
        dataset = read_dataset("instances.json")
        assert sum(len(example.boxes) for example in dataset.train) == count * 15 // 2
        assert not dataset.problems

    return work


def _noise_finder(side):
    cfg, weights = write_model(Path(), cfg_text(_NOISE_FINDER, side, side, 3))
    return Detector(cfg=cfg, weights=weights), random_pixels(side, side)


def candidates(count, nms=0.45):
    detector, picture = _noise_finder(416)
    threshold = float(detector(picture, 0, 0).confidence[count])
    return lambda: [detector(picture, threshold, nms) for _ in range(10)]


def kept_boxes(count):
    """Of one class, as in an aerial photo. Each is found twice."""
    graph = random_graph(Path(), cfg_text(_NOISE_FINDER, 32, 32, 3))
    pipeline = BoxPipeline(graph, select_device())
    side, generator = round(count**0.5), np.random.default_rng(0)
    crowd = np.zeros(2 * side**2, CANDIDATE)
    crowd["box"], crowd["score"] = np.arange(len(crowd)), generator.random(len(crowd))
    places = np.divmod(crowd["box"] // 2, side)
    crowd["xywh"] = np.column_stack((*places, np.ones((len(crowd), 2)))) / side
    return lambda: [pipeline.merge(crowd, (1, 1), Settings(STRETCH, 0, 0.45)) for _ in range(100)]


def candidates_without_nms(count):
    return candidates(count, 0)


def tiles(count):
    """A picture of that many times the network's size, with eight objects in each."""
    write_square_finder()
    detector, rows = Detector(cfg="net.cfg", weights="net.weights"), np.arange(64) < 16
    square = np.uint8(255) * np.outer(rows, rows)
    picture = np.tile(square, (2 * count // 10, 4 * 10))
    return lambda: detector(picture, tile=True)


def tracks(count):
    generator = np.random.default_rng(0)
    start, speed = generator.uniform(0, 100 * count**0.5, (count, 2)), generator.normal(0, 1, 2)
    scores, classes = generator.uniform(0.1, 1, count), np.zeros(count, np.int32)

    def work():
        tracker = Tracker(0.25)
        for frame in range(100):
            corners = np.tile(start + frame * speed, 2) + np.array([0, 0, 40, 40])
            tracker.update(Detections(corners, scores, classes, ["a"] * count), None)

    return work


def layers(count):
    pair = "conv filters=8 batch_normalize=1 activation=tanh | shortcut from=-1"
    files = write_model(Path(), cfg_text(" | ".join([pair] * (count // 2))))
    return lambda: Network(*files).forward(np.ones((1, 8, 6, 10)))


def measure(job, count):
    """Seconds of the processor and the peak of resident megabytes, once kernels are built."""
    globals()[job](20)()
    work = globals()[job](count)
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before, start = _megabytes("VmRSS"), time.process_time()
    work()
    return time.process_time() - start, before, _megabytes("VmHWM")


def _megabytes(name):
    return int(re.search(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1000
