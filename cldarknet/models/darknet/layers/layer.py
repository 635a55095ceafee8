"""What every layer has, and the builder that it adds its operations to."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from cldarknet.base.errors import CldarknetError
from cldarknet.base.limits import LARGEST_STRIDE, LARGEST_WINDOW, MOST_LAYER_INPUTS
from cldarknet.formats.darknet.cfg import Section
from cldarknet.formats.darknet.weights import ArraySpec
from cldarknet.graph.operations import Operation
from cldarknet.graph.tensors import Floats, Parameter, Shape, Tensor

Ranges = Mapping[str, tuple[float, float]]  # the least and the most, by option

WINDOW_RANGES: Ranges = {
    "size": (1, LARGEST_WINDOW),
    "padding": (0, LARGEST_WINDOW),
    **dict.fromkeys(("stride", "stride_x", "stride_y"), (1, LARGEST_STRIDE)),
}
KEYS_OF_ANY_LAYER = (
    *("learning_rate", "onlyforward", "stopbackward", "dont_update", "burnin_update"),
    *("train_only_bn", "clip"),
)
# These leave a layer with random weights, so no result could be Darknet's.
REFUSED_KEYS = ("dontload", "dontloadscales", "numload")


def check_ranges(options: Section, ranges: Ranges) -> None:
    """Readers check a table of what a cfg's numbers may be, before they use any."""
    for key, (least, most) in ranges.items():
        if key in options and not least <= (value := options.real(key, 0)) <= most:
            small, large = f"small; the least is {least}", f"large: the limit is {most}"
            problem = small if value < least else large
            raise options.error(f"{key}={value:.10g} is too {problem}.", key)


class SizeError(CldarknetError):
    """Maps do not fit together, which another input size might mend."""


@dataclass(frozen=True)
class Training:
    """What a graph for training needs to know beyond the layers."""

    frozen_below: int = 0  # earlier layers use their rolling statistics
    label_smooth_eps: float = 0.0


class Builder:
    """A graph in the making."""

    def __init__(
        self, arrays: Mapping[ArraySpec, Floats | Parameter], training: Training | None
    ) -> None:
        self.training = training
        self.operations: list[Operation] = []
        self.outputs: list[Tensor] = []  # one for each layer so far
        self._parameters = {
            (spec.layer, spec.name): array if isinstance(array, Parameter) else Parameter(array)
            for spec, array in arrays.items()
        }

    def add(self, operation: Operation) -> Tensor:
        self.operations.append(operation)
        return operation.output

    def parameter(self, layer: "Layer", name: str) -> Parameter:
        return self._parameters[layer.index, name]


class Layer(ABC):
    """A subclass reads its options in `configure`, and says what to compute in `lower`."""

    names: ClassVar[tuple[str, ...]]  # the section's name, then its aliases
    # Options that detection has no use for, and that are no misspelling either.
    training_keys: ClassVar[tuple[str, ...]] = ()
    idle_keys: ClassVar[tuple[str, ...]] = ()  # these change no result, in Darknet either
    ranges: ClassVar[Ranges] = {}
    can_train: ClassVar[bool] = True
    untrainable_keys: ClassVar[tuple[str, ...]] = ()

    def __init__(self, section: Section, x: Shape, earlier: Sequence["Layer"]) -> None:
        self.section = section
        self.index = len(earlier)
        self.input = x
        self.arrays: dict[str, tuple[int, ...]] = {}  # the shape of each, in file order
        self.flipped = False  # the file holds its weights transposed
        self.flops = 0
        self.summary = ""
        self._earlier = earlier
        check_ranges(section, self.ranges)
        self.output = self.configure(section, x)
        if min(self.output.height, self.output.width) < 1:
            raise self.size_error(f"has no output, because its input is only {x}.")

    @property
    def kind(self) -> str:
        return self.names[0]

    @abstractmethod
    def configure(self, options: Section, x: Shape) -> Shape:
        """Read the options, and return the output's shape."""

    @abstractmethod
    def lower(self, x: Tensor, graph: Builder) -> Tensor:
        """Add this layer's operations to the graph, and return its output."""

    def check_trainable(self) -> None:
        """Refuse, by name, what training does not implement."""
        if not self.can_train:
            raise self.section.error(f"[{self.kind}] layers can run, but cannot be trained.")
        self.section.refuse_in_training(*self.untrainable_keys)

    def starting_arrays(self, generator: "np.random.Generator") -> dict[str, Floats]:
        """All of its arrays by name, or none if training starts them at Darknet's values."""
        return {}

    def sources(self, key: str) -> list["Layer"]:
        """The earlier layers that an option lists. Negative numbers count back from this one."""
        layers, numbers = [], self.section.integers(key)
        if len(numbers) > MOST_LAYER_INPUTS:
            problem = f"{key} lists too many layers: the limit is {MOST_LAYER_INPUTS}."
            raise self.section.error(problem, key)
        for number in numbers:
            index = self.index + number if number < 0 else number
            if not 0 <= index < self.index:
                problem = f"{key}={number} is not a layer before this one, number {self.index}."
                raise self.section.error(problem, key)
            layers.append(self._earlier[index])
        return layers

    def source(self, key: str) -> "Layer":
        first, *others = self.sources(key)
        if others:
            raise self.section.error(f"{key} in [{self.kind}] takes one layer.", key)
        return first

    def size_error(self, problem: str) -> SizeError:
        return SizeError(f"{self.section.where()}: layer {self.index} [{self.kind}] {problem}")
