"""A cfg and its weights as a Model."""

import math
from collections.abc import Callable, Mapping

from cldarknet.base.arguments import Size
from cldarknet.base.errors import CldarknetError, StrPath
from cldarknet.formats.darknet.weights import ArraySpec
from cldarknet.graph.model import LayerInfo, Model, Preprocess, Task
from cldarknet.graph.tensors import Floats
from cldarknet.models.darknet.architecture import Architecture
from cldarknet.models.darknet.start import stored_or_random


def read(
    file: StrPath, fetch_weights: Callable[[], StrPath] | None, task: Task | None, size: Size
) -> Model:
    architecture = Architecture(file, size)
    if task is not None:
        check_task(architecture, task)

    def arrays() -> Mapping[ArraySpec, Floats]:
        return stored_or_random(architecture, fetch_weights() if fetch_weights else None)

    return model_of(architecture, task, arrays, is_random=fetch_weights is None)


def model_of(
    architecture: Architecture,
    task: Task | None,
    arrays: Callable[[], Mapping[ArraySpec, Floats]],
    is_random: bool = False,
) -> Model:
    layers = [
        LayerInfo(
            kind=layer.kind,
            summary=layer.summary,
            place=layer.section.where(),
            output=layer.output,
            parameters=sum(map(math.prod, layer.arrays.values())),
            flops=layer.flops,
        )
        for layer in architecture.layers
    ]
    as_stated = Preprocess("letterbox" if architecture.letterbox else "stretch")
    return Model(
        name=str(architecture.cfg),
        file=str(architecture.cfg),
        task=task,
        input=architecture.input,
        preprocess=Preprocess("crop") if task == "classify" else as_stated,
        classes=architecture.classes,
        layers=layers,
        has_random_weights=is_random,
        read_graph=lambda: architecture.lower(arrays()),
    )


def check_task(architecture: Architecture, task: Task) -> None:
    """Refuse a network that cannot do this with pictures."""
    cfg, heads, output = architecture.cfg, architecture.heads, architecture.layers[-1].output
    if task == "detect" and not heads:
        raise CldarknetError(
            f"{cfg} has no [yolo], [region] or [detection] layer, so it finds no boxes. "
            "`cldarknet classify` runs classifiers, and cldarknet.Network any network."
        )
    if task == "classify" and heads:
        raise CldarknetError(
            f"{cfg} is a detector, not a classifier. "
            "`cldarknet detect` and cldarknet.Detector run it."
        )
    if (channels := architecture.input.channels) not in (1, 3):
        raise CldarknetError(
            f"{cfg} has channels={channels}, but a picture gives 1 or 3. "
            "cldarknet.Network takes any input."
        )
    if task == "classify" and output.size != output.channels:
        raise CldarknetError(
            f"{cfg} ends in a map of {output}, not in one score for each class. "
            "cldarknet.Network runs such networks."
        )
    for head in heads:
        if head.classes != heads[0].classes:
            earlier = f"the head on line {heads[0].section.line} has {heads[0].classes}"
            raise head.section.error(f"classes={head.classes}, but {earlier}.", "classes")
