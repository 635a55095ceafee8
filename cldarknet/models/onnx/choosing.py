"""How a file's own last nodes choose among the boxes: the best few, NMS, or not at all."""

from dataclasses import replace

from cldarknet.graph.model import Postprocess
from cldarknet.models.onnx.file import OnnxFile
from cldarknet.models.onnx.nodes import Node
from cldarknet.models.onnx.tail import Tail

_COMPARISONS = "Greater", "GreaterOrEqual", "Less", "LessOrEqual"


def is_end_to_end(tail: Tail) -> bool:
    kinds = {node.kind for node in tail.choosing}
    return "TopK" in kinds and not kinds & {"NonMaxSuppression", "Trilu"}


def offers_every_class(tail: Tail) -> bool:
    return is_end_to_end(tail) and all(node.kind != "ArgMax" for node in tail.choosing)


def as_chosen(usual: Postprocess, tail: Tail, file: OnnxFile) -> Postprocess:
    """The makers' settings, with those that the file has fixed."""

    def number(node: Node, operand: int) -> float | None:
        values = tail.values.get(node.inputs[operand]) if operand < len(node.inputs) else None
        return round(float(values.item()), 4) if values is not None and values.size == 1 else None

    def fractions(nodes: list[Node]) -> list[float]:
        numbers = (number(node, 1) for node in nodes if node.kind in _COMPARISONS)
        return [one for one in numbers if one and 0 < one < 1]

    rows = next(iter(file.outputs.values()))
    most = rows[1] if len(rows) == 3 else None
    if is_end_to_end(tail):
        last = [node for node in tail.choosing if node.kind == "TopK"][-1]
        return replace(usual, nms=0, most_boxes=int(number(last, 1) or 0) or most)
    nms = next(
        (node for node in tail.choosing if node.kind in ("NonMaxSuppression", "Trilu")), None
    )
    if nms is None:
        return usual
    before = file.before(nms.outputs)
    if nms.kind == "Trilu":  # of the oriented boxes' overlaps, which are then compared
        overlap = next(
            iter(fractions([node for node in tail.choosing if node not in before])), None
        )
    else:
        overlap = number(nms, 3)
    # Classes are kept apart by an offset that is added to their boxes, or by a row of scores each.
    kinds = {node.kind for node in before}
    return Postprocess(
        thresh=max(usual.thresh, *fractions(before), number(nms, 4) or 0),
        nms=overlap if overlap and 0 < overlap <= 1 else usual.nms,
        across_classes="ReduceMax" in kinds and "ArgMax" not in kinds,
        most_boxes=most,
    )
