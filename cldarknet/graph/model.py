"""A network with all that is needed to run it on pictures, whatever files it came from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from cldarknet.base.errors import StrPath
from cldarknet.graph.operations import Graph
from cldarknet.graph.tensors import Shape

Task = Literal["detect", "segment", "pose", "obb", "classify"]  # the first four all find boxes
Maker = Literal["darknet", "ultralytics", "yolov5", "yolox"]


@dataclass(frozen=True)
class Preprocess:
    """How a picture becomes the input. `crop` fills it, and leaves out what is beyond it."""

    fit: Literal["stretch", "letterbox", "crop"]
    placement: Maker = "darknet"  # each rounds sizes and margins in its own way
    interpolation: Literal["darknet", "opencv", "pillow"] = "darknet"
    fill: float = 127.5  # around a letterboxed picture, from 0 to 255
    scale: float = 1 / 255
    is_bgr: bool = False


@dataclass(frozen=True, kw_only=True)
class Postprocess:
    """How the model's makers choose among its boxes."""

    thresh: float = 0.25
    nms: float = 0.45  # 0: none
    across_classes: bool = False  # a box suppresses those of other classes too
    margin: int = 0  # pixels that NMS adds to each width and height
    most_boxes: int | None = None  # for each picture, if the file itself says so


@dataclass(frozen=True, kw_only=True)
class LayerInfo:
    """A layer as its file lists it. `Graph.layer_of` says which operations belong to it."""

    kind: str
    summary: str
    place: str  # in the file, for messages
    output: Shape
    parameters: int
    flops: int


@dataclass(frozen=True, kw_only=True)
class Model:
    name: str  # for messages: its name in the catalogue, or else its file
    file: str
    task: Task | None  # None: a bare network, whose outputs nothing decodes
    input: Shape
    preprocess: Preprocess
    postprocess: Postprocess = Postprocess()
    classes: int
    names: Sequence[str] | None = None
    layers: Sequence[LayerInfo]
    has_random_weights: bool = False
    # What its user gave besides, which tells whose classes it has learnt.
    given_weights: StrPath | None = None
    given_names: object = None  # a file, a list or a mapping
    read_graph: Callable[[], Graph]
    # Some take any size in steps, so that a letterboxed picture needs less than a step of margin.
    size_step: int = 1
    graph_for: Callable[[Shape], Graph] | None = None

    @cached_property
    def graph(self) -> Graph:
        """With its weights. The first use may download them, so check everything else before."""
        return self.read_graph()

    @property
    def labels(self) -> list[str]:
        """The classes' names, or their numbers if they have none."""
        return list(self.names or map(str, range(self.classes)))

    @property
    def parameters(self) -> int:
        return sum(layer.parameters for layer in self.layers)

    @property
    def flops(self) -> int:
        return sum(layer.flops for layer in self.layers)
