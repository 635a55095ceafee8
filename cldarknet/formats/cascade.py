"""OpenCV's cascade files: Haar or LBP features in boosted trees, in the new layout or the old."""

from dataclasses import dataclass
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
    storage = read_xml(path)
    if storage.tag != "opencv_storage" or not storage.children:
        raise storage.error("this is not an OpenCV cascade, which lies in an <opencv_storage>.")
    root = storage.children[0]
    cascade = _OldLayout(root).read() if root.find("size") else _NewLayout(root).read()
    if len(cascade.stages) > MOST_STAGES:
        raise root.error(f"{len(cascade.stages)} stages are too many: the limit is {MOST_STAGES}.")
    trees = cascade.trees
    if len(trees) * max(len(tree.nodes) for tree in trees) > MOST_NODES:
        raise root.error(f"its trees are too many: the limit is {MOST_NODES:,} nodes.")
    return cascade


class _Layout:
    def __init__(self, root: Element, width: int, height: int) -> None:
        if not (3 <= width <= LARGEST_CASCADE_WINDOW and 3 <= height <= LARGEST_CASCADE_WINDOW):
            sides = f"its sides must be from 3 to {LARGEST_CASCADE_WINDOW}"
            raise root.error(f"the window is {width}x{height}, but {sides}.")
        self.root, self.width, self.height = root, width, height

    def haar_feature(self, element: Element) -> Feature:
        tilted, rects = element.find("tilted"), element.child("rects")
        is_tilted, rectangles = bool(tilted and tilted.whole()), []
        for rect in rects.items():
            x, y, width, height, weight = rect.numbers("iiiif")
            if is_tilted:
                self.check_inside(rect, x - height, y, width + height, width + height)
            self.check_inside(rect, x, y, width, height)
            rectangles.append(Rectangle(x, y, width, height, weight))
        if len(rectangles) > 3:
            raise rects.error(f"a feature has at most 3 rectangles, not {len(rectangles)}.")
        return Feature(tuple(rectangles), is_tilted)

    def check_inside(self, element: Element, x: int, y: int, width: int, height: int) -> None:
        if min(x, y, width, height) < 0 or x + width > self.width or y + height > self.height:
            raise element.error(f"the feature lies outside the {self.width}x{self.height} window.")


class _NewLayout(_Layout):
    """As opencv_traincascade writes it: nodes are rows of numbers that name their features."""

    def __init__(self, root: Element) -> None:
        kind = root.child("featureType")
        if kind.text.upper() not in ("HAAR", "LBP"):
            raise kind.error(f"features can be HAAR or LBP, not {kind.text[:20]!r}.")
        super().__init__(root, root.child("width").whole(), root.child("height").whole())
        self._is_lbp = kind.text.upper() == "LBP"
        read = self._lbp_feature if self._is_lbp else self.haar_feature
        self._features = [read(element) for element in root.child("features").items()]

    def read(self) -> Cascade:
        stages = (
            Stage(
                tuple(map(self._tree, stage.child("weakClassifiers").items())),
                stage.child("stageThreshold").real(),
            )
            for stage in self.root.child("stages").items()
        )
        return Cascade(self.width, self.height, self._is_lbp, tuple(stages))

    def _lbp_feature(self, element: Element) -> Feature:
        x, y, width, height = element.child("rect").numbers("iiii")
        self.check_inside(element, x, y, 3 * width, 3 * height)
        return Feature((Rectangle(x, y, width, height),))

    def _tree(self, element: Element) -> Tree:
        listed, nodes = element.child("internalNodes"), []
        for left, right, number, *split in listed.rows(
            "iii" + ("i" * _LBP_WORDS if self._is_lbp else "f")
        ):
            if not 0 <= number < len(self._features):
                raise listed.error(f"there is no feature {number}, of {len(self._features)}.")
            threshold, codes = (0.0, tuple(split)) if self._is_lbp else (split[0], ())
            nodes.append(Node(left, right, self._features[number], threshold, codes))
        leaves = [leaf for (leaf,) in element.child("leafValues").rows("f")]
        return _checked_tree(listed, nodes, leaves)


class _OldLayout(_Layout):
    """As haartraining wrote it: each node holds its feature and its leaves.

    Its stages could form a tree. Like OpenCV, this runs them one after another.
    """

    def __init__(self, root: Element) -> None:
        super().__init__(root, *root.child("size").numbers("ii"))

    def read(self) -> Cascade:
        stages = (
            Stage(
                tuple(map(self._tree, stage.child("trees").items())),
                stage.child("stage_threshold").real(),
            )
            for stage in self.root.child("stages").items()
        )
        return Cascade(self.width, self.height, False, tuple(stages))

    def _tree(self, element: Element) -> Tree:
        leaves: list[float] = []

        def branch(node: Element, side: str) -> int:
            if later := node.find(f"{side}_node"):
                return later.whole()
            leaves.append(node.child(f"{side}_val").real())
            return 1 - len(leaves)

        nodes = [
            Node(
                branch(node, "left"),
                branch(node, "right"),
                self.haar_feature(node.child("feature")),
                node.child("threshold").real(),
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
