"""A detector's tail: the nodes after its last convolutions, which decode and choose the boxes.

No two versions of an exporter write it alike. So it is run once on random logits, and known by
what it makes of them. Detection itself never runs it.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from cldarknet.base.errors import CldarknetError
from cldarknet.base.limits import MOST_COMPUTED_VALUES
from cldarknet.graph.tensors import Tensor
from cldarknet.models.onnx.lowering import Lowering
from cldarknet.models.onnx.nodes import COMPUTABLE, COPIES, Array, Node, UnreadableError
from cldarknet.models.onnx.views import View

# What top-k and NMS are written with. These are not run.
_CHOOSING = frozenset(
    """ArgMax GatherElements GatherND If NonMaxSuppression NonZero Pad ScatterElements TopK
    Trilu EfficientNMS_TRT TRT.EfficientNMS_TRT""".split()
)


@dataclass(frozen=True)
class Tail:
    logits: Mapping[Tensor, Array]  # [channel][cell], for each of the last convolutions
    prototypes: Tensor | None
    values: Mapping[str, Array]  # of the nodes that ran, and the constants
    ends: list[Array]  # the outputs, and what the boxes are chosen by
    computed: list[Array]  # those or, if boxes are chosen, all that came before that
    choosing: list[Node]  # those that did not run


def run_tail(lowering: Lowering, has_prototypes: bool = True) -> Tail:
    file, batch = lowering.file, lowering.builder.batch
    ends = _last_convolutions(lowering)
    maps = [name for name in file.outputs if has_prototypes and _is_map(lowering.values[name])]
    prototypes = lowering.tensor(maps[0]) if len(maps) == 1 < len(file.outputs) else None
    if prototypes:
        own = {name for node in file.before(maps) for name in node.outputs}
        ends = [name for name in ends if name not in own]
    tensors = [lowering.tensor(name) for name in ends]
    if batch * sum(x.shape.size for x in tensors) > MOST_COMPUTED_VALUES:
        raise CldarknetError(
            f"the head of {file.path} has more than {MOST_COMPUTED_VALUES:,} values."
        )

    values = {name: v for name, v in lowering.values.items() if isinstance(v, np.ndarray)}
    logits, generator, varying = {}, np.random.default_rng(0), set(ends)
    for name, x in zip(ends, tensors, strict=True):
        logits[x] = 6 * generator.random((x.shape.channels, x.shape.pixels), np.float32) - 3
        planes = logits[x].reshape(-1, x.shape.height, x.shape.width)
        values[name] = np.broadcast_to(planes, (batch, *planes.shape))
    body, choosing = set(file.before([*ends, *(maps if prototypes else ())])), []
    for node in file.nodes:
        if node in body or node.outputs[0] in values:
            continue
        if node.kind not in COMPUTABLE | _CHOOSING:
            raise node.refusal(
                file.path, "follows the last convolutions, but is no part of decoding boxes"
            )
        if node.kind in _CHOOSING or not all(name in values for name in node.inputs if name):
            choosing.append(node)
            continue
        try:
            results = node.compute([values.get(name) for name in node.inputs])
        except UnreadableError as error:
            raise node.refusal(file.path, error) from error
        lowering.count(node, results)
        values |= zip(node.outputs, results, strict=False)
        if varying.intersection(node.inputs):
            varying.update(node.outputs)
    names = [name for name in (values if choosing else file.outputs) if name in varying]
    read = {*file.outputs, *(name for node in choosing for name in node.inputs)}
    lists = ([values[n] for n in names if n in read], [values[name] for name in names])
    return Tail(logits, prototypes, values, *lists, choosing)


def _is_map(value: object) -> bool:
    return isinstance(value, View) and value.picks is None


def _last_convolutions(lowering: Lowering) -> list[str]:
    """The outputs of the learned layers that no other follows."""
    file = lowering.file
    learned = [node for node in file.nodes if _is_learned(node, lowering)]
    inner = set(file.before(name for node in learned for name in node.inputs))
    ends = []
    for name in (node.outputs[0] for node in learned if node not in inner):
        # Quantisers move the scale and the bias into nodes of their own.
        while file.is_quantised and len(readers := file.readers[name]) == 1:
            (reader,), copies = readers, COPIES - {"QuantizeLinear"}
            has_constant = any(lowering.constant(one) is not None for one in reader.inputs)
            if reader.kind not in copies and not (reader.kind in ("Mul", "Add") and has_constant):
                break
            name = reader.outputs[0]
        ends.append(name)
    return ends


def _is_learned(node: Node, lowering: Lowering) -> bool:
    if node.kind not in ("Conv", "ConvTranspose", "Gemm") or len(node.inputs) < 2:
        return False
    # DFL takes the mean of its bins with a convolution whose weights count them.
    weights = lowering.constant(node.inputs[1])
    if weights is None or weights.size < 4 or weights.shape != (1, weights.size, 1, 1):
        return True
    counts = np.linspace(0, weights.max(), weights.size)
    return not np.allclose(weights.ravel(), counts, atol=0.01 * abs(weights.max()))
