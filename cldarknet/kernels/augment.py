"""The records and the launch of cl/augment.cl."""

import numpy as np

from cldarknet.graph.tensors import ALIGNMENT
from cldarknet.kernels.target import Target, View
from cldarknet.runtime.queue import Buffer, Launch

PLACEMENT = np.dtype(
    [
        ("start", "u4"),
        ("size", "i4", 2),
        ("to_photo", "f4", (2, 3)),
        ("mean", "f4", 3),
        ("colour", "f4", 3),  # hue, saturation and exposure
    ]
)
SAMPLE = np.dtype([("cut", "i4", 2), ("is_mixup", "i4"), ("photos", PLACEMENT, 4)])


def augment_launch(samples: Buffer, photos: Buffer, y: View, target: Target) -> Launch:
    program, arguments = (
        target.program("augment.cl", WIDTH=ALIGNMENT),
        (*y.arguments, samples, photos),
    )
    return Launch(program, "augment", (y.pixels,), target.profile.group, arguments)
