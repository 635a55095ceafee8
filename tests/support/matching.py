"""Holds what a model finds to what its makers' steps find around ONNX Runtime."""

import numpy as np

from cldarknet import Classifier, Detector
from tests.reference import makers

# The largest errors allowed. For boxes and masks it is 1 - IoU, and for points it is in pixels.
LIMITS = {
    "score": 0.01,
    "box": 0.02,
    "keypoint": 1,
    "keypoint score": 0.01,
    "corner": 1,
    "mask": 0.03,
}


def box_errors(box, boxes):
    """1 - IoU. Clipping can leave a box no area, and then its edges must agree."""
    low, high = np.maximum(box[:2], boxes[:, :2]), np.minimum(box[2:], boxes[:, 2:])
    both = (high - low).clip(0).prod(1)
    either = (box[2:] - box[:2]).prod() + (boxes[:, 2:] - boxes[:, :2]).prod(1) - both
    same_edges = np.abs(boxes - box).max(1) < 0.01
    return np.where((both == 0) & same_edges, 0, 1 - both / either.clip(1e-12))


def _alike(found, row, others):
    """The rows of `others` with the class, box and score of that row, nearest first."""
    boxes = box_errors(found.xyxy[row], others.xyxy)
    scores = np.abs(others.confidence - found.confidence[row])
    alike = (boxes < LIMITS["box"]) & (scores < LIMITS["score"])
    rows = np.flatnonzero(alike & (others.class_id == found.class_id[row]))
    return rows[np.argsort((boxes + scores)[rows])].tolist()


def _errors(found, ours, expected, theirs):
    yield "score", abs(found.confidence[ours] - expected.confidence[theirs])
    yield "box", box_errors(found.xyxy[ours], expected.xyxy[[theirs]])[0]
    if expected.keypoints is not None:
        apart = found.keypoints[ours] - expected.keypoints[theirs]
        yield "keypoint", np.hypot(apart[:, 0], apart[:, 1]).max()
        yield "keypoint score", np.abs(apart[:, 2]).max()
    if expected.corners is not None:
        yield "corner", np.hypot(*(found.corners[ours] - expected.corners[theirs]).T).max()
    if expected.mask is not None:
        one, other = found.mask[ours], expected.mask[theirs]
        yield "mask", np.count_nonzero(one ^ other) / max(np.count_nonzero(one | other), 1)


def differences(found, expected):
    """A line for each fault, and the largest error of each kind."""
    for name in ("keypoints", "corners", "mask"):
        if (getattr(found, name) is None) != (getattr(expected, name) is None):
            return [f"only one side has {name}"], {}

    def describe(rows, row):
        box = rows.xyxy[row].astype(float).round(2).tolist()
        return f"class {rows.class_id[row]} at {box}, scoring {rows.confidence[row]:.6f}"

    faults, worst, unpaired = [], {}, set(range(len(found)))
    for theirs in range(len(expected)):
        ours = next((row for row in _alike(expected, theirs, found) if row in unpaired), None)
        if ours is None:
            if not expected.doubtful[theirs]:
                faults.append(f"missing: {describe(expected, theirs)}")
            continue
        unpaired.remove(ours)
        for kind, error in _errors(found, ours, expected, theirs):
            worst[kind] = max(worst.get(kind, 0), float(error))
            if not error < LIMITS[kind]:
                faults.append(f"{kind} off by {error:.3g}: {describe(expected, theirs)}")
    extra = [row for row in sorted(unpaired) if not _alike(found, row, expected.near_misses)]
    return faults + [f"extra: {describe(found, row)}" for row in extra], worst


def assert_same_detections(found, expected):
    """Only a box within `makers.MARGIN` of a threshold may be on one side alone."""
    faults, _ = differences(found, expected)
    assert not faults, f"{len(faults)} faults in {len(expected)} boxes:\n" + "\n".join(faults[:10])


def assert_as_its_makers(path, pictures, *, like=None, size=None, **thresholds):
    """Run a file of any task, and return how many boxes or classes were compared.

    `like` is the file for ONNX Runtime, if that is another.
    """
    like, compared = like or path, 0
    if makers.load(like).task == "classify":
        classifier = Classifier(str(path), size=size)
        for picture in pictures:
            expected = makers.classify(like, picture, size)
            best = classifier(picture, top=len(expected))
            assert sorted(best.class_id) == list(range(len(expected)))
            expected = expected[best.class_id]
            # Among a thousand classes nearly every score is below the plain limit.
            limits = np.minimum(LIMITS["score"], expected / 20 + 1e-6)
            assert (np.abs(best.confidence - expected) < limits).all()
            compared += len(expected)
        return compared
    detector = Detector(str(path), size=size)
    for picture in pictures:
        expected = makers.detect(like, picture, size=size, **thresholds)
        assert_same_detections(detector(picture, **thresholds), expected)
        compared += np.count_nonzero(~expected.doubtful)
    return compared
