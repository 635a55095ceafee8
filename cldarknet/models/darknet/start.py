"""Weights that no file supplies: Darknet's initial values for training, and stand-ins to time."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import pairwise

import numpy as np

from cldarknet.base.errors import CldarknetError, StrPath, logger
from cldarknet.formats.darknet.weights import ArraySpec, Weights, read_weights, stored_values
from cldarknet.graph.tensors import Floats
from cldarknet.models.darknet.architecture import Architecture
from cldarknet.models.darknet.layers.convolutional import Connected, Convolutional, Local

log = logger(__name__)


def starting_weights(
    architecture: Architecture, path: StrPath | None, seed: int
) -> tuple[dict[ArraySpec, Floats], str]:
    """Return the arrays, and a sentence on where they came from."""
    generator, specs = np.random.default_rng([seed]), architecture.specs
    own = [layer.starting_arrays(generator) for layer in architecture.layers]
    arrays = {
        spec: own[spec.layer][spec.name] if own[spec.layer] else _initial(spec, generator)
        for spec in specs
    }
    if path is None:
        return arrays, "Starting from random weights."
    stored = stored_arrays(architecture, path)
    layers = {spec.layer for spec in specs}
    new = sorted({spec.layer for spec in specs if spec not in stored})
    arrays |= {spec: stored[spec] for spec in specs if spec.layer not in new}
    loaded = f"Loaded {len(layers) - len(new)} of {len(layers)} layers with weights from {path}"
    if not new:
        return arrays, f"{loaded}."
    if len(stored) < len(specs):
        return arrays, f"{loaded}. It ends before layer {new[0]}; the rest start afresh."
    numbers = ", ".join(map(str, new))
    return arrays, f"{loaded}. It has another number of classes, so these start afresh: {numbers}."


def stored_arrays(architecture: Architecture, path: StrPath) -> Mapping[ArraySpec, Floats]:
    """From whole weights, a backbone, or weights for another number of classes."""
    specs, count = architecture.specs, stored_values(path)
    backbone, other = _first_layers(specs, count), _for_other_classes(architecture, count)
    if not (backbone and other):  # with neither, the reader says what is wrong, if anything
        return read_weights(path, backbone or other or specs).arrays
    # By chance the size fits both ways, so only the layers on which they agree are sure.
    unsure = next(a.layer for a, b in zip(specs, other, strict=False) if a != b)
    sure = [spec for spec in backbone if spec.layer < unsure]
    rest = ArraySpec(unsure, architecture.layers[unsure].kind, "values", (count - _count(sure),))
    arrays = read_weights(path, [*sure, rest] if rest.size else sure).arrays
    return {spec: arrays[spec] for spec in sure}


def stored_or_random(
    architecture: Architecture, path: StrPath | None
) -> Mapping[ArraySpec, Floats]:
    specs = architecture.specs
    return (random_weights(architecture) if path is None else read_weights(path, specs)).arrays


def random_weights(architecture: Architecture, seed: int = 0) -> Weights:
    """Weights that keep a network's values of ordinary size, neither denormal nor infinite."""
    generator = np.random.default_rng(seed)
    residuals = {layer.index - 1 for layer in architecture.layers if layer.kind == "shortcut"}

    def limits(spec: ArraySpec) -> tuple[float, float]:
        if spec.name == "scales" and spec.layer in residuals:
            return 0.2, 0.4  # or the values would grow with every shortcut
        if spec.name in ("scales", "rolling_variance") or spec.kind == "shortcut":
            return 0.75, 1.25
        if spec.name != "weights":
            return -0.25, 0.25
        inputs = math.prod(spec.shape[2:] if spec.kind == "local" else spec.shape[1:])
        return -math.sqrt(3.5 / inputs), math.sqrt(3.5 / inputs)

    def values(spec: ArraySpec) -> Floats:
        return generator.uniform(*limits(spec), size=spec.shape).astype(np.float32)

    return Weights({spec: values(spec) for spec in architecture.specs})


def prepare_frozen_layers(arrays: Mapping[ArraySpec, Floats], frozen_below: int) -> None:
    """Unlearnt variances become 1: frozen at 0, each would multiply its input by 316."""
    variances = (spec for spec in arrays if spec.name == "rolling_variance")
    unlearned = [spec for spec in variances if spec.layer < frozen_below and not arrays[spec].any()]
    for spec in unlearned:
        arrays[spec].fill(1)
    if unlearned:
        log.warning(
            f"stopbackward freezes layer {unlearned[0].layer}, which has learned nothing. Start "
            "from trained weights, or remove stopbackward."
        )


def _initial(spec: ArraySpec, generator: "np.random.Generator") -> Floats:
    if spec.name == "scales" or spec.kind == "shortcut":
        return np.ones(spec.shape, np.float32)
    if spec.name != "weights":
        return np.zeros(spec.shape, np.float32)
    limit = math.sqrt(2 / math.prod(spec.shape[1:]))
    return generator.uniform(-limit, limit, size=spec.shape).astype(np.float32)


def _first_layers(specs: list[ArraySpec], count: int) -> list[ArraySpec]:
    """The arrays of a backbone of `count` values, or none if no layer ends there."""
    total = 0
    for place, (spec, following) in enumerate(pairwise(specs), 1):
        total += spec.size
        if total == count and spec.layer != following.layer:
            return specs[:place]
    return []


def _for_other_classes(architecture: Architecture, count: int) -> list[ArraySpec]:
    """The arrays at the number of classes that gives `count` values, or none."""
    total = _count(architecture.specs)
    with suppress(CldarknetError):
        step = _count(_with_more_classes(architecture, 1)) - total
        more, rest = divmod(count - total, step or 1)
        if more and not rest and _count(other := _with_more_classes(architecture, more)) == count:
            return other
    return []


def _with_more_classes(architecture: Architecture, more: int) -> list[ArraySpec]:
    """The arrays after the edit that users make: `classes`, and the filters before each head."""
    layers, heads = architecture.layers, architecture.heads
    makers = [layer for layer in layers if isinstance(layer, Convolutional | Connected | Local)]
    options = {(head.index, "classes"): head.classes + more for head in heads}
    for end, each in [(head.index, head.outputs_per_class) for head in heads] or [(len(layers), 1)]:
        for maker in [layer for layer in makers if layer.index < end][-1:]:
            key = "output" if isinstance(maker, Connected) else "filters"
            options[maker.index, key] = maker.output.channels + more * each
    return architecture.edited(options).specs


def _count(specs: Sequence[ArraySpec]) -> int:
    return sum(spec.size for spec in specs)
