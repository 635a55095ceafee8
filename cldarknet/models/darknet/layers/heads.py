"""The layers that turn a map into boxes, from YOLOv1's [detection] to [yolo]."""

from abc import abstractmethod
from dataclasses import replace
from typing import ClassVar, TypeVar

from cldarknet.base.limits import MOST_ANCHORS
from cldarknet.formats.darknet.cfg import Section
from cldarknet.graph.operations import Head
from cldarknet.graph.tensors import Shape, Tensor
from cldarknet.graph.training import MEASURES, Loss, RegionLoss, RegionRules, YoloLoss, YoloRules
from cldarknet.models.darknet.keys import AUGMENTATION_KEYS, refuse_misspellings
from cldarknet.models.darknet.layers.layer import Builder, Layer, Ranges

Anchors = list[tuple[float, float]]

_Rules = TypeVar("_Rules", YoloRules, RegionRules)

_SCALES = ("coord_scale", "object_scale", "noobject_scale", "class_scale", "rescore")
_CENTRE_SHIFTS = {"center": 0.0, "left_top": 0.5, "right_bottom": -0.5}


class HeadLayer(Layer):
    classes: int
    untrainable_keys: ClassVar[tuple[str, ...]] = ("map", "classfix", "focal_loss", "forced")
    ranges: ClassVar[Ranges] = {"num": (1, MOST_ANCHORS)}
    outputs_per_class: int  # in the layer before

    @abstractmethod
    def head(self, x: Tensor) -> Head: ...

    def loss(self, head: Head) -> Loss:
        options = self.section
        switches = options.flag("rescore"), options.flag("bias_match")
        rules = _read_rules(RegionRules, options)
        return RegionLoss(head.inputs, Tensor(self.input), head, rules, *switches)

    def lower(self, x: Tensor, graph: Builder) -> Tensor:
        head = self.head(x)
        if graph.training:
            graph.add(self.loss(head))
        return graph.add(head)

    def check_channels(self, anchors: int, box_entries: int, anchors_name: str) -> None:
        self.outputs_per_class = anchors
        needed = anchors * (self.classes + box_entries)
        if self.input.channels == needed:
            return
        formula = f"(classes + {box_entries}) x {anchors_name}"
        reason = f"{formula} is ({self.classes} + {box_entries}) x {anchors}"
        head = f"the [{self.kind}] on line {self.section.line}"
        before = self._earlier[-1].section if self.index else self.section
        if "filters" in before.values:
            problem = f"filters={self.input.channels} does not suit {head}"
            raise before.error(f"{problem}. Set filters={needed}: {reason}.", "filters")
        problem = f"[{self.kind}] gets {self.input.channels} channels but needs {needed}"
        raise self.section.error(f"{problem}: {reason}.", "classes")


def _read_rules(kind: type[_Rules], options: Section) -> _Rules:
    return kind(**{key: options.real(key, default) for key, default in vars(kind()).items()})


def _read_anchors(options: Section) -> Anchors:
    count = options.integer("num", 1, 1)
    if "anchors" not in options:
        options.warn(f"[{options.name}] has no anchors, so its boxes will be tiny.")
        return [(0.5, 0.5)] * count
    numbers = options.reals("anchors")
    if len(numbers) < 2 * count:
        problem = f"num={count} needs {2 * count} numbers in anchors, but there are {len(numbers)}."
        raise options.error(problem, "anchors")
    if min(numbers) < 0:
        raise options.error("anchors are widths and heights, and cannot be negative.", "anchors")
    if len(numbers) > 2 * count:
        options.warn(f"only the first num={count} pairs of anchors are used.", "anchors")
    return list(zip(numbers[: 2 * count : 2], numbers[1 : 2 * count : 2], strict=True))


