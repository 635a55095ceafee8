"""A cascade made ready for one device: its family, its tile and its tables."""

from collections.abc import Iterator

from cldarknet.base.errors import CldarknetError
from cldarknet.formats.cascade import Cascade
from cldarknet.kernels.cascade.pyramid import Pyramid
from cldarknet.kernels.cascade.tables import Planes, node_table, stage_table, tree_nodes
from cldarknet.profiles.profile import Profile
from cldarknet.profiles.tiles import CascadeTile
from cldarknet.runtime.device import Device
from cldarknet.runtime.program import Program
from cldarknet.runtime.queue import Argument, Buffer, Launch, Queue

_SERIAL, _TILED = "cascade/cascade_serial.cl", "cascade/cascade_tiled.cl"
_ADDRESSABLE_WORDS = 2**16  # corners are ushorts
_SERIAL_TILES = ((32, 32), (32, 8), (16, 1))  # the last holds the largest window
_SPILLED_TILES = (CascadeTile(32, 8, 64), CascadeTile(16, 1, 16))
_WORDS_PER_WINDOW = 3  # of local memory: its gain, its sum, and its places in two lists
_DRIVERS_OWN_BYTES = 128
_SCRATCH_BYTES = 2**25


class CascadeProgram:
    """Any number of Scanners share one."""

    def __init__(self, cascade: Cascade, device: Device, profile: Profile) -> None:
        self.cascade, self.device, self.profile = cascade, device, profile
        self._kernel = "search_serial" if profile.is_serial else "search_tiled"
        self.planes, self.program, self._group = self._choose()
        queue, nodes, stages = Queue(device), node_table(cascade, self.planes), stage_table(cascade)
        self._tables = queue.constant(nodes), queue.constant(stages), len(cascade.trees)

    def launches(
        self,
        pyramid: Pyramid,
        source: tuple[Argument, ...],
        found: tuple[Argument, ...],
        scratch: Buffer,
    ) -> Iterator[Launch]:
        """`source` and `found` are the kernels' PYRAMID_ARGUMENTS and FOUND_ARGUMENTS."""
        planes, windows = self.planes, self.device.compute_units * self.profile.launch_windows
        most = windows // (planes.columns * planes.rows)
        if dict(self.program.constants).get("IS_LOCAL") == 0:
            most = min(most, pyramid.tiles, _SCRATCH_BYTES // (4 * planes.words))
            scratch.reserve(4 * planes.words * most)
        for first in range(0, pyramid.tiles, most):
            items = min(pyramid.tiles - first, most) * self._group
            last: tuple[Argument, ...] = (first,) if self.profile.is_serial else (first, scratch)
            arguments = *source, *self._tables, *found, *last
            yield Launch(self.program, self._kernel, (items,), self._group, arguments)

    def _choose(self) -> tuple[Planes, Program, int]:
        choices = [choice for choice in self._choices() if choice[0].words <= _ADDRESSABLE_WORDS]
        for planes, program, group in choices:
            if self.device.can_launch(program, self._kernel, group):
                return planes, program, group
        self.device.kernel(program, self._kernel)  # raises what the compiler has to say
        raise CldarknetError(f"{self.device} cannot run groups of {group}, as cascades need.")

    def _choices(self) -> Iterator[tuple[Planes, Program, int]]:
        """The best first."""
        if self.profile.is_serial:
            lanes = self.profile.vector_width
            for size in _SERIAL_TILES:
                planes = Planes.of(self.cascade, *size)
                yield planes, self._program(_SERIAL, planes, lanes), 1
            return
        fitting = [tile for tile in self.profile.cascade_tiles if self._fits(tile)]
        for is_local, tiles in ((True, fitting), (False, _SPILLED_TILES)):
            for tile in tiles:
                planes = Planes.of(self.cascade, tile.columns, tile.rows)
                group = {"GROUP_ITEMS": tile.items, "MOST_SHARERS": tile.most_sharers}
                program = self._program(_TILED, planes, IS_LOCAL=is_local, **group)
                yield planes, program, tile.items

    def _fits(self, tile: CascadeTile) -> bool:
        planes = Planes.of(self.cascade, tile.columns, tile.rows)
        counters = tile.rows + len(self.cascade.stages) + 1
        words = planes.words + _WORDS_PER_WINDOW * tile.columns * tile.rows + counters
        return 4 * words + _DRIVERS_OWN_BYTES <= self.device.local_memory

    def _program(self, file: str, planes: Planes, lanes: int = 1, **constants: int) -> Program:
        return Program.of(
            file,
            WINDOW_WIDTH=self.cascade.width,
            WINDOW_HEIGHT=self.cascade.height,
            IS_LBP=self.cascade.is_lbp,
            STAGES=len(self.cascade.stages),
            TREE_NODES=tree_nodes(self.cascade),
            LANES=lanes,
            TILE_COLUMNS=planes.columns,
            TILE_ROWS=planes.rows,
            PLANES=planes.count,
            ODD_START=planes.odd_start,
            ROW_WORDS=planes.row_words,
            PLANE_WORDS=planes.plane_words,
            SHARERS=self.profile.nms_group,
            **constants,
        )
