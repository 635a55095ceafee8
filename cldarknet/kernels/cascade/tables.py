"""A cascade as the tables of cl/cascade/cascade.cl, for one layout of a tile."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cldarknet.formats.cascade import Cascade, Feature, Node, Stage, Tree

_HAAR = np.dtype([("corners", "u2", 12), ("branches", "i4", 2), ("weights", "f4", 4)])
_LBP = np.dtype([("edges", "u2", 8), ("branches", "i4", 4), ("left_codes", "u4", 8)])
_TO_NODE = -(2**31)
_SUM_BITS = 30
_LENIENCE = np.float32(1e-5)  # OpenCV lowers every stage's threshold by this


@dataclass(frozen=True)
class Planes:
    """A tile's integral images. cl/cascade/pyramid.cl has their layout."""

    columns: int  # windows
    rows: int
    count: int
    odd_start: int
    row_words: int
    plane_words: int

    @classmethod
    def of(cls, cascade: Cascade, columns: int, rows: int) -> "Planes":
        is_tilted = any(node.feature.is_tilted for tree in cascade.trees for node in tree.nodes)
        odd_start = columns + cascade.width // 2
        row_words, count = 2 * odd_start + 1, 1 if cascade.is_lbp else (3 if is_tilted else 2)
        plane_words = row_words * (2 * rows + cascade.height - 1)
        return cls(columns, rows, count, odd_start, row_words, plane_words)

    @property
    def words(self) -> int:
        return self.count * self.plane_words

    def cells(self, x: NDArray[np.int_], y: NDArray[np.int_]) -> NDArray[np.int_]:
        """cell_at, for windows one pixel apart and for those two apart."""
        return y * self.row_words + np.stack((x, x % 2 * self.odd_start + x // 2))


def stage_table(cascade: Cascade) -> NDArray[np.int32]:
    starts = np.cumsum([0, *(len(stage.trees) for stage in cascade.stages)])
    thresholds = [round(_threshold(stage) * fixed_point_unit(stage)) for stage in cascade.stages]
    return np.column_stack((starts, [*thresholds, 0])).astype(np.int32)


def node_table(cascade: Cascade, planes: Planes) -> NDArray[Any]:
    """[step - 1][tree][node]. A small tree is filled up with copies of its root."""
    size, nodes, branches = tree_nodes(cascade), list[Node](), []
    for stage in cascade.stages:
        unit = fixed_point_unit(stage)
        for tree in stage.trees:
            for node in (*tree.nodes, *tree.nodes[:1] * (size - len(tree.nodes))):
                nodes.append(node)
                branches.append((_branch(tree, node.left, unit), _branch(tree, node.right, unit)))
    table = np.zeros((2, len(nodes)), _LBP if cascade.is_lbp else _HAAR)
    table["branches"][:, :, :2] = branches
    (_fill_lbp if cascade.is_lbp else _fill_haar)(table, nodes, planes)
    return table


def tree_nodes(cascade: Cascade) -> int:
    return max(len(tree.nodes) for tree in cascade.trees)


def _fill_haar(table: NDArray[Any], nodes: list[Node], planes: Planes) -> None:
    rectangles = np.array([_three_rectangles(node.feature) for node in nodes])
    x, y, width, height = rectangles[:, :, :4].astype(int).transpose(2, 0, 1)
    upright = planes.cells(
        np.dstack((x, x + width, x, x + width)), np.dstack((y, y, y + height, y + height))
    )
    tilted = 2 * planes.plane_words + planes.cells(
        np.dstack((x, x - height, x + width, x + width - height)),
        np.dstack((y, y + height, y + width, y + width + height)),
    )
    is_tilted = np.array([node.feature.is_tilted for node in nodes])[:, None, None]
    table["corners"] = np.where(is_tilted, tilted, upright).reshape(2, -1, 12)
    table["weights"] = np.column_stack((rectangles[:, :, 4], [node.threshold for node in nodes]))


def _fill_lbp(table: NDArray[Any], nodes: list[Node], planes: Planes) -> None:
    x, y, width, height = np.array([node.feature.rectangles[0][:4] for node in nodes]).T[:, :, None]
    columns, rows = x + width * np.arange(4), y + height * np.arange(4)
    table["edges"] = np.dstack((planes.cells(columns, 0 * rows), planes.cells(0 * columns, rows)))
    table["left_codes"] = np.array([node.left_codes for node in nodes]) % 2**32


def _three_rectangles(feature: Feature) -> list[tuple[float, ...]]:
    return [*feature.rectangles, *[(0, 0, 0, 0, 0.0)] * (3 - len(feature.rectangles))]


def _branch(tree: Tree, branch: int, unit: float) -> int:
    if branch > 0:
        return _TO_NODE + branch
    return round(float(np.float32(tree.leaves[-branch])) * unit)


def _threshold(stage: Stage) -> float:
    return float(np.float32(stage.threshold) - _LENIENCE)


def fixed_point_unit(stage: Stage) -> float:
    """What 1 becomes in the stage's fixed point: as much as lets no sum overflow."""
    reach = sum(max(map(abs, tree.leaves)) for tree in stage.trees)
    return math.ldexp(1, _SUM_BITS - math.frexp(max(reach, abs(_threshold(stage)), 1e-30))[1])