class Yolo(HeadLayer):
    names = ("yolo",)
    training_keys: ClassVar[tuple[str, ...]] = (
        *AUGMENTATION_KEYS,
        *("ignore_thresh", "truth_thresh", "iou_thresh", "iou_thresh_kind", "iou_loss"),
        *("iou_normalizer", "obj_normalizer", "cls_normalizer", "delta_normalizer", "max_delta"),
        *("objectness_smooth", "label_smooth_eps", "focal_loss", "counters_per_class"),
        *("show_details", "map"),
    )
    idle_keys: ClassVar[tuple[str, ...]] = ("uc_normalizer", "beta1")  # published cfgs have them
    untrainable_keys = ("map",)
    box_entries: ClassVar[int] = 5

    def configure(self, options: Section, x: Shape) -> Shape:
        refuse_misspellings(options, "classes", "num", "mask", "anchors")
        self.classes = options.integer("classes", 20, 1)
        anchors = _read_anchors(options)
        mask = options.integers("mask") if "mask" in options else range(len(anchors))
        if not all(0 <= index < len(anchors) for index in mask):
            problem = f"mask picks from num={len(anchors)} anchors, which count from 0."
            raise options.error(problem, "mask")
        self.check_channels(len(mask), self.box_entries, "mask entries")
        self.all_anchors, self.mask = anchors, tuple(mask)
        self.anchors = [anchors[index] for index in mask]  # in pixels of the network's input
        self.scale_x_y = options.real("scale_x_y", 1.0)
        self.new_coords = options.flag("new_coords")
        betas = {"default": None, "cornersnms": None, "greedynms": 0.6}  # DIoU, despite its name
        betas["diounms"] = options.real("beta_nms", 0.6)
        self.nms_beta = betas[options.word("nms_kind", "default", betas)]
        self.summary = f"{self.classes} classes, {len(mask)} anchors"
        return x

    def head(self, x: Tensor) -> Head:
        picture = self._earlier[0].input
        factor = 4 if self.new_coords else 1
        anchors = [
            (factor * w / picture.width, factor * h / picture.height) for w, h in self.anchors
        ]
        return Head(
            (x,),
            Tensor(x.shape),
            "yolo",
            self.classes,
            (x.shape.height, x.shape.width),
            tuple(anchors),
            self.scale_x_y,
            activated=self.new_coords,
            squared_sizes=self.new_coords,
            nms_beta=self.nms_beta,
        )

    def loss(self, head: Head) -> Loss:
        options, picture = self.section, self._earlier[0].input
        rules, iou_loss = _read_rules(YoloRules, options), options.word("iou_loss", "mse", MEASURES)
        return YoloLoss(
            head.inputs,
            Tensor(self.input),
            head,
            rules,
            tuple((w / picture.width, h / picture.height) for w, h in self.all_anchors),
            self.mask,
            iou_loss,
            options.word("iou_thresh_kind", "iou", MEASURES),
            options.flag("objectness_smooth"),
            options.flag("focal_loss"),
            self._multipliers(rules.max_delta),
            head.kind == "yolo" and iou_loss != "mse" and options.integer("show_details", 1) != 0,
        )

    def _multipliers(self, most: float) -> tuple[float, ...] | None:
        if "counters_per_class" not in self.section:
            return None
        counts = self.section.integers("counters_per_class")
        if len(counts) != self.classes:
            problem = f"counters_per_class has {len(counts)} numbers for {self.classes} classes."
            raise self.section.error(problem, "counters_per_class")
        return tuple(min(max(counts) / max(count, 1), most) for count in counts)


class GaussianYolo(Yolo):
    names = ("Gaussian_yolo",)
    training_keys = (*Yolo.training_keys, "uc_normalizer")
    idle_keys = ("beta1",)
    box_entries = 9

    def configure(self, options: Section, x: Shape) -> Shape:
        options.refuse("new_coords")
        self.centre_shift = _CENTRE_SHIFTS[options.word("yolo_point", "center", _CENTRE_SHIFTS)]
        return super().configure(options, x)

    def check_trainable(self) -> None:
        super().check_trainable()
        if self.centre_shift:
            raise self.section.error("only yolo_point=center can be trained.", "yolo_point")

    def head(self, x: Tensor) -> Head:
        return replace(super().head(x), kind="gaussian", centre_shift=self.centre_shift)


def _check_coords(options: Section, default: int) -> None:
    if options.integer("coords", default) != 4:
        raise options.error(f"[{options.name}] needs coords=4.", "coords")


class Region(HeadLayer):
    names = ("region",)
    training_keys = (
        *AUGMENTATION_KEYS,
        *_SCALES,
        *("thresh", "bias_match", "classfix", "focal_loss", "map"),
    )
    idle_keys = ("absolute", "log", "sqrt")

    def configure(self, options: Section, x: Shape) -> Shape:
        options.refuse("tree", "background")
        refuse_misspellings(options, "classes", "num", "anchors")
        _check_coords(options, 4)
        self.classes = options.integer("classes", 20, 1)
        self.anchors = _read_anchors(options)  # in cells
        self.softmax = options.flag("softmax")
        self.check_channels(len(self.anchors), 5, "num")
        self.summary = f"{self.classes} classes, {len(self.anchors)} anchors"
        return x

    def head(self, x: Tensor) -> Head:
        grid = rows, columns = x.shape.height, x.shape.width
        anchors = tuple((width / columns, height / rows) for width, height in self.anchors)
        y = Tensor(x.shape)
        return Head((x,), y, "region", self.classes, grid, anchors, softmax=self.softmax)


class Detection(HeadLayer):
    names = ("detection",)
    training_keys = (*AUGMENTATION_KEYS, *_SCALES, "forced")
    idle_keys = ("reorg",)

    def configure(self, options: Section, x: Shape) -> Shape:
        refuse_misspellings(options, "classes", "num", "side", "coords")
        _check_coords(options, 1)
        self.classes = options.integer("classes", 1, 1)
        self.side, self.boxes = options.integer("side", 7, 1), options.integer("num", 1, 1)
        self.softmax, self.sqrt = options.flag("softmax"), options.flag("sqrt")
        self.outputs_per_class = self.side**2
        needed = self.side**2 * (self.classes + 5 * self.boxes)
        if x.size != needed:
            formula = "side x side x (classes + 5 x num)"
            problem = f"[detection] gets {x.size} values, but {formula} is {needed}"
            raise options.error(f"{problem}. Set output={needed} in the layer before.", "classes")
        self.summary = f"{self.classes} classes, {self.boxes} boxes a cell"
        return x

    def head(self, x: Tensor) -> Head:
        grid, anchors = (self.side, self.side), ((1.0, 1.0),) * self.boxes
        head = Head((x,), Tensor(x.shape), "grid", self.classes, grid, anchors)
        return replace(head, squared_sizes=self.sqrt, softmax=self.softmax)
