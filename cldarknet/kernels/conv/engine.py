"""Sizing the FPGA engine of cl/conv/conv_pipelined.cl from a chip's multipliers and memory."""

import math
import re
from dataclasses import dataclass, replace

from cldarknet.base.errors import CldarknetError
from cldarknet.graph.tensors import ALIGNMENT
from cldarknet.runtime.binary import Binary
from cldarknet.runtime.device import Device

LATENCY = 32  # cycles until a sum that was added to can be read again
_MULTIPLIER_SHARE = 0.75  # the other kernels need the rest
_MEMORY_SHARE = 0.25  # compilers copy a memory to give it ports, and put caches beside loads
_LONGEST_SIDE = 256  # of a tile; its loads are a small part of the time by then


@dataclass(frozen=True)
class Budget:
    multipliers: int  # of floats
    memory_kib: int  # on the chip

    @property
    def kernel_name(self) -> str:
        """That of an empty kernel, by which a binary tells what it was made for."""
        return f"budget_{self.multipliers}_{self.memory_kib}"

    @classmethod
    def stated_by(cls, binary: Binary) -> "Budget":
        if not (match := re.search(r"\bbudget_(\d+)_(\d+)", " ".join(binary.names))):
            raise CldarknetError(f"{binary.path} was not built from `cldarknet export --opencl`.")
        return cls(int(match[1]), int(match[2]))

    def cut_to(self, device: Device) -> "Budget":
        """For a device that compiles the engine itself, and holds its tiles in local memory."""
        room = int(0.9 * device.local_memory / _MEMORY_SHARE / 1024)
        return replace(self, memory_kib=min(self.memory_kib, room))


DE5_NET = Budget(256, 6400)  # a Stratix V GX A7: 256 DSP blocks and 50 Mbit
SMALLEST = Budget(24, 16)


@dataclass(frozen=True)
class Engine:
    term_lanes: int
    filter_lanes: int
    pixels: int
    terms: int
    filters: int

    @classmethod
    def within(cls, budget: Budget) -> "Engine":
        """The multipliers as a near square, and then the largest tiles that fit."""
        multipliers = _MULTIPLIER_SHARE * budget.multipliers
        filter_lanes = max(2 ** round(math.log2(multipliers) / 2), ALIGNMENT)
        term_lanes = int(multipliers / filter_lanes / ALIGNMENT) * ALIGNMENT
        engine = cls(term_lanes, filter_lanes, LATENCY, term_lanes, filter_lanes)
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
