"""Write cfg/: our own network, and the published ones, layer for layer so that weights fit."""

from collections.abc import Callable
from pathlib import Path

from tools.builtin_cfg import resnet18_voc
from tools.cfg_writer import CfgWriter, Value

CLASSES = 80
HEAD_FILTERS = 3 * (CLASSES + 5)
TINY_ANCHORS = (10, 14, 23, 27, 37, 58, 81, 82, 135, 169, 344, 319)
V3_ANCHORS = (10, 13, 16, 30, 33, 23, 30, 61, 62, 45, 59, 119, 116, 90, 156, 198, 373, 326)
V4_ANCHORS = (12, 16, 19, 36, 40, 28, 36, 75, 76, 55, 72, 146, 142, 110, 192, 243, 459, 401)
V2_ANCHORS = "0.57273,0.677385,1.87446,2.06253,3.33843,5.47434,7.88282,3.52778,9.77052,9.16828"

Options = dict[str, Value]
LONG_SCHEDULE: Options = {
    "learning_rate": 0.00261,
    "max_batches": 2000200,
    "steps": (1600000, 1800000),
}
V4_LOSS: Options = {"iou_loss": "ciou", "iou_normalizer": 0.07, "cls_normalizer": 1.0}
V4_NMS: Options = {"nms_kind": "greedynms", "beta_nms": 0.6}


def start(title: str, side: int = 416, **changes: Value) -> CfgWriter:
    shape: Options = {"width": side, "height": side, "channels": 3}
    optimiser: Options = {"batch": 64, "subdivisions": 1, "momentum": 0.9, "decay": 0.0005}
    rate: Options = {"learning_rate": 0.001, "burn_in": 1000, "max_batches": 500200}
    schedule: Options = {"policy": "steps", "steps": (400000, 450000), "scales": (0.1, 0.1)}
    colour: Options = {"hue": 0.1, "saturation": 1.5, "exposure": 1.5}
    options = shape | optimiser | rate | schedule | colour | changes
    return CfgWriter(f"{title}, for the 80 COCO classes", **options)


def yolo(net: CfgWriter, anchors: tuple[int, ...], first_anchor: int, **changes: Value) -> None:
    net.predict(HEAD_FILTERS, "logistic" if "new_coords" in changes else "linear")
    mask = tuple(range(first_anchor, first_anchor + 3))
    boxes: Options = {
        "classes": CLASSES,
        "num": len(anchors) // 2,
        "anchors": anchors,
        "mask": mask,
    }
    training: Options = {"jitter": 0.3, "ignore_thresh": 0.7, "truth_thresh": 1}
    net.layer("yolo", **boxes | training | changes)


def tiny_backbone(net: CfgWriter) -> int:
    """YOLOv2's and YOLOv3's small backbone. Returns its map at stride 16."""
    for filters in (16, 32, 64, 128, 256):
        stride_16 = net.conv(filters, 3)
        net.maxpool()
    net.conv(512, 3)
    net.maxpool(stride=1)
    net.conv(1024, 3)
    return stride_16


def tiny_heads(net: CfgWriter, stride_16: int, fine_anchor: int, **options: Value) -> None:
    neck = net.conv(256, 1)
    net.conv(512, 3)
    yolo(net, TINY_ANCHORS, 3, **options)
    net.conv(128, 1, after=neck)
    net.route(net.upsample(), stride_16)
    net.conv(256, 3)
    yolo(net, TINY_ANCHORS, fine_anchor, **options)


def residuals(net: CfgWriter, count: int, inner: int, outer: int) -> None:
    for _ in range(count):
        skip = net.last
        net.conv(inner, 1)
        net.conv(outer, 3)
        net.shortcut(skip)


def alternate(net: CfgWriter, filters: int, count: int = 5) -> int:
    """1x1 and 3x3 convolutions in turn, the second kind twice as wide."""
    for index in range(count):
        net.conv(*((2 * filters, 3) if index % 2 else (filters, 1)))
    return net.last


def spatial_pyramid(net: CfgWriter) -> None:
    x = net.last
    pools = [net.maxpool(5, 1)]
    for size in (9, 13):
        net.route(x)
        pools.append(net.maxpool(size, 1))
    net.route(*reversed(pools), x)


def top_down(net: CfgWriter, filters: int, lateral: int) -> None:
    net.conv(filters, 1)
    upsampled = net.upsample()
    net.route(net.conv(filters, 1, after=lateral), upsampled)


def yolov2_tiny() -> CfgWriter:
    net = start("YOLOv2-tiny")
    tiny_backbone(net)
    net.conv(512, 3)
    net.predict(5 * (CLASSES + 5))
    boxes: Options = {
        "classes": CLASSES,
        "num": 5,
        "anchors": V2_ANCHORS,
        "coords": 4,
        "softmax": 1,
    }
    matching: Options = {"bias_match": 1, "rescore": 0, "thresh": 0.6, "jitter": 0.2, "random": 1}
    scales: Options = {"object_scale": 5, "noobject_scale": 1, "class_scale": 1, "coord_scale": 1}
    net.layer("region", **boxes | matching | scales)
    return net


def yolov3_tiny() -> CfgWriter:
    net = start("YOLOv3-tiny")
    tiny_heads(net, tiny_backbone(net), 0, random=1)
    return net


