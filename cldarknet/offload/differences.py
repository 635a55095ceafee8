"""A custom layer's gradient functions against finite differences of its forward one."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from cldarknet.base.arguments import as_floats, check_number
from cldarknet.base.errors import CldarknetError
from cldarknet.graph.tensors import Floats, Shape
from cldarknet.models.darknet import user_layer
from cldarknet.offload.functions import CustomLayer
from cldarknet.offload.operator import Operator, Placement
from cldarknet.runtime.selection import DeviceSpec

_USUAL_INPUT = 2, 12, 6, 8
_MOST_PLACES = 200  # that are tried in each array
# Rounding spoils a short step, and a kink or a sharp bend a long one. So the best of these counts.
_STEPS = 1e-2, 1e-3, 1e-4
_JITTER = 0.1  # on the parameters, whose starting zeros and ones would hide mistakes
_LEAST_SIZE = 0.01  # of the outputs' size; a gradient below that is compared with it instead


def compare(
    layer: user_layer.Layer, given: ArrayLike | None, tolerance: float, device: DeviceSpec
) -> dict[str, float]:
    check_number("tolerance", tolerance, 0, 1)
    random = np.random.default_rng(0)
    x = as_floats(random.standard_normal(_USUAL_INPUT) if given is None else given, "x").copy()
    if x.ndim != 4 or not x.size:
        raise CldarknetError(f"x must be NCHW and not empty, but its shape is {x.shape}.")
    function = CustomLayer(layer, Shape(*x.shape[1:]))
    operator, start = Operator(function, Placement(device, "fp32")), function.fitted.start(random)
    arrays = [a + _JITTER * random.uniform(size=a.shape).astype(np.float32) for a in start.values()]

    (y,), _ = operator.forward(x, arrays)
    if not np.isfinite(y).all():
        raise CldarknetError(f"[{layer.section}] gives NaN or infinity. Pass an x that suits it.")
    dy = random.standard_normal(y.shape, np.float32)
    dx, others = operator.backward(x, arrays, [dy])
    least = max(_LEAST_SIZE * _size(y), 1e-30)

    def change() -> float:
        """In sum(dy * y), whose gradients those are."""
        return float((dy * (operator.forward(x, arrays)[0][0] - y)).sum(dtype=np.float64))

    errors, complaints = {}, []
    for name, values, gradient in zip(["x", *start], [x, *arrays], [*dx, *others], strict=True):
        places = np.sort(random.permutation(values.size)[:_MOST_PLACES])
        slopes = np.array([_slopes(values, place, change) for place in places])
        claimed, central = gradient.ravel()[places], slopes.mean(axis=2)
        # At a kink, as ReLU has at 0, anything between the slopes on its two sides is right.
        sides = np.sort(slopes[:, 1])
        nearest = np.column_stack([central, claimed.clip(sides[:, 0], sides[:, 1])])
        size = np.maximum(np.abs(central[:, 1]), max(_size(central[:, 1]), least))
        misses = np.nan_to_num(np.fmin.reduce(np.abs(nearest.T - claimed)) / size, nan=np.inf)
        errors[name], worst = float(misses.max()), misses.argmax()
        if errors[name] > tolerance:
            complaints.append(
                f"{_call(name, places[worst], x.shape)} is {claimed[worst]:.4g}, but differences "
                f"of forward give {central[worst, 1]:.4g}. It is wrong at "
                f"{(misses > tolerance).sum()} of the {len(places)} places tried."
            )
    if complaints:
        raise CldarknetError("\n".join([f"[{layer.section}] has wrong gradients:", *complaints]))
    return errors


def _slopes(values: Floats, place: int, change: Callable[[], float]) -> list[list[float]]:
    """For each step, the slope to the left and to the right of one value."""
    kept = float(values.flat[place])

    def slope(step: float) -> float:
        values.flat[place] = kept + step * max(abs(kept), 1)
        return change() / (float(values.flat[place]) - kept)

    slopes = [[slope(-step), slope(step)] for step in _STEPS]
    values.flat[place] = kept
    return slopes


def _size(values: Floats) -> float:
    finite = values[np.isfinite(values)].astype(np.float64)
    return float(np.sqrt((finite**2).sum() / max(finite.size, 1)))


def _call(name: str, place: int, x: tuple[int, ...]) -> str:
    if name != "x":
        return f"the sum of {name}_gradient for index {place}"
    picture, channel, row, column = np.unravel_index(place, x)
    return f"backward for channel {channel}, row {row}, column {column} of picture {picture}"
