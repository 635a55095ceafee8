"""Results as objects of the `supervision` library. They share no array with ours."""

from typing import TYPE_CHECKING, Any

import numpy as np

from cldarknet.base.extras import needing

if TYPE_CHECKING:
    from cldarknet.results.classifications import Classifications
    from cldarknet.results.detections import Detections


def supervision_detections(found: "Detections") -> Any:
    sv = _library()
    data = {"class_name": np.array(found.labels, str)}
    if found.corners is not None:
        data["xyxyxyxy"] = found.corners.copy()
    if found.keypoints is not None:
        points = sv.KeyPoints(found.keypoints[..., :2], keypoint_confidence=found.keypoints[..., 2])
        data |= sv.Detections.from_key_points(points).data  # which has a layout of its own
    return sv.Detections(
        xyxy=found.xyxy.copy(),
        mask=None if found.masks is None else found.masks.whole(),
        confidence=found.confidence.copy(),
        class_id=found.class_id.astype(int),
        # There too, -1 marks a track that is not yet confirmed.
        tracker_id=None if found.tracker_id is None else found.tracker_id.astype(int),
        data=data,
    )


def supervision_classifications(best: "Classifications") -> Any:
    return _library().Classifications(best.class_id.astype(int), best.confidence.copy())


def _library() -> Any:
    with needing("supervision"):
        import supervision
    return supervision