def yolov3() -> CfgWriter:
    net = start("YOLOv3", subdivisions=16)
    net.conv(32, 3)
    stages = {}
    for filters, count in ((64, 1), (128, 2), (256, 8), (512, 8), (1024, 4)):
        net.conv(filters, 3, 2)
        residuals(net, count, filters // 2, filters)
        stages[filters] = net.last
    for filters, first_anchor in ((512, 6), (256, 3), (128, 0)):
        neck = alternate(net, filters)
        net.conv(2 * filters, 3)
        yolo(net, V3_ANCHORS, first_anchor, random=1)
        if first_anchor:
            net.conv(filters // 2, 1, after=neck)
            net.route(net.upsample(), stages[filters])
    return net


def yolov4_tiny() -> CfgWriter:
    net = start("YOLOv4-tiny", 416, **LONG_SCHEDULE)
    net.conv(32, 3, 2)
    net.conv(64, 3, 2)
    for filters in (64, 128, 256):
        whole = net.conv(filters, 3)
        net.route(whole, groups=2, group_id=1)
        first = net.conv(filters // 2, 3)
        net.route(net.conv(filters // 2, 3), first)
        mixed = net.conv(filters, 1)
        net.route(whole, mixed)
        net.maxpool()
    net.conv(512, 3)
    tiny_heads(net, mixed, 1, scale_x_y=1.05, random=0, resize=1.5, **V4_LOSS, **V4_NMS)
    return net


def yolov4() -> CfgWriter:
    rate: Options = {"momentum": 0.949, "learning_rate": 0.0013, "max_batches": 500500}
    net = start("YOLOv4", 608, subdivisions=8, mosaic=1, **rate)
    net.activation = "mish"
    net.conv(32, 3)
    stages = {}
    for filters, count in ((64, 1), (128, 2), (256, 8), (512, 8), (1024, 4)):
        branch = max(filters // 2, 64)
        reduced = net.conv(filters, 3, 2)
        bypass = net.conv(branch, 1)
        net.conv(branch, 1, after=reduced)
        residuals(net, count, filters // 2, branch)
        net.route(net.conv(branch, 1), bypass)
        stages[filters] = net.conv(filters, 1)

    net.activation = "leaky"
    alternate(net, 512, 3)
    spatial_pyramid(net)
    necks = {512: alternate(net, 512, 3)}
    for filters in (256, 128):
        top_down(net, filters, stages[2 * filters])
        necks[filters] = alternate(net, filters)

    options: Options = {**V4_LOSS, **V4_NMS, "iou_thresh": 0.213, "max_delta": 5}
    neck = necks[128]
    for filters, first_anchor, scale in ((128, 0, 1.2), (256, 3, 1.1), (512, 6, 1.05)):
        if first_anchor:
            net.route(net.conv(filters, 3, 2, after=neck), necks[filters])
            neck = alternate(net, filters)
        net.conv(2 * filters, 3)
        last: Options = {"random": 1} if first_anchor == 6 else {}
        yolo(net, V4_ANCHORS, first_anchor, scale_x_y=scale, **options | last)
    return net


def yolov7_tiny() -> CfgWriter:
    net = start("YOLOv7-tiny", 416, **LONG_SCHEDULE)

    def aggregate(filters: int) -> int:
        x = net.last
        branches = net.conv(filters, 1), net.conv(filters, 1, after=x)
        net.route(*branches, net.conv(filters, 3), net.conv(filters, 3))
        return net.conv(2 * filters, 1)

    net.conv(32, 3, 2)
    net.conv(64, 3, 2)
    stages = {32: aggregate(32)}
    for filters in (64, 128, 256):
        net.maxpool()
        stages[filters] = aggregate(filters)

    bypass = net.conv(256, 1)
    net.conv(256, 1, after=stages[256])
    spatial_pyramid(net)
    net.route(bypass, net.conv(256, 1))
    necks = {256: net.conv(256, 1)}
    for filters in (128, 64):
        top_down(net, filters, stages[filters])
        necks[filters] = aggregate(filters // 2)
    for filters in (128, 256):
        net.route(net.conv(filters, 3, 2), necks[filters])
        necks[filters] = aggregate(filters // 2)

    boxes: Options = {"new_coords": 1, "scale_x_y": 2.0, "nms_kind": "diounms", "beta_nms": 0.6}
    loss: Options = {"iou_loss": "ciou", "iou_thresh": 0.2, "objectness_smooth": 1, "max_delta": 2}
    weights: Options = {"iou_normalizer": 0.05, "cls_normalizer": 0.5, "obj_normalizer": 1.0}
    for filters, first_anchor in ((64, 0), (128, 3), (256, 6)):
        net.conv(2 * filters, 3, after=necks[filters])
        yolo(net, V3_ANCHORS, first_anchor, jitter=0.1, resize=1.5, **boxes | loss | weights)
    return net


PUBLISHED = yolov2_tiny, yolov3, yolov3_tiny, yolov4, yolov4_tiny, yolov7_tiny
NETWORKS: dict[str, Callable[[], CfgWriter]] = {
    build.__name__.replace("_", "-"): build for build in (resnet18_voc, *PUBLISHED)
}

if __name__ == "__main__":
    for name, build in NETWORKS.items():
        (Path(__file__).parent.parent / "cfg" / f"{name}.cfg").write_text(str(build()), "utf-8")
