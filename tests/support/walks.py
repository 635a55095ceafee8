"""Objects on known paths, as detections and as pictures for `write_square_finder`'s network."""

import numpy as np

from cldarknet import Detections


def seen(*objects):
    """Each object is (centre x, centre y, score, class), 40 by 80 pixels."""
    rows = np.array(objects, np.float32).reshape(-1, 4)
    xyxy = np.tile(rows[:, :2], 2) + np.array([-20, -40, 20, 40], np.float32)
    class_id = rows[:, 3].astype(np.int32)
    return Detections(xyxy, rows[:, 2], class_id, [str(number) for number in class_id])


def squares(*centres):
    pixels = np.zeros((128, 256, 3), np.uint8)
    for x, y in centres:
        pixels[y - 8 : y + 8, x - 8 : x + 8] = 255
    return pixels
