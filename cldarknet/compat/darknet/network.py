"""darknet.py's calls that load and run a network."""

import ctypes
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from cldarknet.base.arguments import as_floats, check_count
from cldarknet.base.errors import CldarknetError, logger
from cldarknet.compat.darknet import boxes, images
from cldarknet.compat.darknet.images import IMAGE, Filename
from cldarknet.compat.darknet.messages import describe_loading
from cldarknet.compat.runner import Rows, Wanted, executor_for
from cldarknet.compat.suppression import suppress_by_class
from cldarknet.formats.classes import numbered, one_for_each
from cldarknet.formats.data import read_data
from cldarknet.formats.names import read_names
from cldarknet.graph.operations import Head
from cldarknet.graph.tensors import Floats
from cldarknet.kernels.detect.placement import letterboxed_size
from cldarknet.media.canvas import Colour
from cldarknet.models.darknet.architecture import Architecture
from cldarknet.models.darknet.reader import check_task
from cldarknet.network.executor import Executor
from cldarknet.runtime.device import Device
from cldarknet.runtime.selection import devices, select_device

log = logger(__name__)

_chosen: Device | None = None  # by set_gpu


class METADATA(ctypes.Structure):
    _fields_ = (("classes", ctypes.c_int), ("names", ctypes.POINTER(ctypes.c_char_p)))


class Handle:
    """What scripts hold in place of Darknet's pointer to a network."""

    def __init__(self, cfg: Filename, weights: Filename, batch: int) -> None:
        self.batch = check_count("batch", batch)
        self.architecture = Architecture(os.fsdecode(cfg))
        self.size = self.architecture.input.width, self.architecture.input.height
        if self.architecture.heads:
            check_task(self.architecture, "detect")
        self.classes = self.architecture.classes if self.architecture.heads else None
        graph = self.architecture.load(os.fsdecode(weights))
        self._heads = [operation for operation in graph.operations if isinstance(operation, Head)]
        wanted: list[Wanted] = [*map(Rows, self._heads), graph.outputs[-1]]
        device = select_device(_chosen)
        self._executor: Executor | None = executor_for(graph, wanted, device)
        self.latest: list[Floats] = []  # each head's rows, then the last layer's output
        self.skipped: set[int] = set()  # classes that are never reported
        describe_loading(self.architecture, device)

    def free(self) -> None:
        self._executor, self.latest = None, []

    def run(self, x: Floats) -> list[Floats]:
        if self._executor is None:
            raise CldarknetError("this network has been freed.")
        self.latest = results = self._executor.checked_forward(x)
        return results

    def run_image(self, image: IMAGE, letterbox: bool = False) -> list[Floats]:
        """As in Darknet, a network with fewer channels than the image takes the first."""
        planes, channels = images.planes_of(image), self.architecture.input.channels
        if image.c < channels:
            raise CldarknetError(f"the network takes {channels} channels, not {image.c}.")
        fitted = (images.letterboxed if letterbox else images.resized)(planes, *self.size)
        return self.run(fitted[None, :channels])

    def inputs_at(self, pointer: Any, count: int) -> Floats:
        sides = count, self.architecture.input.channels, *self.size[::-1]
        purpose = "a batch of {} at the network's size, {}x{},".format(count, *self.size)
        return images.floats_at(pointer, sides, purpose)

    def candidates(self, results: list[Floats], picture: int, thresh: float) -> Floats:
        """Rows of box, objectness and scores, in which those not above `thresh` are 0."""
        if not self._heads:
            raise CldarknetError(f"{self.architecture.cfg} has no layer that finds boxes.")
        if not results:
            raise CldarknetError("there are no boxes before a prediction. Call predict_image.")
        parts = []
        for head, batch in zip(self._heads, results, strict=False):
            rows = batch[picture]
            sureness = rows[:, 5:].max(axis=1) if head.kind == "grid" else rows[:, 4]
            parts.append(rows[sureness > thresh])
        rows = np.concatenate(parts)
        rows[:, 5:][rows[:, 5:] <= thresh] = 0
        rows[:, 5:][:, list(self.skipped)] = 0
        return rows

    def placed(self, rows: Floats, w: int, h: int, relative: int, letter: int) -> Floats:
        """Move the boxes from the network's input to a picture of w by h."""
        if letter:
            picture = check_count("w", w), check_count("h", h)
            share = np.divide(letterboxed_size(picture, self.size), self.size)
            rows[:, :2] -= (1 - share) / 2
            rows[:, :4] /= np.tile(share, 2)
        if not relative:
            rows[:, :4] *= w, h, w, h
        return rows


def set_gpu(index: int) -> None:
    """For networks that are loaded later. Without a GPU, 0 is the default device."""
    global _chosen
    gpus = [device for device in devices() if device.kind == "gpu"]
    if not 0 <= index < max(len(gpus), 1):
        raise CldarknetError(f"there is no GPU {index}. `cldarknet devices` lists {len(gpus)}.")
    _chosen = select_device(gpus[index] if gpus else None)
    if not gpus:
        log.warning(f"there is no GPU. Using {_chosen} instead.")


def load_net(cfg: Filename, weights: Filename, clear: int = 0) -> Handle:
    return Handle(cfg, weights, 1)


def load_net_custom(cfg: Filename, weights: Filename, clear: int = 0, batch: int = 1) -> Handle:
    return Handle(cfg, weights, batch)


def load_meta(data: Filename) -> METADATA:
    names = [name.encode() for name in _class_names(data)]
    return METADATA(len(names), (ctypes.c_char_p * len(names))(*names))


