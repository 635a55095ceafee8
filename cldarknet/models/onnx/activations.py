"""Activations, known by their curves. Exporters spell one with any number of nodes."""

import numpy as np

from cldarknet.models.onnx.nodes import Array

# Between the whole numbers, where `stair` jumps, and far enough out to meet any clipping.
SAMPLES = np.array([-70.3, -20.3, *np.arange(-8.1, 8, 0.25), 20.3, 70.3], np.float32)


def logistic(x: Array) -> Array:
    return np.asarray(0.5 + 0.5 * np.tanh(x / 2))


def _curves(x: Array) -> dict[str, Array]:
    """The functions of cl/common/activations.cl."""
    above, below = np.maximum(x, 0), np.minimum(x, 0)
    return {
        "linear": x,
        "swish": x * logistic(x),
        "relu": above,
        "relu6": x.clip(0, 6),
        "leaky": above + 0.1 * below,
        "relie": above + 0.01 * below,
        "ramp": above + 0.1 * x,
        "elu": above + np.expm1(below),
        "selu": 1.0507 * (above + 1.6732 * np.expm1(below)),
        "gelu": x * logistic(1.59577 * x + 0.071354 * x**3),
        "mish": x * np.tanh(np.logaddexp(0, x)),
        "hard_mish": x * (x / 2 + 1).clip(0, 1),
        "logistic": logistic(x),
        "loggy": np.tanh(x / 2),
        "tanh": np.tanh(x),
        "hardtan": x.clip(-1, 1),
        "lhtan": 0.999 * x.clip(0, 1) + 0.001 * x,
        "plse": 0.115 * x.clip(-4, 4) + 0.01 * x + 0.5,
        "stair": np.floor(x / 2) + np.floor(x) % 2 * (x % 1),
    }


_NAMES, _VALUES = zip(*_curves(SAMPLES).items(), strict=True)
_TABLE = np.array(_VALUES)
# For constants that were rounded to halves, and for GELU's two forms.
_TOLERANCE = 6e-4 + 3e-4 * np.abs(_TABLE) * (SAMPLES < 0) + 1e-5 * np.abs(_TABLE)


def activation_of(curve: Array) -> str | None:
    """The one that makes this of SAMPLES."""
    matches = (np.abs(_TABLE - curve) <= _TOLERANCE).all(axis=1)
    return _NAMES[matches.argmax()] if matches.any() else None
