"""The records and the launches of cl/train/augment.cl."""

import numpy as np

from cldarknet.graph.tensors import ALIGNMENT
from cldarknet.kernels.ops.common import launch
from cldarknet.kernels.target import Target, View
from cldarknet.runtime.queue import Buffer, Launch

_FILE = "train/augment.cl"
PLACEMENT = np.dtype(
    [
        ("start", "u4"),
        ("size", "i4", 2),
        ("to_photo", "f4", (2, 3)),
        ("mean", "f4", 3),
        ("colour", "f4", 3),  # hue, saturation and exposure
    ]
)
SAMPLE = np.dtype(
    [
        ("cut", "i4", 2),
        ("is_mixup", "i4"),
        ("patch", "i4", (2, 2)),  # its first corner, and the one past its end
        ("blur_radius", "i4"),
        ("sharp", "i4", 2),  # the first truth that is not blurred, and the one past the last
        ("noise", "f4"),
        ("noise_seed", "u4"),
        ("photos", PLACEMENT, 4),
    ]
)


def augment_launch(samples: Buffer, photos: Buffer, y: View, target: Target) -> Launch:
    return launch(target, _FILE, "augment", y.pixels, [y], samples, photos)


def degrade_launches(samples: Buffer, truths: Buffer, y: View, target: Target) -> list[Launch]:
    """Blur and noise, in place."""
    rows = target.scratch.reserve(4 * ALIGNMENT * y.pixels)
    return [
        launch(target, _FILE, "blur_rows", y.pixels, [y], samples, rows),
        launch(target, _FILE, "blur_columns_and_add_noise", y.pixels, [y], samples, rows, truths),
    ]
