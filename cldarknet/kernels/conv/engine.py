"""Sizing the FPGA engine of cl/conv/conv_pipelined.cl from a chip's multipliers and memory."""

import math
import re
from dataclasses import dataclass, replace
from functools import cache
from typing import cast

from cldarknet.base.errors import CldarknetError
from cldarknet.graph.tensors import ALIGNMENT
from cldarknet.profiles.catalogue import load_profile
from cldarknet.profiles.profile import Budget
from cldarknet.runtime.device import Device

LATENCY = 32  # cycles until a sum that was added to can be read again
_MULTIPLIER_SHARE = 0.75  # the other kernels need the rest
_MEMORY_SHARE = 0.25  # compilers copy a memory to give it ports, and put caches beside loads
_LONGEST_SIDE = 256  # of a tile; its loads are a small part of the time by then

DE5_NET = cast(Budget, load_profile("fpga").engine_budget)
SMALLEST = Budget(multipliers=24, memory_kib=16)


def marker_of(budget: Budget) -> str:
    """The name of an empty kernel, by which a binary tells what it was made for."""
    return f"budget_{budget.multipliers}_{budget.memory_kib}"


def budget_of(device: Device, usual: Budget) -> Budget:
    """A device without a binary compiles the engine itself, and holds its tiles in local memory."""
    if not (binary := device.binary):
        room = int(0.9 * device.local_memory / _MEMORY_SHARE / 1024)
        return replace(usual, memory_kib=min(usual.memory_kib, room))
    if not (match := re.search(r"\bbudget_(\d+)_(\d+)", " ".join(binary.names))):
        raise CldarknetError(f"{binary.path} was not built from `cldarknet export --opencl`.")
    return Budget(multipliers=int(match[1]), memory_kib=int(match[2]))


@dataclass(frozen=True)
class Engine:
    term_lanes: int
    filter_lanes: int
    pixels: int
    terms: int
    filters: int

    @classmethod
    @cache
    def within(cls, budget: Budget) -> "Engine":
        """The multipliers as a near square, and then the largest tiles that fit."""
        multipliers = _MULTIPLIER_SHARE * budget.multipliers
        filter_lanes = max(2 ** round(math.log2(multipliers) / 2), ALIGNMENT)
        term_lanes = int(multipliers / filter_lanes / ALIGNMENT) * ALIGNMENT
        engine = cls(
            term_lanes, filter_lanes, pixels=LATENCY, terms=term_lanes, filters=filter_lanes
        )
        room = _MEMORY_SHARE * 1024 * budget.memory_kib
        if engine.local_bytes > room and budget.multipliers >= 2 * SMALLEST.multipliers:
            return cls.within(replace(budget, multipliers=budget.multipliers // 2))
        for side in ("filters", "pixels", "terms") * _LONGEST_SIDE.bit_length():
            larger = replace(engine, **{side: 2 * getattr(engine, side)})
            fits = larger.local_bytes <= room and getattr(larger, side) <= _LONGEST_SIDE
            engine = larger if fits else engine
        return engine

    @property
    def local_bytes(self) -> int:
        return 4 * (self.terms * (self.pixels + self.filters) + self.pixels * self.filters)

    def __str__(self) -> str:
        return f"{self.pixels}x{self.filters}x{self.terms}/{self.term_lanes}x{self.filter_lanes}"
