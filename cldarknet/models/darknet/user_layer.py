"""The class that users derive their own layers from, and the checks on what they put in it."""

import inspect
import math
import re
import sys
import typing
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from cldarknet.base.errors import CldarknetError, StrPath, did_you_mean, file_errors
from cldarknet.base.text import decode
from cldarknet.graph.operations import Custom
from cldarknet.graph.tensors import Floats, Parameter, Shape, Tensor
from cldarknet.models.darknet.layers.layer import KEYS_OF_ANY_LAYER, REFUSED_KEYS

# A cfg is read in lower case, and these names are also fields of a struct in OpenCL C.
NAME = re.compile(r"[a-z][a-z0-9_]*")
_TAKEN = {
    *"x y dy section source parameters output_shape".split(),
    *KEYS_OF_ANY_LAYER,
    *REFUSED_KEYS,
    *"auto bool break case char const constant continue default do double else enum".split(),
    *"extern false float for generic global goto half if inline int kernel local long".split(),
    *"pipe private register restrict return short signed sizeof static struct switch".split(),
    *"true typedef uniform union unsigned void volatile while".split(),
}
_LARGEST = {bool: 1, int: 2**31 - 1, float: float(np.finfo(np.float32).max)}
_KINDS = {bool: "True or False", int: "a whole number of 32 bits", float: "a finite number"}


class Layer:
    """Derive from this to make a cfg section. docs/extending.md is the tutorial.

    Each annotated attribute is an option: an int, a float or a bool, with a default. The cfg and
    the constructor's keywords set them. Either method may raise ValueError to refuse its input.
    """

    section: ClassVar[str]  # its name in a cfg
    source: ClassVar[StrPath]  # its .cl file, from the folder of the class's own file

    def __init__(self, **options: float) -> None:
        known = option_types(type(self))
        for name, value in options.items():
            if name not in known:
                hint = did_you_mean(name, known)
                raise CldarknetError(f"{type(self).__name__} has no option '{name}'.{hint}")
            setattr(self, name, value)
        options_of(self)

    def output_shape(self, channels: int, height: int, width: int) -> tuple[int, int, int]:
        """The output's channels, height and width for such an input."""
        return channels, height, width

    def parameters(
        self, channels: int, height: int, width: int, random: "np.random.Generator"
    ) -> Mapping[str, ArrayLike]:
        """The learned arrays as training starts, by name, in the order of the .weights file."""
        return {}

    def __repr__(self) -> str:
        options = ", ".join(f"{name}={value}" for name, value in options_of(self).items())
        return f"{type(self).__name__}({options})"


def option_types(kind: type[Layer]) -> dict[str, type]:
    """Also checks the class."""
    section, source = (getattr(kind, name, None) for name in ("section", "source"))
    if not (isinstance(section, str) and NAME.fullmatch(section)):
        raise CldarknetError(
            f"{kind.__name__} needs a `section` of lower-case letters, digits and underscores, "
            'as in section = "my_layer".'
        )
    if not isinstance(source, str | Path):
        raise CldarknetError(f'{kind.__name__} needs a `source`, as in source = "{section}.cl".')
    types = {
        name: hint
        for name, hint in typing.get_type_hints(kind).items()
        if typing.get_origin(hint) is not ClassVar and name not in ("section", "source")
    }
    for name, hint in types.items():
        _check_name(kind, "an option", name)
        if hint not in _KINDS or not hasattr(kind, name):
            raise CldarknetError(
                f"{kind.__name__}.{name} is an option, so it needs a default and the type int, "
                "float or bool."
            )
    return types


def options_of(layer: Layer) -> dict[str, int | float]:
    """They go into kernel source, so each is made a plain number of its declared type."""
    options = {}
    for name, kind in option_types(type(layer)).items():
        value = getattr(layer, name)
        is_number = isinstance(value, Real if kind is float else Integral | np.bool_)
        if not (is_number and abs(value) <= _LARGEST[kind]):
            raise CldarknetError(f"{name} in [{layer.section}] is {_KINDS[kind]}, not {value!r}.")
        options[name] = kind(value)
    return options


