"""Layers of your own: one class and one .cl file. docs/extending.md is the tutorial."""

from typing import TYPE_CHECKING, TypeVar

from numpy.typing import ArrayLike

from cldarknet.base.errors import CldarknetError
from cldarknet.models.darknet import plugins
from cldarknet.models.darknet.layers.catalogue import is_built_in
from cldarknet.models.darknet.user_layer import Layer, option_types

if TYPE_CHECKING:
    from cldarknet.runtime.selection import DeviceSpec

__all__ = ["Layer", "check_gradients", "register"]

_Class = TypeVar("_Class", bound=type[Layer])


def register(layer_class: _Class) -> _Class:
    """A class decorator, after which any cfg in this process may have the layer's section."""
    if not (isinstance(layer_class, type) and issubclass(layer_class, Layer)):
        raise CldarknetError(f"{layer_class!r} is not a subclass of cldarknet.custom.Layer.")
    option_types(layer_class)
    if is_built_in(layer_class.section):
        raise CldarknetError(f"[{layer_class.section}] is built in. Choose another `section`.")
    plugins.add(layer_class)
    return layer_class


def check_gradients(
    layer: Layer,
    x: ArrayLike | None = None,
    *,
    tolerance: float = 0.01,
    device: "DeviceSpec" = None,
) -> dict[str, float]:
    """Compare a layer's gradients with finite differences, and raise if any is wrong.

    `x` is an NCHW input; without it, a random one of shape (2, 12, 6, 8) is used. Returns the
    largest relative error for "x" and for each parameter.
    """
    from cldarknet.offload.differences import compare  # defining a layer loads no driver

    return compare(layer, x, tolerance, device)
