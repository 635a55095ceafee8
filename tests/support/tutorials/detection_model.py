"""The short style, in which DetectionModel does it all."""

import cv2
from cv2 import dnn


def main(cfg, weights, photos, side):
    model = dnn.DetectionModel(dnn.readNet(cfg, weights))
    model.setInputParams(size=(side, side), scale=1 / 255, swapRB=True)
    for photo in photos:
        frame = cv2.imread(photo)
        classes, scores, boxes = model.detect(frame, 0.3, 0.4)
        for box in boxes:
            cv2.rectangle(frame, box, (0, 255, 0), 2)
        yield classes, scores, boxes
