"""The register-blocked family: weights packed in panels, and one block of sums per work-item."""

from dataclasses import dataclass

import numpy as np

from cldarknet.graph.operations import Convolution
from cldarknet.graph.tensors import ALIGNMENT, Floats, divide_up, round_up
from cldarknet.kernels.conv import common
from cldarknet.kernels.conv.common import MatrixMethod, Product, product_of
from cldarknet.kernels.target import Target, padded
from cldarknet.profiles.tiles import Block
from cldarknet.runtime.queue import Buffer, Launch

_SETUP_TERMS = 10  # a block's addressing and store cost as much as this many terms of its sum
_CACHED_BYTES = 128 * 1024  # of weights, which a core keeps while its blocks of pixels pass
_ITEMS_PER_CORE = 16


@dataclass(frozen=True)
class Blocked(MatrixMethod):
    block: Block
    width: int  # floats in a vector

    def __str__(self) -> str:
        return f"blocked {self.block.pixels}x{self.block.vectors}x{self.width}"

    @property
    def panel(self) -> int:
        return self.block.vectors * self.width

    @property
    def layout(self) -> str:
        return f"panels of {self.panel}"

    def pack(self, matrices: Floats) -> Floats:
        groups, terms, filters = matrices.shape
        whole = padded(matrices, round_up(filters, self.panel))
        return whole.reshape(groups, terms, -1, self.panel).swapaxes(1, 2)

    def cycles(self, conv: Convolution, target: Target) -> float:
        """Each cycle has two multiply-adds of vectors, and two loads."""
        product, pixels, vectors = product_of(conv, target), self.block.pixels, self.block.vectors
        blocks = divide_up(product.pixels, pixels) * divide_up(product.filters, self.panel)
        per_term = (pixels * vectors + (pixels + vectors) / 4) / 2
        turns = divide_up(product.groups * blocks, target.queue.device.compute_units)
        return turns * (product.terms + _SETUP_TERMS) * per_term

    def multiply(self, conv: Convolution, target: Target, weights: Buffer) -> list[Launch]:
        product, block = product_of(conv, target), self.block
        channels = product.channels
        zeros = target.constant(("zeros", channels), lambda: np.zeros(channels, np.float32))
        program = common.program_of(
            "conv/conv_blocked.cl",
            conv,
            target,
            WIDTH=self.width,
            GROUPS=product.groups,
            ITEM_PIXELS=block.pixels,
            ITEM_VECTORS=block.vectors,
            LOAD_CHANNELS=1 if target.profile.is_serial else ALIGNMENT,
        )
        blocks, item_panels = (
            divide_up(product.pixels, block.pixels),
            self._item_panels(product, target),
        )
        items = blocks, divide_up(product.filters, item_panels * self.panel), product.groups
        group = target.group(target.profile.block_group, *items)
        arguments = (*common.arguments_of(conv, target, weights), zeros, item_panels)
        pieces = target.pieces(product.flops)
        return [Launch(program, "convolve_blocked", items, group, arguments, pieces)]

    def _item_panels(self, product: Product, target: Target) -> int:
        """As many as stay in a CPU's cache, as long as every core has enough to do."""
        if not target.profile.is_serial:
            return 1
        panels = divide_up(product.filters, self.panel)
        in_cache = max(_CACHED_BYTES // (4 * product.terms * self.panel), 1)
        blocks = divide_up(product.pixels, self.block.pixels) * product.groups
        for_cores = divide_up(_ITEMS_PER_CORE * target.queue.device.compute_units, blocks)
        return divide_up(panels, max(divide_up(panels, in_cache), for_cores))


def blocked_methods(product: Product, target: Target) -> list[Blocked]:
    return [Blocked(block, target.width(product.filters)) for block in target.profile.blocks]
