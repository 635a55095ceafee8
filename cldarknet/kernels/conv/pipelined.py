"""The pipelined family, for FPGAs: one engine sums for every layer, and a second launch stores."""

import struct
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

from cldarknet.base.errors import CldarknetError
from cldarknet.graph.operations import Convolution
from cldarknet.graph.tensors import ALIGNMENT, Floats, divide_up, round_up
from cldarknet.kernels.conv import common
from cldarknet.kernels.conv.common import MatrixMethod, product_of
from cldarknet.kernels.conv.engine import LATENCY, Engine
from cldarknet.kernels.target import Target, padded
from cldarknet.runtime.queue import Buffer, Launch

_BUS_FLOATS = 16  # that memory delivers in a cycle
_FILLING_CYCLES = 200  # until a loop that reads memory gives its first result
_TURNS_IN_A_CYCLE = 4  # at most, where a compiler counts the turns of every loop


@dataclass(frozen=True)
class Pipelined(MatrixMethod):
    engine: Engine

    def __str__(self) -> str:
        return f"pipelined {self.engine}"

    @property
    def layout(self) -> str:
        return f"blocks of {self.engine.term_lanes}x{self.engine.filter_lanes}"

    def pack(self, matrices: Floats) -> Floats:
        (_, terms, filters), engine = matrices.shape, self.engine
        whole = round_up(terms, engine.term_lanes), round_up(filters, engine.filter_lanes)
        return padded(matrices, *whole)

    def cycles(self, conv: Convolution, target: Target) -> float:
        """The turns of the kernels' loops, which run one after another."""
        product, engine = product_of(conv, target), self.engine
        terms = round_up(product.terms, engine.term_lanes)
        filters = round_up(product.filters, engine.filter_lanes)
        down, across = divide_up(product.pixels, engine.pixels), divide_up(filters, engine.filters)
        pixels = max(product.pixels, (down - 1) * engine.pixels + LATENCY)
        loading = pixels * across * terms / ALIGNMENT
        loading += down * terms * filters / min(engine.filter_lanes, _BUS_FLOATS)
        multiplying = pixels * terms * filters / (engine.term_lanes * engine.filter_lanes)
        filling = 3 * _FILLING_CYCLES * down * across * divide_up(terms, engine.terms)
        storing = 2 * product.pixels * product.filters / ALIGNMENT
        return product.groups * (loading + multiplying + filling + storing)

    def multiply(self, conv: Convolution, target: Target, weights: Buffer) -> list[Launch]:
        x, y, engine = target.views[conv.inputs[0]], target.views[conv.output], self.engine
        program = y.program(
            "conv/conv_pipelined.cl",
            WIDTH=ALIGNMENT,
            TERM_LANES=engine.term_lanes,
            FILTER_LANES=engine.filter_lanes,
            TILE_PIXELS=engine.pixels,
            TILE_TERMS=engine.terms,
            TILE_FILTERS=engine.filters,
            LATENCY=LATENCY,
        )
        window, groups = conv.window, product_of(conv, target).groups
        geometry = *window.size, *window.stride, *window.padding, window.dilation, groups
        sums = target.scratch.reserve(4 * y.values)
        summing = *x.arguments, weights, sums, y.arguments[1], struct.pack("8i", *geometry)
        store = y.program("conv/add_parts.cl", WIDTH=ALIGNMENT, **common.store_constants(conv))
        storing = *common.arguments_of(conv, target, None), sums, 1
        runs = self._runs(conv, target)
        return [
            *(Launch(program, "convolve_pipelined", (1,), 1, (*summing, *run)) for run in runs),
            Launch(store, "add_parts", (y.values // ALIGNMENT,), target.profile.group, storing),
        ]

    def _runs(self, conv: Convolution, target: Target) -> Iterable[tuple[int, int]]:
        """Of tiles, one for each launch. A device that stands in for an FPGA may limit those."""
        product, engine, device = product_of(conv, target), self.engine, target.queue.device
        tiles = product.groups * divide_up(product.pixels, engine.pixels)
        tiles *= divide_up(round_up(product.filters, engine.filter_lanes), engine.filters)
        count = min(target.pieces(product.flops), tiles)
        if device.most_turns:
            turns = _TURNS_IN_A_CYCLE * self.cycles(conv, target) / tiles
            if turns > device.most_turns:
                raise CldarknetError(f"{device} would cut this network's longest loops short.")
            count = divide_up(tiles, int(device.most_turns / turns))
        return pairwise(tiles * run // count for run in range(count + 1))
