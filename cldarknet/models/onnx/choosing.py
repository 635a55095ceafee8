"""How a file's own last nodes choose among the boxes: the best few, NMS, or not at all."""

from collections.abc import Sequence
from dataclasses import replace

from cldarknet.graph.model import Postprocess
from cldarknet.models.onnx.file import OnnxFile
from cldarknet.models.onnx.nodes import COPIES, MOVES, Node
from cldarknet.models.onnx.tail import Tail

_COMPARISONS = "Greater", "GreaterOrEqual", "Less", "LessOrEqual"
_LEAST_OVERLAP = 1e-6  # to ONNX 0 is any overlap, and to us no NMS


def is_end_to_end(tail: Tail) -> bool:
    kinds = {node.kind for node in tail.choosing}
    return "TopK" in kinds and not kinds & {"NonMaxSuppression", "Trilu"}


def offers_every_class(tail: Tail) -> bool:
    return is_end_to_end(tail) and all(node.kind != "ArgMax" for node in tail.choosing)


def as_chosen(usual: Postprocess, tail: Tail, file: OnnxFile) -> Postprocess:
    """The makers' settings, with those that the file has fixed."""
    kinds = {node.kind: node for node in tail.choosing}  # the last of each
    if is_end_to_end(tail):
        return replace(usual, nms=0, most_boxes=_limit([kinds["TopK"]], tail, file))
    if (nms := kinds.get("NonMaxSuppression") or kinds.get("Trilu")) is None:
        return usual
    before = file.before(nms.outputs)
    after = [node for node in tail.choosing if node not in before]
    # Trilu takes the oriented boxes' overlaps, which are then compared.
    overlaps = _fractions(after, tail) if nms.kind == "Trilu" else _numbers(nms, 3, tail)
    # Classes are kept apart by an offset that is added to their boxes, or by a row of scores each.
    is_one_list = any(node.kind == "ReduceMax" for node in before)
    return Postprocess(
        thresh=max([usual.thresh, *_fractions(before, tail), *_numbers(nms, 4, tail)]),
        nms=min(max(overlaps[0], _LEAST_OVERLAP), 1) if overlaps else usual.nms,
        across_classes=is_one_list and all(node.kind != "ArgMax" for node in before),
        most_boxes=_limit([nms, *after] if is_one_list else after, tail, file),
    )


def _limit(nodes: Sequence[Node], tail: Tail, file: OnnxFile) -> int | None:
    """The fewest boxes that these nodes, or the shape of the output, leave room for."""
    sides = next(iter(file.outputs.values()))
    limits = [float(sides[1] or 0)] if len(sides) == 3 else []
    chosen: set[str] = set()  # the list of the boxes that stay, however it is reshaped
    for node in nodes:
        if node.kind in ("TopK", "NonMaxSuppression"):
            limits += _numbers(node, 1 if node.kind == "TopK" else 2, tail)
            chosen.update(node.outputs)
        elif node.kind in MOVES | COPIES and node.inputs[0] in chosen:
            chosen.update(node.outputs)
            if node.kind == "Slice" and _numbers(node, 1, tail) == _numbers(node, 3, tail) == [0]:
                limits += _numbers(node, 2, tail)
    return min((int(one) for one in limits if 0 < one < 2**31 - 1), default=None)


def _numbers(node: Node, operand: int, tail: Tail) -> list[float]:
    """That operand, if it is one known number."""
    values = tail.values.get(node.inputs[operand]) if operand < len(node.inputs) else None
    return [round(float(values.item()), 4)] if values is not None and values.size == 1 else []


def _fractions(nodes: Sequence[Node], tail: Tail) -> list[float]:
    compared = (_numbers(node, 1, tail) for node in nodes if node.kind in _COMPARISONS)
    return [number for numbers in compared for number in numbers if 0 < number < 1]
