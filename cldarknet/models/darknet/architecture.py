"""A cfg file at one input size: its layers, the arrays that they need, and their graph."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from cldarknet.base.arguments import Size, check_size
from cldarknet.base.errors import CldarknetError, StrPath
from cldarknet.base.limits import MOST_CHANNELS, MOST_LAYERS, MOST_MAP_VALUES, MOST_PARAMETERS
from cldarknet.formats.darknet.cfg import Section, read_cfg
from cldarknet.formats.darknet.weights import ArraySpec, read_weights
from cldarknet.graph.operations import Graph
from cldarknet.graph.tensors import Floats, Parameter, Shape, Tensor
from cldarknet.models.darknet.keys import NET_KEYS, check_keys
from cldarknet.models.darknet.layers.catalogue import check_supported, make_layer
from cldarknet.models.darknet.layers.heads import HeadLayer
from cldarknet.models.darknet.layers.layer import Builder, Layer, SizeError, Training

_PROBE_SIDE = 2**14  # every usual stride divides it


class Architecture:
    def __init__(self, cfg: StrPath, size: Size = None, sections: Sequence[Section] = ()) -> None:
        net, *self._sections = sections or read_cfg(cfg)
        self.cfg, self.net = cfg, net
        for section in self._sections:  # first, since a recurrent network has no width
            check_supported(section)
        width, height = net.integer("width", minimum=1), net.integer("height", minimum=1)
        width, height = (width, height) if size is None else check_size("size", size)
        self.input = Shape(net.integer("channels", minimum=1), height, width)
        self.letterbox = net.flag("letter_box")
        if not self._sections:
            raise net.error("there are no layers after [net].")
        if len(self._sections) > MOST_LAYERS:
            raise net.error(f"there are too many layers: the limit is {MOST_LAYERS:,}.")
        _check_map(net, "input", self.input, MOST_MAP_VALUES)
        try:
            self.layers = _make_layers(self._sections, self.input, MOST_MAP_VALUES)
        except SizeError as error:
            raise self._with_nearest_sizes(error) from None
        self.heads = [layer for layer in self.layers if isinstance(layer, HeadLayer)]
        sizing = () if self.heads else ("random",)  # a classifier has no head to hold it
        check_keys(
            net, (*NET_KEYS["training"], *NET_KEYS["untrainable"], *sizing), NET_KEYS["idle"]
        )
        self.specs = [
            ArraySpec(layer.index, layer.kind, name, shape, layer.flipped and name == "weights")
            for layer in self.layers
            for name, shape in layer.arrays.items()
        ]
        if (count := sum(spec.size for spec in self.specs)) > MOST_PARAMETERS:
            largest = max(self.specs, key=lambda spec: spec.size)
            raise self.layers[largest.layer].section.error(
                f"the network is too large, with {count:,} parameters: the limit is "
                f"{MOST_PARAMETERS:,}. This layer has the most."
            )

    @property
    def classes(self) -> int:
        """Without heads, each of the last layer's values is a class."""
        return self.heads[0].classes if self.heads else self.layers[-1].output.size

    @property
    def flops(self) -> int:
        return sum(layer.flops for layer in self.layers)

    def load(self, weights: StrPath) -> Graph:
        return self.lower(read_weights(weights, self.specs).arrays)

    def lower(
        self, arrays: Mapping[ArraySpec, Floats | Parameter], training: Training | None = None
    ) -> Graph:
        return self.lower_by_layer(arrays, training)[0]

    def lower_by_layer(
        self, arrays: Mapping[ArraySpec, Floats | Parameter], training: Training | None = None
    ) -> tuple[Graph, list[Tensor]]:
        """The graph, and each layer's output. The graph gives the heads', or else the last one."""
        graph, layer_of = Builder(arrays, training), {}
        x = first = Tensor(self.input)
        for layer in self.layers:
            done = len(graph.operations)
            x = layer.lower(x, graph)
            graph.outputs.append(x)
            layer_of.update({op.output: layer.index for op in graph.operations[done:]})
        outputs = tuple(graph.outputs[layer.index] for layer in self.heads or self.layers[-1:])
        return Graph(first, tuple(graph.operations), outputs, layer_of), graph.outputs

    def resized(self, size: Size) -> "Architecture":
        """The same cfg, without reading it or warning about it again."""
        return Architecture(self.cfg, size, [self.net, *self._sections])

    def edited(self, options: Mapping[tuple[int, str], int]) -> "Architecture":
        """The same cfg with other values for some options, each named by layer and key."""
        sections = [replace(section, values=dict(section.values)) for section in self._sections]
        for (layer, key), value in options.items():
            sections[layer].values[key] = str(value)
        return Architecture(self.cfg, (self.input.width, self.input.height), [self.net, *sections])

    def _with_nearest_sizes(self, error: SizeError) -> CldarknetError:
        """If a larger input works, the size is to blame; otherwise the cfg is."""
        channels, height, width = self.input.channels, self.input.height, self.input.width
        square = Shape(channels, _PROBE_SIDE, _PROBE_SIDE)
        try:
            probe = _make_layers(self._sections, square, MOST_MAP_VALUES * square.pixels)
        except CldarknetError:
            return error
        sides = [layer.output.width for layer in probe if layer.output.width > 1]
        stride = max(_PROBE_SIDE // min(sides, default=_PROBE_SIDE), 1)
        below = [max(side - side % stride, stride) for side in (width, height)]
        above = [side + -side % stride for side in (width, height)]
        if below == [width, height]:
            return error
        nearest = " or ".join(dict.fromkeys(f"{w}x{h}" for w, h in (below, above)))
        return CldarknetError(
            f"{self.cfg} cannot take a size of {width}x{height}: use multiples of {stride} for "
            f"both sides, such as {nearest}.\n({error})"
        )


def _make_layers(sections: Sequence[Section], x: Shape, most_values: int) -> list[Layer]:
    layers: list[Layer] = []
    for section in sections:
        layers.append(make_layer(section, layers[-1].output if layers else x, layers))
        _check_map(section, "output", layers[-1].output, most_values)
    return layers


def _check_map(section: Section, role: str, shape: Shape, most_values: int) -> None:
    if shape.size > most_values or shape.channels > MOST_CHANNELS:
        raise section.error(
            f"an {role} of {shape} is too large: the limit is {most_values:,} values, "
            f"in up to {MOST_CHANNELS:,} channels."
        )
