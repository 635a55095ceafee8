"""The records and the launches of cl/train/augment.cl."""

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
    return _per_pixel("augment", y, target, samples, photos)


def degrade_launches(samples: Buffer, truths: Buffer, y: View, target: Target) -> list[Launch]:
    """Blur and noise, in place."""
    rows = target.scratch.reserve(4 * ALIGNMENT * y.pixels)
    return [
        _per_pixel("blur_rows", y, target, samples, rows),
        _per_pixel("blur_columns_and_add_noise", y, target, samples, rows, truths),
    ]


def _per_pixel(kernel: str, y: View, target: Target, *buffers: Buffer) -> Launch:
    program = y.program("train/augment.cl", WIDTH=ALIGNMENT)
    return Launch(program, kernel, (y.pixels,), target.profile.group, (*y.arguments, *buffers))
