"""Finding users' layers by their section's name, and reading such a section."""

from collections.abc import Callable, Sequence
from importlib import metadata

import numpy as np

from cldarknet.base.errors import CldarknetError
from cldarknet.formats.darknet.cfg import Section
from cldarknet.graph.tensors import Floats, Shape, Tensor
from cldarknet.models.darknet import user_layer
from cldarknet.models.darknet.layers.layer import Builder, Layer

_ENTRY_POINTS = "cldarknet.layers"
_registered: dict[str, type[user_layer.Layer]] = {}


def add(kind: type[user_layer.Layer]) -> None:
    """A class may replace its earlier self, as when a notebook's cell runs again."""
    known = _registered.get(kind.section, kind)
    if _full_name(known) != _full_name(kind):
        raise CldarknetError(f"[{kind.section}] is already registered, by {_full_name(known)}.")
    _registered[kind.section] = kind


def names() -> set[str]:
    return {*_registered, *metadata.entry_points(group=_ENTRY_POINTS).names}


def find(name: str) -> type[user_layer.Layer] | None:
    """A plug-in is imported only when its section is asked for, so a broken one harms no other."""
    if name in _registered:
        return _registered[name]
    points = {point.value: point for point in metadata.entry_points(group=_ENTRY_POINTS, name=name)}
    if not points:
        return None
    if len(points) > 1:
        raise CldarknetError(f"{' and '.join(sorted(points))} each offer [{name}]. Uninstall one.")
    ((value, point),) = points.items()
    try:
        kind = point.load()
    except Exception as error:  # whatever the plug-in's own code raises
        problem = f"{type(error).__name__}: {error}"
        raise CldarknetError(f"cannot load {value}, for [{name}]: {problem}") from error
    is_layer = isinstance(kind, type) and issubclass(kind, user_layer.Layer)
    if not is_layer or getattr(kind, "section", None) != name:
        raise CldarknetError(f'{value} is not a cldarknet.custom.Layer with section = "{name}".')
    add(kind)
    return _registered[name]


def _full_name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


class CustomSection(Layer):
    """Reads the section of any user's layer."""

    def __init__(
        self,
        user_class: type[user_layer.Layer],
        section: Section,
        x: Shape,
        earlier: Sequence[Layer],
    ) -> None:
        self._class = user_class
        super().__init__(section, x, earlier)

    @property
    def kind(self) -> str:
        return self._class.section

    def configure(self, options: Section, x: Shape) -> Shape:
        readers: dict[type, Callable[[str], float]] = {
            bool: options.flag,
            int: options.integer,
            float: lambda key: options.real(key, 0),
        }
        types = user_layer.option_types(self._class)
        given = {key: readers[kind](key) for key, kind in types.items() if key in options}
        try:
            self._fitted = user_layer.Fitted(self._class(**given), x)
        except CldarknetError as error:
            raise options.error(str(error)) from error
        self.arrays = self._fitted.array_shapes
        self.summary = " ".join(f"{key}={value:g}" for key, value in self._fitted.options.items())
        return self._fitted.output

    def lower(self, x: Tensor, graph: Builder) -> Tensor:
        arrays = [graph.parameter(self, name) for name in self.arrays]
        return graph.add(self._fitted.operation(x, arrays))

    def check_trainable(self) -> None:
        self._fitted.check_trainable()

    def starting_arrays(self, generator: "np.random.Generator") -> dict[str, Floats]:
        return self._fitted.start(generator)
