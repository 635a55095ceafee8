"""From a folder of labelled photos to the files that training needs."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cldarknet.errors import CldarknetError, file_errors
from cldarknet.formats.cfg import Section
from cldarknet.formats.data import DataFile, read_data
from cldarknet.formats.names import read_names
from cldarknet.layers.heads import Region, Yolo
from cldarknet.media.sources import pictures_below
from cldarknet.network.architecture import Architecture
from cldarknet.train.anchors import fit_anchors
from cldarknet.train.dataset import Example, Scan
from cldarknet.train.metrics import Array

log = logging.getLogger(__name__)

_BATCH, _EPOCHS, _LEAST_STEPS, _STEPS_PER_CLASS = 64, 100, 1500, 100
_VALID_SHARE = 0.2
_NAMES_FILES = "*.names", "classes.txt", "*.labels", "labels/classes.txt", "*/_darknet.labels"
_VALID_NAMES = "valid", "val", "test"


@dataclass(frozen=True)
class Found:
    names: list[str]
    train: list[Example]
    valid: list[Example]
    lists: tuple[Path, Path] | None  # the set's own, if it has them


def explore(folder: Path, names_file: str | None) -> Found:
    """Keep the set's own split and names, wherever they are. Otherwise split it."""
    with file_errors("read", folder):
        if not folder.exists():
            raise CldarknetError(f"there is no folder {folder}.")
        data = read_data(folder) if folder.is_file() else _description(folder)
    names = read_names(names_file) if names_file else data.names
    scan = Scan(data, len(names) if names else None)
    if data.train:
        train = scan.examples(data.train, decode=False)
    else:
        train = scan.of_pictures(pictures_below(folder), False, str(folder))
    valid = scan.examples(data.valid, decode=False) if data.train and data.valid else []
    scan.stop_at_errors()
    ids = [int(row[0]) for example in (*train, *valid) for row in example.boxes]
    if not ids:
        raise CldarknetError(f"the label files of {folder} hold no boxes.")
    if not names:
        names = [str(number) for number in range(max(ids) + 1)]
        log.warning("no class names were found, so classes are numbered. --names gives them.")
    if not valid:
        if len(train) < 2:
            raise CldarknetError("training needs more than one picture.")
        is_valid = np.random.default_rng(0).permutation(len(train)) < max(
            _VALID_SHARE * len(train), 1
        )
        valid, train = (
            [e for e, v in zip(train, is_valid, strict=True) if v == kind] for kind in (1, 0)
        )
    lists = *data.train, *data.valid
    has_lists = len(data.train) == len(data.valid) == 1 and all(path.is_file() for path in lists)
    return Found(names, train, valid, (lists[0], lists[1]) if has_lists else None)


def _description(folder: Path) -> DataFile:
    is_inner = folder.absolute().name.lower() in ("images", "jpegimages")
    roots = [folder, folder.absolute().parent] if is_inner else [folder]

    def first(*patterns: str) -> list[Path]:
        matches = (path for root in roots for p in patterns for path in sorted(root.glob(p)))
        return list(matches)[:1]

    if described := first("data.yaml", "data.yml", "dataset.yaml"):
        return read_data(described[0])
    names = first(*_NAMES_FILES)
    data = DataFile(roots[-1] / "set.data", read_names(names[0]) if names else None)
    for layout in ("{}.txt", "{}", "images/{}"):
        if train := first(layout.format("train")):
            return replace(data, train=train, valid=first(*map(layout.format, _VALID_NAMES)))
    return data


def box_sizes(examples: Sequence[Example], architecture_size: tuple[int, int]) -> Array:
    """Widths and heights in pixels of the network's input."""
    return np.concatenate([example.boxes[:, 3:] for example in examples]) * architecture_size


def fitted_cfg(architecture: Architecture, found: Found) -> tuple[str, int]:
    """The cfg's own text with the heads, anchors and schedule changed; and the number of steps."""
    heads = [head for head in architecture.heads if isinstance(head, Yolo | Region)]
    if not heads or len(heads) < len(architecture.heads):
        raise CldarknetError(
            f"init needs [yolo] or [region] heads, which {architecture.cfg} lacks."
        )
    classes, shape, net = len(found.names), architecture.input, architecture.net
    wanted = max(_LEAST_STEPS, _STEPS_PER_CLASS * classes, _EPOCHS * len(found.train) / _BATCH)
    steps = int(round(wanted, -2))
    subdivisions = max(net.integer("subdivisions", 1), 1 if architecture.flops < 2e10 else 8)
    edits: list[tuple[Section, dict[str, object]]] = [
        (
            net,
            {
                "width": shape.width,
                "height": shape.height,
                "batch": _BATCH,
                "subdivisions": subdivisions,
                "max_batches": steps,
                "burn_in": min(steps // 10, 1000),
                "policy": "steps",
                "steps": f"{steps * 8 // 10},{steps * 9 // 10}",
                "scales": ".1,.1",
            },
        )
    ]
    count = sum(len(head.anchors) for head in heads)
    anchors, _ = fit_anchors(box_sizes(found.train, (shape.width, shape.height)), count)
    first = 0
    for head in sorted(heads, key=lambda head: -head.input.width):  # fine grids get small anchors
        before, own = architecture.layers[head.index - 1], len(head.anchors)
        if before.kind != "convolutional":
            raise head.section.error("init needs a [convolutional] before each head.")
        filters = before.output.channels + own * (classes - head.classes)
        options: dict[str, object] = {"classes": classes, "counters_per_class": None}
        if isinstance(head, Yolo):
            pairs = (f"{max(round(w), 1)},{max(round(h), 1)}" for w, h in anchors)
            options |= {"num": count, "mask": ",".join(map(str, range(first, first + own)))}
        else:
            cells = anchors[first : first + own] * head.input.width / shape.width
            pairs = (f"{w:.3f},{h:.3f}" for w, h in cells)
        edits += [
            (before.section, {"filters": filters}),
            (head.section, options | {"anchors": ", ".join(pairs)}),
        ]
        first += own
    return _edited(Path(architecture.cfg), edits), steps


def _edited(cfg: Path, edits: Sequence[tuple[Section, dict[str, object]]]) -> str:
    """None removes an option."""
    with file_errors("read", cfg):
        lines = cfg.read_text(encoding="utf-8-sig", errors="replace").split("\n")
    for section, options in edits:
        for key, value in options.items():
            if key in section.lines:
                lines[section.lines[key] - 1] = "" if value is None else f"{key}={value}"
            elif value is not None:
                lines[section.line - 1] += f"\n{key}={value}"
    return "\n".join(
        line for line in lines if "for the 80 COCO" not in line and "write_cfgs" not in line
    )
