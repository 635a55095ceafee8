"""A compact detector for PASCAL VOC on ResNet-18's first stages, with weights under 16 MiB."""

from tools.cfg_writer import CfgWriter, Value

CLASSES = 20
ANCHORS = (30, 50, 50, 126, 104, 90, 109, 216, 210, 148, 248, 266)  # from `cldarknet anchors`

_BACKBONE_RATE = 0.5  # faster, it forgets ImageNet and learns the 4,008 photos by heart
# Nothing before the end of stage 2 ever learns; stage 3 waits until the heads have settled.
_STOPS: dict[str, Value] = {"layer2.1": 1, "layer3.1": 150}


def resnet_stages(net: CfgWriter) -> dict[int, tuple[str, str]]:
    """Add ResNet-18's first three stages. Return timm's names for each convolution and its norm."""
    names: dict[int, tuple[str, str]] = {}

    def conv(module: str, norm: str, filters: int, size: int, stride: int, activation: str) -> int:
        layer = net.conv(filters, size, stride, activation=activation, learning_rate=_BACKBONE_RATE)
        names[layer] = module, norm
        return layer

    # Normalises the input. Folded into the next layer, it would change what the padding means.
    net.predict(3)
    conv("conv1", "bn1", 64, 7, 2, "relu")
    net.maxpool(3, 2)  # Darknet's default padding, one pixel on each side, is PyTorch's here
    for stage, filters in ((1, 64), (2, 128), (3, 256)):
        for block, stride in ((f"layer{stage}.0", min(stage, 2)), (f"layer{stage}.1", 1)):
            skip = x = net.last
            if stride > 1:
                projection = f"{block}.downsample.0", f"{block}.downsample.1"
                skip = conv(*projection, filters, 1, stride, "linear")
                net.route(x)
            conv(f"{block}.conv1", f"{block}.bn1", filters, 3, stride, "relu")
            conv(f"{block}.conv2", f"{block}.bn2", filters, 3, 1, "linear")
            stop = {"stopbackward": _STOPS[block]} if block in _STOPS else {}
            net.shortcut(skip, "relu", **stop)
    return names


def start() -> CfgWriter:
    return CfgWriter(
        "A detector on ResNet-18's first three stages, for the 20 PASCAL VOC classes",
        width=320,
        height=320,
        channels=3,
        batch=32,
        subdivisions=1,
        adam=1,
        B2=0.99,
        decay=0,
        learning_rate=0.002,
        burn_in=100,
        power=1,
        max_batches=10000,
        policy="sgdr",
        learning_rate_min="0.00002",
        hue=0.05,
        saturation=1.5,
        exposure=1.5,
        mosaic=1,
    )


def separable(net: CfgWriter, filters: int, stride: int = 1) -> int:
    net.conv(filters, 1)
    return net.conv(filters, 5, stride, groups=filters)


def head(net: CfgWriter, first_anchor: int) -> None:
    net.predict(3 * (CLASSES + 5))
    net.layer(
        "yolo",
        classes=CLASSES,
        num=len(ANCHORS) // 2,
        anchors=ANCHORS,
        mask=tuple(range(first_anchor, first_anchor + 3)),
        scale_x_y=1.05,
        jitter=0.3,
        resize=1.5,
        ignore_thresh=0.55,
        truth_thresh=1,
        iou_thresh=0.213,
        iou_loss="diou",
        iou_normalizer=0.3,
        max_delta=5,
    )


def resnet18_voc() -> CfgWriter:
    net = start()
    resnet_stages(net)
    stride_16 = net.last

    # The backbone leaves 1.4 million weights. Wide depthwise layers make the most of them.
    separable(net, 928, stride=2)
    stride_32 = net.conv(320, 1)
    net.route(net.maxpool(7, 1), stride_32)
    coarse = separable(net, 512)
    head(net, 3)

    net.conv(192, 1, after=coarse)
    net.route(net.upsample(), stride_16)
    separable(net, 448)
    net.conv(256, 1)
    head(net, 0)
    return net
