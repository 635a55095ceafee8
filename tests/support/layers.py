"""Layers that the kernels and the exporters are both tested on, as `cfg_text` takes them."""

TANH = "activation activation=tanh"
LAYERS = [
    "maxpool size=3 stride=2",
    "maxpool size=2 stride=1",
    "maxpool size=13",
    "maxpool size=2 stride_x=2 stride_y=1 padding=0",
    "maxpool size=2 stride=2 antialiasing=1",
    "maxpool size=2 stride=2 antialiasing=2",
    "maxpool maxpool_depth=1 out_channels=3",
    "local_avgpool size=3 stride=2",
    "avgpool",
    "upsample stride=3 scale=0.5",
    "upsample stride=-2",
    "reorg3d stride=2",
    "reorg3d stride=2 | reorg stride=1",
    "upsample | reorg3d stride=2 | reorg stride=2",
    "reorg3d stride=2 | reorg3d stride=2 reverse=1",
    "crop crop_width=7 crop_height=3",
    "batchnorm",
    "local filters=5 size=3 stride=2 pad=1",
    "softmax groups=4 temperature=2",
    "implicit filters=5 atoms=3",
    "activation activation=normalize_channels",
    "activation activation=normalize_channels_softmax",
    "activation activation=normalize_channels_softmax_maxval",
    f"{TANH} | batchnorm | sam from=0 activation=relu",
    f"{TANH} | avgpool | scale_channels from=0",
    f"{TANH} | maxpool maxpool_depth=1 | scale_channels from=0 scale_wh=1",
    f"{TANH} | batchnorm | shortcut from=0 alpha=0.5 beta=2 activation=leaky",
    f"{TANH} | batchnorm | batchnorm | shortcut from=0,1 weights_type=per_channel",
    f"{TANH} | maxpool maxpool_depth=1 out_channels=2 | shortcut from=0",
    f"{TANH} | maxpool maxpool_depth=1 out_channels=2 | route layers=0 | shortcut from=1",
    f"{TANH} | maxpool stride=2 | shortcut from=0",
    f"{TANH} | upsample | shortcut from=0",
    f"{TANH} | batchnorm | route layers=0,1,0",
    f"{TANH} | batchnorm | route layers=0,1 groups=2 group_id=1",
    f"{TANH} | batchnorm | route layers=0,1 | route layers=1,2,0",
    "dropout | empty | cost",
]
BRANCHING = (
    "conv filters=16 size=3 pad=1 batch_normalize=1 activation=mish"
    " | route layers=-1 groups=2 group_id=1"
    " | conv filters=8 size=3 pad=1 batch_normalize=1 activation=leaky"
    " | shortcut from=-2 activation=relu"
    " | route layers=-1,0"
    " | conv filters=7 activation=linear"
    " | route layers=4,5"
    " | conv filters=5 activation=swish"
)
TWO_ANCHORS = "classes=3 num=2 anchors=2,3,5,4"
HEADS = [
    f"conv filters=16 activation=linear | yolo {TWO_ANCHORS} scale_x_y=1.2",
    f"conv filters=16 | yolo {TWO_ANCHORS} scale_x_y=2 new_coords=1",
    f"conv filters=24 activation=linear | Gaussian_yolo {TWO_ANCHORS} yolo_point=left_top",
    f"conv filters=16 activation=linear | region {TWO_ANCHORS} softmax=1",
    f"conv filters=16 | region {TWO_ANCHORS}",
    "connected output=52 | detection classes=3 coords=4 side=2 num=2 sqrt=1 softmax=1",
    "connected output=52 | detection classes=3 coords=4 side=2 num=2",
]
