"""A made-up data set, of red and blue rectangles on noise, and a small network for it."""

from pathlib import Path

import numpy as np
from PIL import Image

from tests.support.builders import cfg_text

COLOURS = (230, 30, 30), (30, 30, 230)
BODY = " | ".join(
    f"convolutional filters={count} size=3 stride={step} pad=1 batch_normalize=1 activation=leaky"
    for count, step in ((8, 2), (16, 2), (32, 2), (32, 1))
)
HEAD = (
    "convolutional filters=14 size=1 activation=linear"
    " | yolo classes=2 num=2 mask=0,1 anchors=14,14,22,22 jitter=.1"
)
ONE_LAYER = (
    "conv filters=14 size=8 stride=32 activation=linear"
    " | yolo classes=2 num=2 mask=0,1 anchors=14,14,22,22"
)


def write_cfg(net="", head="", layers=f"{BODY} | {HEAD}", name="shapes.cfg"):
    """Options given here come first, and so win."""
    usual = (
        "batch=16 learning_rate=0.01 burn_in=40 max_batches=600 policy=steps steps=480 scales=.1"
    )
    options = {word.split("=")[0]: word for word in f"{usual} {net}".split()}
    text = cfg_text(f"{layers} {head}", 64, 64, 3)
    Path(name).write_text(text.replace("[net]", "\n".join(["[net]", *options.values()])))


def write_pictures(folder, count, seed=0, labels=None):
    generator, paths = np.random.default_rng(seed), []
    for place in (folder, labels or folder):
        Path(place).mkdir(parents=True, exist_ok=True)
    for number in range(count):
        pixels, lines = generator.integers(90, 140, (80, 96, 3), np.uint8), []
        for side in (0, 48):
            class_id, (width, height) = generator.integers(2), generator.integers(18, 34, 2)
            left, top = side + generator.integers(48 - width), generator.integers(80 - height)
            pixels[top : top + height, left : left + width] = COLOURS[class_id]
            box = np.array([left + width / 2, top + height / 2, width, height]) / (96, 80, 96, 80)
            lines.append(" ".join(map(str, (class_id, *box))) + "\n")
        paths.append(Path(folder, f"{seed}-{number}.png"))
        Image.fromarray(pixels).save(paths[-1])
        Path(labels or folder, f"{seed}-{number}.txt").write_text("".join(lines))
    return paths


def write_set(train=12, valid=4):
    for name, count, seed in (("train", train, 0), ("valid", valid, 1)):
        paths = write_pictures("set/images", count, seed, "set/labels")
        Path(f"set/{name}.txt").write_text("".join(f"images/{path.name}\n" for path in paths))
    Path("set/shapes.names").write_text("red\nblue\n")
    keys = "classes = 2\ntrain = train.txt\nvalid = valid.txt\nnames = shapes.names\n"
    Path("set/shapes.data").write_text(keys)
    write_cfg()
