"""A file of YOLO text, as rows of numbers."""

from cldarknet.formats.annotations.yolo import read_yolo


def read_boxes(path, classes):
    """The good boxes, and what is wrong with the others."""
    labels = read_yolo(path, classes)
    boxes = labels.objects.relative_boxes((1, 1))
    boxes[:, 0] = [labels.classes[place] for place in labels.objects.rows["class_id"]]
    return boxes, labels.problems
