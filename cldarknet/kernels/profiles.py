"""Tuning as data: what suits each kind of device that runtime/hardware.py tells apart."""

from dataclasses import dataclass, replace

from cldarknet.kernels.conv.engine import DE5_NET, Budget, Engine
from cldarknet.runtime.device import Device


@dataclass(frozen=True)
class Tile:
    """A work-group's share of the local-tiled GEMM. cl/gemm/gemm.cl draws it."""

    pixels: int
    filters: int
    depth: int
    item_pixels: int
    item_filters: int
    teams: int
    efficiency: float  # the rate that it would reach if it never waited, as a share of the peak
    resident: int  # groups that a compute unit runs at once

    @property
    def items(self) -> int:
        return self.pixels // self.item_pixels * (self.filters // self.item_filters) * self.teams

    @property
    def local_bytes(self) -> int:
        return 2 * 4 * self.depth * (self.pixels + 4 + self.filters)

    def __str__(self) -> str:
        name = f"{self.pixels}x{self.filters}x{self.depth}/{self.item_pixels}x{self.item_filters}"
        return name if self.teams == 1 else f"{name}/{self.teams}"


@dataclass(frozen=True)
class TensorTile:
    """A work-group's share of a product on tensor cores. cl/conv/conv_tensor.cl draws it."""

    pixels: int
    filters: int
    depth: int
    warp_pixels: int
    warp_filters: int
    stages: int
    efficiency: float
    resident: int

    @property
    def items(self) -> int:
        return 32 * (self.pixels // self.warp_pixels) * (self.filters // self.warp_filters)

    @property
    def local_bytes(self) -> int:
        return 2 * self.stages * self.depth * (self.pixels + self.filters) + 128

    def __str__(self) -> str:
        warp = f"{self.warp_pixels}x{self.warp_filters}"
        return f"{self.pixels}x{self.filters}x{self.depth}/{warp}/{self.stages}"


@dataclass(frozen=True)
class Block:
    """A work-item's sums in the register-blocked family: pixels by vectors of filters."""

    pixels: int
    vectors: int


@dataclass(frozen=True)
class CascadeTile:
    """A work-group's windows in cl/cascade/cascade_tiled.cl."""

    columns: int
    rows: int
    items: int
    most_sharers: int = 256  # of one window


@dataclass(frozen=True)
class Memory:
    """What Winograd's method pays for the multiplications that it saves."""

    slab_bytes: int  # of transformed inputs and outputs at a time
    cycles_per_value: float  # that a transform writes or reads, on one compute unit
    launch_cycles: int


_CPU_MEMORY, _GPU_MEMORY = Memory(2**21, 2.5, 20_000), Memory(2**28, 0.43, 15_500)


@dataclass(frozen=True)
class Profile:
    name: str
    width: int  # floats in the widest vector
    group: int  # work-items in a group, for kernels whose items do little
    batch: int  # pictures at a time, unless the user says
    runs: tuple[int, ...]  # output pixels for each item of the direct family, best first
    nms_group: int  # work-items that share one class of a picture, a cascade's hit or a channel
    blocks: tuple[Block, ...]  # widest first
    block_group: int  # work-items in a group of that family
    is_serial: bool = False  # a group's items run in turn, so long items and small groups suit it
    tiles: tuple[Tile, ...] = ()  # with none that the device can run, blocks are used
    tensor_tiles: tuple[TensorTile, ...] = ()  # for halves, where the probe finds tensor cores
    memory: Memory = _CPU_MEMORY
    cascade_tiles: tuple[CascadeTile, ...] = ()  # the first that fits in local memory is used
    engine: Engine | None = None  # takes every convolution
    # For each compute unit. Display drivers reset a GPU whose kernel runs for about two seconds,
    # and the slowest units do some 10 GFLOP/s.
    launch_flops: int = 2 * 10**9
    emulates_tensor_cores: bool = False  # with their portable twins; for tests


# Of 12 tiles timed on an H100 in every layer of three YOLOs, these six come within 1% of all.
# The first was timed there as 64x128. Turned, it is as fast in those, and 15% faster in a GEMM.
_TILES = (
    Tile(128, 64, 16, 8, 8, teams=1, efficiency=0.94, resident=3),
    Tile(64, 64, 16, 8, 8, teams=1, efficiency=0.94, resident=6),
    Tile(64, 32, 32, 8, 8, teams=4, efficiency=0.71, resident=3),
    Tile(32, 64, 32, 8, 8, teams=4, efficiency=0.79, resident=3),
    Tile(32, 32, 64, 8, 4, teams=8, efficiency=0.53, resident=2),
    Tile(16, 32, 64, 4, 4, teams=4, efficiency=0.53, resident=4),
)
LEAST_TILE = Tile(32, 32, 16, 4, 4, teams=1, efficiency=0.57, resident=4)  # fits in 16 KB
# Of 21 timed there over two YOLOs at batches of 1 and 32, these six come within 6% of all.
_TENSOR_TILES = (
    TensorTile(128, 128, 64, 64, 64, stages=3, efficiency=0.76, resident=2),
    TensorTile(128, 64, 64, 64, 32, stages=2, efficiency=0.62, resident=3),
    TensorTile(128, 64, 32, 64, 32, stages=3, efficiency=0.59, resident=3),
    TensorTile(128, 32, 32, 32, 32, stages=3, efficiency=0.35, resident=6),
    TensorTile(64, 64, 64, 32, 32, stages=4, efficiency=0.50, resident=3),
    TensorTile(32, 32, 128, 16, 16, stages=4, efficiency=0.24, resident=8),
)
# Integrated GPUs have few compute units and registers, and Apple's have 32 KB of local memory.
_SMALL_TILES = (Tile(64, 64, 16, 8, 4, teams=1, efficiency=0.78, resident=2), LEAST_TILE)
_GPU_BLOCKS = (Block(4, 2), Block(4, 1))
_CASCADE_TILES = (
    CascadeTile(32, 16, 256),
    CascadeTile(16, 16, 128),
    CascadeTile(16, 8, 64),
    CascadeTile(8, 8, 64),
    CascadeTile(4, 4, 32),
)
_ANY_GPU = Profile("", 4, 64, 1, (4, 2), 64, _GPU_BLOCKS, 64, cascade_tiles=_CASCADE_TILES)
# A phone's screen waits for the launch that is running, and its units can be slower still.
_MOBILE = replace(_ANY_GPU, memory=Memory(2**24, 2.5, 50_000), launch_flops=2 * 10**8)


def _cpu(width: int, runs: tuple[int, ...], *blocks: Block) -> Profile:
    return Profile(f"cpu{width}", width, 64, 1, runs, 1, blocks, 64, is_serial=True)


PROFILES = {
    profile.name: profile
    for profile in (
        # The sums and one row of weights fill 32 registers of 16 floats, or 16 narrower ones.
        _cpu(16, (8, 4), Block(6, 4), Block(12, 2), Block(12, 1)),
        _cpu(8, (4, 8), Block(6, 2), Block(8, 1)),
        _cpu(4, (4, 8), Block(6, 2), Block(8, 1)),
        replace(
            _ANY_GPU,
            name="gpu",
            group=128,
            batch=8,
            runs=(8, 4),
            tiles=_TILES,
            tensor_tiles=_TENSOR_TILES,
            memory=_GPU_MEMORY,
        ),
        replace(
            _ANY_GPU,
            name="apu",
            batch=4,
            tiles=_SMALL_TILES,
            memory=Memory(2**25, 2.0, 20_000),
            launch_flops=10**9,
        ),
        # A Mali core runs half as many items once each has over 32 registers.
        replace(_MOBILE, name="mali", blocks=(Block(2, 2), Block(4, 1))),
        replace(_MOBILE, name="adreno", group=128, block_group=128),
        replace(
            _MOBILE,
            name="embedded",
            group=32,
            runs=(2,),
            nms_group=16,
            blocks=(Block(2, 1),),
            block_group=32,
        ),
        # Small blocks too, so that a small map still has one for each of some 240 threads.
        replace(
            _cpu(16, (8, 4), Block(6, 4), Block(12, 2), Block(8, 1), Block(4, 1)),
            name="mic",
            batch=8,
            memory=Memory(2**25, 10.0, 100_000),
        ),
        replace(_ANY_GPU, name="fpga", nms_group=1, engine=Engine.within(DE5_NET)),
    )
}


def profile_for(device: Device) -> Profile:
    if device.profile == "cpu":
        return PROFILES.get(f"cpu{device.vector_width}", PROFILES["cpu4"])
    if device.profile == "fpga":
        budget = Budget.stated_by(device.binary) if device.binary else DE5_NET.cut_to(device)
        return replace(PROFILES["fpga"], engine=Engine.within(budget))
    return PROFILES[device.profile]
