"""The published networks and photos that the reference data has Darknet's results for."""

import json

import numpy as np

from cldarknet.kernels.detect.pictures import Settings
from cldarknet.media.images.reader import Picture
from cldarknet.models.darknet.architecture import Architecture
from cldarknet.tasks.pipeline import BoxPipeline
from tests.support.builders import LETTERBOX, STRETCH, assert_same_boxes, box_rows

SYNTHETIC = """
    Gaussian_yolov3_BDD darknet19 darknet53 enet-coco resnet50 yolov1-tiny yolov2-tiny-voc
    yolov2-tiny yolov2 yolov3-spp yolov3-tiny-prn yolov3-tiny yolov3 yolov4-csp yolov4-p5
    yolov4-tiny-3l yolov4-tiny yolov4 yolov4x-mish yolov7-tiny yolov7
""".split()
FASTEST = ["yolo-fastest-1.1", "yolo-fastest-1.1-xl"]
PHOTOS = ["dog.jpg", "eagle.jpg", "giraffe.jpg", "horses.jpg", "person.jpg"]


def listed_rows(listed):
    return np.array([[entry["class_id"], entry["prob"], *entry["box"]] for entry in listed])


def check_golden_detections(shared, device, name="yolo-fastest-1.1", mode="stretch"):
    golden = json.loads(shared(f"reference/forward/{name}.detections.json").read_text())
    pixels = np.load(shared("reference/forward/dog_input.npz"))["image_u8"]
    graph = Architecture(shared(f"models/{name}.cfg")).load(shared(f"models/{name}.weights"))
    settings = Settings(
        LETTERBOX if mode == "letterbox" else STRETCH, golden["thresh"], golden["nms"]
    )
    kept = BoxPipeline(graph, device).submit([Picture(pixels)], settings)()
    assert_same_boxes(box_rows(kept), listed_rows(golden["images"]["dog.jpg"][mode]), 1e-4)
