"""Record what Darknet computes for the networks of tests/support/recorded.py.

It calls the library of Debian's `darknet` package, which is pjreddie's Darknet:

    tools/install_system_packages.sh darknet
    python -m tests.golden.record
"""

import ctypes as c
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from cldarknet.graph.tensors import Floats
from tests.support import recorded

Results = Iterator[tuple[str, Any]]

_LIBRARY = "/usr/lib/darknet/libdarknet.so"
_FLOATS = c.POINTER(c.c_float)
_SIZE = recorded.WIDTH, recorded.HEIGHT
_CLASSES = 3
_HEADER_BYTES = 20
_TRUTH_SLOTS = 90
_MARGIN = 2e-4  # between a threshold and any score or overlap, so that rounding decides nothing


class Image(c.Structure):
    _fields_ = (("w", c.c_int), ("h", c.c_int), ("c", c.c_int), ("data", _FLOATS))


class Detection(c.Structure):
    _fields_ = (
        ("box", c.c_float * 4),
        ("classes", c.c_int),
        ("scores", _FLOATS),
        ("mask", _FLOATS),
        ("objectness", c.c_float),
        ("sort_class", c.c_int),
    )


class Matrix(c.Structure):
    _fields_ = (("rows", c.c_int), ("columns", c.c_int), ("values", c.POINTER(_FLOATS)))


class Data(c.Structure):
    _fields_ = (
        ("w", c.c_int),
        ("h", c.c_int),
        ("x", Matrix),
        ("y", Matrix),
        ("shallow", c.c_int),
        ("box_counts", c.c_void_p),
        ("boxes", c.c_void_p),
    )


class Net(c.c_void_p):
    """ctypes would turn a plain c_void_p into a number, and pass that back as 32 bits."""


darknet = c.CDLL(_LIBRARY)
darknet.load_network.restype = Net
darknet.network_predict.restype = _FLOATS
darknet.get_network_boxes.restype = c.POINTER(Detection)
darknet.train_network.restype = c.c_float
darknet.get_network_image_layer.restype = Image
for _name in ("make_image", "resize_image", "resize_min", "letterbox_image", "crop_image"):
    getattr(darknet, _name).restype = Image


def pointer(values: Floats) -> Any:
    return values.ctypes.data_as(_FLOATS)


def copy_of(values: Any, *shape: int) -> Floats:
    return np.ctypeslib.as_array(values, shape).copy()


def picture() -> Image:
    planes = recorded.picture().transpose(2, 0, 1) / 255
    image: Image = darknet.make_image(*planes.shape[::-1])
    np.ctypeslib.as_array(image.data, planes.shape)[...] = planes
    return image


def boxes(net: Net, size: tuple[int, int], threshold: float, overlap: float) -> Floats:
    """Rows of class, score and relative box. Darknet undoes the letterbox of a `size` picture."""
    count = c.c_int()
    found = darknet.get_network_boxes(
        net, *size, c.c_float(threshold), c.c_float(0.5), None, 0, c.byref(count)
    )
    darknet.do_nms_sort(found, count, _CLASSES, c.c_float(overlap))
    rows = [
        [class_id, score, *np.divide(one.box, size * 2)]
        for one in found[: count.value]
        for class_id, score in enumerate(one.scores[:_CLASSES])
        if score > 0
    ]
    return np.array(rows, np.float32)


def threshold_in_a_gap(scores: Floats) -> float:
    """One that 30 to 50 of the scores pass."""
    best = np.sort(scores)[-51:-29]
    widest = np.diff(best).argmax()
    return float(best[widest : widest + 2].mean())


def detector_results(net: Net, name: str) -> Results:
    last = darknet.network_predict(net, pointer(recorded.inputs(1)))
    if name in recorded.OUTPUTS:  # a [detection]'s output is no map
        yield "output", copy_of(last, recorded.OUTPUTS[name])
    for index, layer in enumerate(recorded.DETECTORS[name]):
        if layer.startswith(("yolo", "region")):
            output = darknet.get_network_image_layer(net, index)
            yield f"output {index}", copy_of(output.data, output.c, output.h, output.w)

    image = picture()
    fits = {"stretch": (darknet.resize_image, _SIZE)}
    if name != "yolov1":  # Darknet does not undo the letterbox of a [detection]
        fits["letterbox"] = darknet.letterbox_image, (image.w, image.h)
    for mode, (fit, size) in fits.items():
        darknet.network_predict(net, fit(image, *_SIZE).data)
        threshold = threshold_in_a_gap(boxes(net, size, 0, 1)[:, 1])
        kept = boxes(net, size, threshold, recorded.OVERLAP)
        for change in (-_MARGIN, _MARGIN):
            nearby = boxes(net, size, threshold + change, recorded.OVERLAP + change)
            assert len(nearby) == len(kept), f"{name} has a box too close to a threshold"
        assert len(kept) < len(boxes(net, size, threshold, 1)), f"{name} needs no NMS"
        yield mode, kept
        yield f"{mode} threshold", threshold


def classifier_results(net: Net, name: str) -> Results:
    count = recorded.OUTPUTS[name]
    yield "output", copy_of(darknet.network_predict(net, pointer(recorded.inputs(1))), count)

    # AlexeyAB's `classifier predict` prepares a picture with these two calls.
    image = darknet.resize_min(picture(), recorded.WIDTH)
    corner = (image.w - recorded.WIDTH) // 2, (image.h - recorded.HEIGHT) // 2
    centre = darknet.crop_image(image, *corner, *_SIZE)
    yield "picture", copy_of(darknet.network_predict(net, centre.data), count)


def matrix_of(rows: Floats) -> Matrix:
    pointers = (_FLOATS * len(rows))(*map(pointer, rows))
    return Matrix(len(rows), rows[0].size, pointers)


def training_results(net: Net, name: str, folder: Path) -> Results:
    truths = recorded.TRUTHS[name]
    x = recorded.inputs(len(truths))
    if name == "train_softmax":
        y = np.eye(_CLASSES, dtype=np.float32)[[rows[0][4] for rows in truths]]
    else:
        y = np.zeros((len(x), _TRUTH_SLOTS, 5), np.float32)
        for slots, rows in zip(y, truths, strict=True):
            slots[: len(rows)] = rows
    data = Data(x=matrix_of(x), y=matrix_of(y))
    yield "losses", [darknet.train_network(net, data) for _ in range(recorded.STEPS)]
    darknet.save_weights(net, bytes(folder / "trained"))
    yield "weights", np.fromfile(folder / "trained", "<f4", offset=_HEADER_BYTES)


def results(folder: Path, name: str) -> Results:
    cfg, weights = recorded.write_network(folder, name)
    yield "fingerprint", recorded.fingerprint(cfg, weights).encode()
    net = darknet.load_network(bytes(cfg), bytes(weights), 0)
    if name in recorded.TRAINED:
        yield from training_results(net, name, folder)
    elif name in recorded.DETECTORS:
        yield from detector_results(net, name)
    else:
        yield from classifier_results(net, name)


def main() -> None:
    version = subprocess.check_output(["dpkg-query", "-Wf", "${Version}", "darknet"], text=True)
    arrays: dict[str, Any] = {"origin": f"pjreddie's Darknet on a CPU, Debian's {version}"}
    with tempfile.TemporaryDirectory() as folder:
        for name in recorded.NETWORKS:
            arrays |= {f"{name}/{key}": value for key, value in results(Path(folder), name)}
    np.savez_compressed(recorded.RECORDING, **arrays)


if __name__ == "__main__":
    main()
