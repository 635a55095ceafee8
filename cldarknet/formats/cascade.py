"""OpenCV's cascade files: Haar or LBP features in boosted trees, in the new layout or the old."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from cldarknet.base.errors import StrPath
from cldarknet.base.limits import LARGEST_CASCADE_WINDOW, MOST_NODES, MOST_STAGES, MOST_TREE_NODES
from cldarknet.formats.xml import Element, read_xml

_LBP_WORDS = 8


class Rectangle(NamedTuple):
    x: int
    y: int
    width: int
    height: int
    weight: float = 0.0


class Feature(NamedTuple):
    """Haar: a weighted sum of up to three rectangles. LBP: the first of 3x3 equal cells."""

    rectangles: tuple[Rectangle, ...]
    is_tilted: bool = False  # turned by 45 degrees about (x, y), clockwise


class Node(NamedTuple):
    """A branch above 0 is a later node of the tree; otherwise it is minus a leaf's number."""

    left: int
    right: int
    feature: Feature
    threshold: float = 0.0  # Haar values below it go left
    left_codes: tuple[int, ...] = ()  # one bit for each LBP code


class Tree(NamedTuple):
    nodes: tuple[Node, ...]
    leaves: tuple[float, ...]


class Stage(NamedTuple):
    """A window passes if the leaves that it reaches add up to the threshold."""

    trees: tuple[Tree, ...]
    threshold: float


@dataclass(frozen=True, eq=False)
class Cascade:
    width: int
    height: int
    is_lbp: bool
    stages: tuple[Stage, ...]

    @property
    def trees(self) -> list[Tree]:
        return [tree for stage in self.stages for tree in stage.trees]


def read_cascade(path: StrPath) -> Cascade:
    """The old layout's stages could form a tree. Like OpenCV, this runs them one after another."""
    storage = read_xml(path)
    if storage.tag != "opencv_storage" or not storage.children:
        raise storage.error("this is not an OpenCV cascade, which lies in an <opencv_storage>.")
    root = storage.children[0]
    if size := root.find("size"):
        window, is_lbp = _Window(root, *size.numbers("ii")), False
        trees_tag, threshold_tag, read_tree = "trees", "stage_threshold", partial(_old_tree, window)
    else:
        kind = root.child("featureType")
        if kind.text.upper() not in ("HAAR", "LBP"):
            raise kind.error(f"features can be HAAR or LBP, not {kind.text[:20]!r}.")
        window = _Window(root, root.child("width").whole(), root.child("height").whole())
        is_lbp = kind.text.upper() == "LBP"
        read_feature = window.lbp_feature if is_lbp else window.haar_feature
        features = list(map(read_feature, root.child("features").items()))
        trees_tag, threshold_tag = "weakClassifiers", "stageThreshold"
        read_tree = partial(_new_tree, features, is_lbp)
    stages = tuple(
        Stage(tuple(map(read_tree, one.child(trees_tag).items())), one.child(threshold_tag).real())
        for one in root.child("stages").items()
    )
    if len(stages) > MOST_STAGES:
        raise root.error(f"{len(stages)} stages are too many: the limit is {MOST_STAGES}.")
    cascade = Cascade(width=window.width, height=window.height, is_lbp=is_lbp, stages=stages)
    if len(cascade.trees) * max(len(tree.nodes) for tree in cascade.trees) > MOST_NODES:
        raise root.error(f"its trees are too many: the limit is {MOST_NODES:,} nodes.")
    return cascade


class _Window:
    """Reads the features, which must lie inside it."""

    def __init__(self, root: Element, width: int, height: int) -> None:
        if not (3 <= width <= LARGEST_CASCADE_WINDOW and 3 <= height <= LARGEST_CASCADE_WINDOW):
            sides = f"its sides must be from 3 to {LARGEST_CASCADE_WINDOW}"
            raise root.error(f"the window is {width}x{height}, but {sides}.")
        self.width, self.height = width, height

    def haar_feature(self, element: Element) -> Feature:
        tilted, rects = element.find("tilted"), element.child("rects")
        is_tilted, rectangles = bool(tilted and tilted.whole()), []
        for rect in rects.items():
            x, y, width, height, weight = rect.numbers("iiiif")
            if is_tilted:
                self._check_inside(rect, x - height, y, width + height, width + height)
            self._check_inside(rect, x, y, width, height)
            rectangles.append(Rectangle(x, y, width, height, weight))
        if len(rectangles) > 3:
            raise rects.error(f"a feature has at most 3 rectangles, not {len(rectangles)}.")
        return Feature(tuple(rectangles), is_tilted)

    def lbp_feature(self, element: Element) -> Feature:
        x, y, width, height = element.child("rect").numbers("iiii")
        self._check_inside(element, x, y, 3 * width, 3 * height)
        return Feature((Rectangle(x, y, width, height),))

    def _check_inside(self, element: Element, x: int, y: int, width: int, height: int) -> None:
        if min(x, y, width, height) < 0 or x + width > self.width or y + height > self.height:
            raise element.error(f"the feature lies outside the {self.width}x{self.height} window.")


def _new_tree(features: list[Feature], is_lbp: bool, element: Element) -> Tree:
    """As opencv_traincascade writes it: nodes are rows of numbers that name their features."""
    listed, nodes = element.child("internalNodes"), []
    for left, right, number, *split in listed.rows("iii" + ("i" * _LBP_WORDS if is_lbp else "f")):
        if not 0 <= number < len(features):
            raise listed.error(f"there is no feature {number}, of {len(features)}.")
        threshold, codes = (0.0, tuple(split)) if is_lbp else (split[0], ())
        nodes.append(Node(left, right, features[number], threshold, codes))
    leaves = [leaf for (leaf,) in element.child("leafValues").rows("f")]
    return _checked_tree(listed, nodes, leaves)


def _old_tree(window: _Window, element: Element) -> Tree:
    """As haartraining wrote it: each node holds its feature and its leaves."""
    leaves: list[float] = []

    def branch(node: Element, side: str) -> int:
        if later := node.find(f"{side}_node"):
            return later.whole()
        leaves.append(node.child(f"{side}_val").real())
        return 1 - len(leaves)

    nodes = [
        Node(
            left=branch(node, "left"),
            right=branch(node, "right"),
            feature=window.haar_feature(node.child("feature")),
            threshold=node.child("threshold").real(),
        )
        for node in element.items()
    ]
    return _checked_tree(element, nodes, leaves)


def _checked_tree(element: Element, nodes: list[Node], leaves: list[float]) -> Tree:
    if len(nodes) > MOST_TREE_NODES:
        raise element.error(f"a tree has at most {MOST_TREE_NODES} nodes, not {len(nodes)}.")
    for number, node in enumerate(nodes):
        for branch in (node.left, node.right):
            if not (number < branch < len(nodes) or 0 <= -branch < len(leaves)):
                raise element.error(f"branch {branch} leads to no later node and to no leaf.")
    return Tree(tuple(nodes), tuple(leaves))
