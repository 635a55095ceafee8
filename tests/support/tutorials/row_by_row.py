"""The commonest style: a loop over the rows, then NMSBoxes."""

import cv2
import numpy as np
from cv2 import dnn


def main(cfg, weights, photos, side):
    net = dnn.readNet(weights, cfg)
    layer_names = net.getLayerNames()
    output_layers = [layer_names[i - 1] for i in net.getUnconnectedOutLayers()]
    for photo in photos:
        img = cv2.imread(photo)
        height, width, _ = img.shape
        net.setInput(dnn.blobFromImage(img, 0.00392, (side, side), (0, 0, 0), True, crop=False))
        outs = net.forward(output_layers)
        class_ids, confidences, boxes = [], [], []
        for out in outs:
            for detection in out:
                scores = detection[5:]
                class_id = np.argmax(scores)
                if scores[class_id] > 0.3:
                    w, h = int(detection[2] * width), int(detection[3] * height)
                    x = int(int(detection[0] * width) - w / 2)
                    y = int(int(detection[1] * height) - h / 2)
                    boxes.append([x, y, w, h])
                    confidences.append(float(scores[class_id]))
                    class_ids.append(class_id)
        indexes = dnn.NMSBoxes(boxes, confidences, 0.3, 0.4)
        found = [
            (class_ids[i], confidences[i], boxes[i]) for i in range(len(boxes)) if i in indexes
        ]
        yield found, indexes
