"""An ONNX file as plain data: nodes in running order, constants in float32, and its metadata."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from cldarknet.base import limits
from cldarknet.base.errors import CldarknetError, StrPath, file_errors, megabytes
from cldarknet.base.text import read_bytes
from cldarknet.formats.kinds import kind_of
from cldarknet.models.onnx.nodes import Array, Node, in_float32
from cldarknet.models.onnx.quantised import in_floats

Sides = tuple[int | None, ...]  # None where the file leaves a size open

_OLDEST_OPSET = 11


@dataclass(frozen=True, kw_only=True)
class OnnxFile:
    path: str
    nodes: Sequence[Node]  # those that the outputs need
    constants: Mapping[str, Array]
    input: str
    input_sides: Sides
    outputs: Mapping[str, Sides]
    metadata: Mapping[str, str]
    is_quantised: bool

    @cached_property
    def makers(self) -> dict[str, Node]:
        return {name: node for node in self.nodes for name in node.outputs}

    @cached_property
    def readers(self) -> dict[str, list[Node]]:
        readers = defaultdict(list)
        for node in self.nodes:
            for name in node.inputs:
                readers[name].append(node)
        return readers

    def before(self, names: Iterable[str]) -> list[Node]:
        """The nodes that these values come from, in running order."""
        needed, nodes = set(names), []
        for node in reversed(self.nodes):
            if needed.intersection(node.outputs):
                needed.update(filter(None, node.inputs))
                nodes.append(node)
        return nodes[::-1]


def read_onnx(path: StrPath) -> OnnxFile:
    with file_errors("read", path):
        if Path(path).stat().st_size > limits.LARGEST_ONNX:
            limit = megabytes(limits.LARGEST_ONNX)
            raise CldarknetError(f"{path} is too large: the limit is {limit}.")
    content = read_bytes(path, limits.LARGEST_ONNX)
    try:
        return _plain(onnx.load_model_from_string(content), str(path))
    except (DecodeError, CycleError, ValueError, TypeError, LookupError, AttributeError) as error:
        what = kind_of(content[:512]) if content else "empty"
        if what and "ONNX" not in what:
            raise CldarknetError(f"{path} is not an ONNX file: it is {what}.") from error
        raise CldarknetError(
            f"{path} is damaged, cut short or not an ONNX file. Export or download it again."
        ) from error


def _plain(model: Any, path: str) -> OnnxFile:
    graph = model.graph
    opset = next((one.version for one in model.opset_import if one.domain in ("", "ai.onnx")), 0)
    if not (opset and graph.node and graph.output):
        raise ValueError("no graph")
    if opset < _OLDEST_OPSET:
        raise CldarknetError(f"{path} has opset {opset}. Export it with {_OLDEST_OPSET} or later.")
    if len(graph.node) > limits.MOST_ONNX_NODES:
        raise CldarknetError(f"{path} has more than {limits.MOST_ONNX_NODES:,} nodes, the limit.")
    inner = [one.t for node in graph.node for one in node.attribute if one.HasField("t")]
    if (
        sum(abs(math.prod(one.dims)) for one in (*graph.initializer, *inner))
        > limits.MOST_PARAMETERS
    ):
        raise CldarknetError(f"{path} has more than {limits.MOST_PARAMETERS:,} weights, the limit.")

    constants = {one.name: _array(one, path) for one in graph.initializer}
    inputs = [one for one in graph.input if one.name not in constants]
    if len(inputs) != 1:
        raise CldarknetError(f"{path} takes {len(inputs)} inputs, but a picture is only one.")
    if inputs[0].type.tensor_type.elem_type == onnx.TensorProto.UINT8:
        raise CldarknetError(f"{path} takes bytes. Export it without its own preprocessing.")
    nodes, opset = [], min(opset, onnx.defs.onnx_opset_version())
    for proto in graph.node:
        node = _node(proto, opset, path)
        for one in in_floats(node):
            if one.kind == "Constant":
                (value,) = one.attributes.values()
                constants[one.outputs[0]] = in_float32(np.asarray(value))
            else:
                nodes.append(one)
    outputs = {one.name: _sides(one) for one in graph.output}
    return OnnxFile(
        path=path,
        nodes=_in_order(nodes, {"", inputs[0].name, *constants}, outputs),
        constants=constants,
        input=inputs[0].name,
        input_sides=_sides(inputs[0]),
        outputs=outputs,
        metadata={"producer": model.producer_name} | {p.key: p.value for p in model.metadata_props},
        is_quantised=any(node.kind == "DequantizeLinear" for node in nodes),
    )


def _in_order(nodes: Sequence[Node], given: set[str], outputs: Iterable[str]) -> list[Node]:
    """Some exporters list a node after its readers. Otherwise the file's order stays."""
    makers = {name: node for node in nodes for name in node.outputs}
    needs = {node: [makers[name] for name in node.inputs if name not in given] for node in nodes}
    TopologicalSorter(needs).prepare()  # which refuses a cycle
    wanted = {makers[name] for name in outputs}
    ordered: dict[Node, None] = {}
    stack = [node for node in reversed(nodes) if node in wanted]
    while stack:
        if waiting := [one for one in needs[stack[-1]] if one not in ordered]:
            stack += reversed(waiting)
        else:
            ordered[stack.pop()] = None
    return list(ordered)


def _node(proto: Any, opset: int, path: str) -> Node:
    attributes = {}
    for one in proto.attribute:
        value = _array(one.t, path) if one.HasField("t") else onnx.helper.get_attribute_value(one)
        attributes[one.name] = value.decode(errors="replace") if isinstance(value, bytes) else value
    is_known = proto.domain in ("", "ai.onnx", "com.microsoft")
    kind, name = proto.op_type if is_known else f"{proto.domain}.{proto.op_type}", proto.name
    return Node(
        str(kind),
        str(name or proto.output[0]),
        (*proto.input,),
        (*proto.output,),
        opset,
        attributes,
    )


def _sides(value: Any) -> Sides:
    return tuple(
        one.dim_value if one.dim_value > 0 else None for one in value.type.tensor_type.shape.dim
    )


def _array(tensor: Any, path: str) -> Array:
    if tensor.data_location == onnx.TensorProto.EXTERNAL:
        tensor.raw_data, tensor.data_location = _external(tensor, path), onnx.TensorProto.DEFAULT
    return in_float32(onnx.numpy_helper.to_array(tensor))


def _external(tensor: Any, path: str) -> bytes:
    where = {entry.key: entry.value for entry in tensor.external_data}
    folder, name = Path(path).parent.resolve(), str(where["location"])
    file = (folder / name).resolve()
    if not file.is_relative_to(folder):
        raise CldarknetError(
            f"{path} keeps its weights in {name}, which is outside its folder or a link to "
            "elsewhere. Only files in the model's own folder are read."
        )
    if not file.is_file():
        raise CldarknetError(f"{path} keeps its weights in {name}. Put that file beside it.")
    start = int(where.get("offset", 0))
    most = math.prod(tensor.dims) * onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
    size = min(int(where.get("length", most)), most)
    with file_errors("read", file), file.open("rb") as data:
        if start < 0 or size < 0 or start + size > file.stat().st_size:
            raise CldarknetError(f"{name}, which holds the weights of {path}, is cut short.")
        data.seek(start)
        return data.read(size)