def load_network(
    config_file: Filename, data_file: Filename, weights: Filename, batch_size: int = 1
) -> tuple[Handle, list[str], dict[str, Colour]]:
    """The network, its class names, and a colour for each name."""
    names, network = _class_names(data_file), Handle(config_file, weights, batch_size)
    source, cfg = os.fsdecode(data_file), network.architecture.cfg
    if network.classes or network.architecture.layers[-1].output.pixels == 1:
        classes = network.architecture.classes
        if len(names) != classes and names == numbered(len(names)):
            raise CldarknetError(f"{source} has {len(names)} classes, but {cfg} has {classes}.")
        names = one_for_each(names, classes, source, cfg)
    return network, names, boxes.class_colors(names)


def free_network_ptr(net: Handle) -> None:
    net.free()


def network_width(net: Handle) -> int:
    return net.size[0]


def network_height(net: Handle) -> int:
    return net.size[1]


def network_dimensions(net: Handle) -> tuple[int, int, int]:
    """Width, height and channels."""
    return *net.size, net.architecture.input.channels


def add_skipped_class(net: Handle, class_id: int) -> None:
    if class_id not in range(net.classes or 0):
        raise CldarknetError(f"{net.architecture.cfg} has no class {class_id}.")
    net.skipped.add(class_id)


def del_skipped_class(net: Handle, class_id: int) -> None:
    net.skipped.discard(class_id)


def clear_skipped_classes(net: Handle) -> None:
    net.skipped.clear()


def predict(net: Handle, x: Any) -> Any:
    """From a batch of NCHW floats, as a pointer or an array, to a pointer to the last output."""
    sides = network_dimensions(net)[::-1]
    values = net.inputs_at(x, net.batch) if isinstance(x, images.FloatPointer) and x else x
    values = as_floats(values, "the input")
    if not values.size or values.size % (size := net.architecture.input.size):
        raise CldarknetError(f"an input has {size:,} values, but {values.size:,} were given.")
    return images.pointer_to(net.run(values.reshape(-1, *sides))[-1])


def predict_image(net: Handle, im: IMAGE) -> Any:
    return images.pointer_to(net.run_image(im)[-1])


def predict_image_letterbox(net: Handle, im: IMAGE) -> Any:
    return images.pointer_to(net.run_image(im, letterbox=True)[-1])


def get_network_boxes(
    net: Handle,
    w: int,
    h: int,
    thresh: float,
    hier: float,
    map: None,
    relative: int,
    num: Any,
    letter: int = 0,
) -> Any:
    """The last prediction's DETECTIONs. Their count goes where `num` points."""
    rows = net.placed(net.candidates(net.latest, 0, thresh), w, h, relative, letter)
    if num is not None:
        pointer = ctypes.pointer(num) if isinstance(num, ctypes.c_int) else num
        ctypes.cast(pointer, ctypes.POINTER(ctypes.c_int))[0] = len(rows)
    return boxes.records_of(rows)


def network_predict_batch(
    net: Handle,
    im: IMAGE,
    batch_size: int,
    w: int,
    h: int,
    thresh: float,
    hier: float,
    map: None,
    relative: int,
    letter: int,
) -> Any:
    """`im` holds the pictures one after another, at the network's size whatever it states.

    The result has a DETNUMPAIR for each.
    """
    if not (isinstance(im, IMAGE) and im.data):
        raise CldarknetError("a batch must be an IMAGE whose data points to the pictures.")
    results = net.run(net.inputs_at(im.data, check_count("batch_size", batch_size)))
    found = (net.candidates(results, picture, thresh) for picture in range(batch_size))
    records = (boxes.records_of(net.placed(rows, w, h, relative, letter)) for rows in found)
    return (boxes.DETNUMPAIR * batch_size)(*(boxes.DETNUMPAIR(len(own), own) for own in records))


def detect_image(
    network: Handle,
    class_names: Sequence[str] | METADATA,
    image: IMAGE,
    thresh: float = 0.5,
    hier_thresh: float = 0.5,
    nms: float = 0.45,
) -> list[tuple[Any, Any, boxes.Box]]:
    """(name, percentage as text, (centre x, centre y, width, height) in pixels), best last.

    Older scripts pass load_meta's result. They get names as bytes and fractions, best first.
    """
    rows = network.candidates(network.run_image(image), 0, thresh)
    rows = network.placed(rows, image.w, image.h, relative=0, letter=0)
    if nms:
        suppress_by_class(rows[:, :4], rows[:, 5:], nms)
    if isinstance(class_names, METADATA):
        scored = boxes.scored_of(rows[:, :4], rows[:, 5:], class_names.names[: class_names.classes])
        return sorted(scored, key=lambda one: -one[1])
    scored = boxes.scored_of(rows[:, :4], rows[:, 5:], class_names)
    return boxes.decode_detection(sorted(scored, key=lambda one: one[1]))


def _class_names(data_file: Filename) -> list[str]:
    """A classifier's `names` are for people, and come before its `labels`."""
    data = read_data(os.fsdecode(data_file), needs_pictures=False)
    shown = data.place("names") if data.is_for_classifier else None
    names = read_names(shown) if shown else data.names
    if not (names or data.classes):
        raise CldarknetError(f"{data.path} has no `names` or `classes`. Is it a .data file?")
    if names and data.classes:
        return one_for_each(names, data.classes, shown, data.path)
    return names or numbered(data.classes or 0)
