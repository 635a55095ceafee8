"""All the photos in one blob, with a backend, a target and the time taken."""

from pathlib import Path

import cv2
import numpy as np
from cv2 import dnn


def main(cfg, weights, photos, side):
    net = dnn.readNetFromDarknet(Path(cfg), Path(weights))
    net.setPreferableBackend(dnn.DNN_BACKEND_OPENCV)
    net.setPreferableTarget(dnn.DNN_TARGET_CPU)
    last = net.getLayer(net.getLayerId(net.getLayerNames()[-1]))
    assert last.type == "Region"
    images = [cv2.imread(photo) for photo in photos]
    net.setInput(dnn.blobFromImages(images, 1 / 255.0, (side + 32, side), swapRB=True))
    outputs = np.concatenate(net.forward(net.getUnconnectedOutLayersNames()), axis=1)
    ticks, _ = net.getPerfProfile()
    assert 0 < ticks / cv2.getTickFrequency() < 600
    for image, rows in zip(images, outputs, strict=True):
        rows = rows[rows[:, 5:].max(axis=1) > 0.25]
        boxes = rows[:, :4] * np.tile(image.shape[1::-1], 2)
        boxes[:, :2] -= boxes[:, 2:] / 2
        scores = rows[:, 5:].max(axis=1)
        idxs = dnn.NMSBoxes(boxes.astype("int").tolist(), scores.tolist(), 0.25, 0.45)
        yield [rows[i] for i in idxs.flatten()] if len(idxs) > 0 else [], idxs