class Fitted:
    """A user's layer on an input of one shape. Its .cl file is read now, so edits take effect."""

    def __init__(self, layer: Layer, x: Shape) -> None:
        if not isinstance(layer, Layer):
            raise CldarknetError(f"{layer!r} is not an instance of a cldarknet.custom.Layer.")
        self.layer, self._input, self.options = layer, x, options_of(layer)
        self.output = self._output()
        self.array_shapes = {
            name: values.shape for name, values in self.start(np.random.default_rng(0)).items()
        }
        self._file = _source_file(type(layer))
        with file_errors("read", self._file):
            self._text = decode(self._file.read_bytes(), "replace").replace("\r\n", "\n")
        self._require("forward", "run")

    def start(self, random: "np.random.Generator") -> dict[str, Floats]:
        arrays, kind = self._ask("parameters", random), type(self.layer)
        problem = CldarknetError(
            f"{kind.__name__}.parameters must return a dict of arrays of finite numbers, "
            "none of them empty."
        )
        try:
            floats = {
                name: np.array(values, np.float32, ndmin=1) for name, values in arrays.items()
            }
        except (AttributeError, TypeError, ValueError):
            raise problem from None
        for name, values in floats.items():
            # Training leaves alone whatever is named like a rolling statistic.
            _check_name(kind, "a parameter", name, name in self.options or "rolling" in str(name))
            if not (values.size and np.isfinite(values).all()):
                raise problem
        return floats

    def check_trainable(self) -> None:
        for function in ("backward", *(f"{name}_gradient" for name in self.array_shapes)):
            self._require(function, "be trained")

    def operation(self, x: Tensor, arrays: Sequence[Parameter]) -> Custom:
        flat = [one.values.ravel() for one in arrays]
        values = Parameter(np.concatenate(flat), arrays[0].is_live) if arrays else None
        sizes = {name: math.prod(shape) for name, shape in self.array_shapes.items()}
        code = self.layer.section, str(self._file), self._text
        return Custom((x,), Tensor(self.output), *code, self.options, sizes, values)

    def _output(self) -> Shape:
        sides = self._ask("output_shape")
        is_triple = isinstance(sides, Sequence) and len(sides) == 3
        if not (is_triple and all(isinstance(side, Integral) and int(side) > 0 for side in sides)):
            raise CldarknetError(
                f"{type(self.layer).__name__}.output_shape gave {sides!r} for an input of "
                f"{self._input}. It must give channels, height and width: whole numbers above 0."
            )
        return Shape(*map(int, sides))

    def _ask(self, method: str, *more: object) -> Any:
        x = self._input
        try:
            return getattr(self.layer, method)(x.channels, x.height, x.width, *more)
        except ValueError as error:
            raise CldarknetError(f"[{self.layer.section}] on an input of {x}: {error}") from error

    def _require(self, function: str, purpose: str) -> None:
        """The compiler would say this too, but of a line in our own frame."""
        code = re.sub(r"//[^\n]*|/\*.*?\*/", "", self._text, flags=re.DOTALL)
        if not re.search(rf"\b{function}\b", code):
            raise CldarknetError(
                f"[{self.layer.section}] cannot {purpose}: {self._file} has no function {function}."
            )


def _check_name(kind: type[Layer], what: str, name: object, is_taken: bool = False) -> None:
    if not (isinstance(name, str) and NAME.fullmatch(name)):
        advice = "Use lower-case letters, digits and underscores"
    elif is_taken or name in _TAKEN:
        advice = "That name has another meaning"
    else:
        return
    raise CldarknetError(f"{kind.__name__} cannot have {what} named {name!r}. {advice}.")


def _source_file(kind: type[Layer]) -> Path:
    """A class that was typed into a prompt or a notebook looks in the working directory."""
    owner = next(base for base in inspect.getmro(kind) if "source" in vars(base))
    module_file = getattr(sys.modules.get(owner.__module__), "__file__", None)
    return (Path(module_file).parent if module_file else Path()).absolute() / kind.source
