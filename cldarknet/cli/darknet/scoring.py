"""`detector map`, `detector valid` and `classifier valid`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import numpy as np
from numpy.typing import NDArray

from cldarknet import models
from cldarknet.base.display import tracked
from cldarknet.base.errors import CldarknetError, did_you_mean
from cldarknet.base.output import prepare_folder
from cldarknet.cli import console, options
from cldarknet.cli.darknet import flags, lines, loading
from cldarknet.data.dataset import class_names, stop_at_errors
from cldarknet.data.layout.listing import list_pictures
from cldarknet.data.reader import read_dataset
from cldarknet.evaluation import judging, matching, metrics
from cldarknet.evaluation.tables import Tables
from cldarknet.formats.classes import partners
from cldarknet.formats.darknet import results
from cldarknet.formats.data import read_data
from cldarknet.formats.lists import as_path
from cldarknet.formats.names import read_names
from cldarknet.models.catalogue import COCO_NAMES
from cldarknet.results.detections import Detections
from cldarknet.stream.loop import Selection, frames_of
from cldarknet.stream.predictor import Predictor
from cldarknet.stream.zoning import Zoning
from cldarknet.tasks.detector import Detector

_VALID_THRESH, _VALID_NMS = 0.001, 0.6


@flags.command("map")
@flags.model_files
@click.option("-thresh", type=options.FRACTION, default=0.25, help="For precision and recall.")
@flags.iou_thresh
@click.option(
    "-points",
    type=click.IntRange(0, 10**6),
    metavar="N",
    default=0,
    help="Recalls to average over: 11 for VOC 2007, 101 for COCO, 0 for all.",
)
@flags.on_a_device
def map_command(
    data: str,
    cfg: str,
    weights: str,
    thresh: float,
    iou_thresh: float,
    points: int,
    device: str | None,
    precision: str,
) -> None:
    """Print the average precision of each class on DATA's valid pictures, and their mean."""
    if points == 1:
        raise click.UsageError("-points is 0, or 2 or more.")
    described = read_data(data).with_valid()
    model = models.load(cfg=cfg, weights=weights, task="detect")
    matched = matching.for_weights(described, model.classes, cfg, weights)
    names, classes = matched.names, len(matched.names)
    dataset = read_dataset(data, ["valid"], task="detect", classes=classes)
    dataset.stop_at_errors()
    examples = dataset.valid
    detector = Detector(model, device=device, precision=precision)
    console.note(f"Using {detector.device} on {console.count(len(examples), 'picture')}.", "dim")
    tables = Tables(matched.renumbered(judging.judge(detector, examples)), classes)
    scores = metrics.rank(tables, metrics.match(tables, iou_thresh))
    text = lines.mean_average_precision(scores, names, thresh, iou_thresh, points)
    console.result("\n".join(text))


@flags.command("valid")
@flags.model_files
@options.path("-out", metavar="STEM", help="Names the files.")
@flags.letter_box
@options.force
@flags.on_a_device
def valid_detector(data: str, out: str | None, force: bool, **model: Any) -> None:
    """Write what is found in DATA's valid pictures, for the COCO or PASCAL VOC evaluation."""
    described = read_data(data).with_valid()
    kind = described.values.get("eval", "voc").lower()
    is_misspelt = kind not in ("coco", "voc") and did_you_mean(kind, ["coco"], nearness=0.7)
    if is_misspelt or kind in ("bdd", "kitti", "imagenet"):
        raise CldarknetError(f"{data}: eval={kind} is not supported. Use eval=coco or eval=voc.")
    part = list_pictures(described, described.valid)
    stop_at_errors(part.problems, described.path)
    if not (pictures := part.pictures):
        raise CldarknetError(f"{described.valid[0]} gives no pictures.")
    _check_told_apart(pictures, results.image_id if kind == "coco" else str)
    folder = as_path(described.values.get("results", "results"))
    start = Path(f"{folder}/{out or ('coco_results' if kind == 'coco' else 'comp4_det_test_')}")
    prepare_folder(start.parent)
    detector = loading.load_detector(described, **model)
    paths = [Path(f"{start}.json")] if kind == "coco" else results.voc_paths(start, detector.names)
    files = [results.results_file(path, force) for path in paths]
    predictor = replace(detector.predictor(_VALID_THRESH, _VALID_NMS), clips=False)
    found = list(_found(pictures, predictor))
    if kind == "coco":
        places = _coco_places(detector.names)
        found = [replace(one, class_id=places[one.class_id]) for one in found]
        results.write_coco(files[0], found, int(places.max()) + 1)
    else:
        for class_id, file in enumerate(files):
            results.write_voc(file, found, class_id)
    console.note(f"Saved {start}{'.json' if kind == 'coco' else '*.txt'}.", "dim")


@flags.command("valid")
@flags.model_files
@flags.on_a_device
def valid_classifier(data: str, cfg: str, weights: str, device: str | None, precision: str) -> None:
    """Print the accuracy so far after each of DATA's valid pictures."""
    described = read_data(data).with_valid()
    if not described.names:
        raise CldarknetError(f"{data} needs `labels`: the names that the pictures' paths hold.")
    predictor = loading.load_classifier(described, cfg, weights, device, precision)
    class_names(described, len(predictor.names), cfg)
    dataset = read_dataset(data, ["valid"], task="classify")
    dataset.stop_at_errors()
    examples = dataset.valid
    firsts = amongs = 0
    for done, (is_first, is_among) in enumerate(judging.verdicts(predictor, examples), 1):
        firsts, amongs = firsts + is_first, amongs + is_among
        console.result(
            f"{done - 1}: top 1: {firsts / done:f}, top {predictor.top}: {amongs / done:f}"
        )


def _check_told_apart(pictures: Sequence[Path], name_of: Callable[[str], int | str]) -> None:
    """The evaluation would score the boxes of both against the truths of one."""
    firsts: dict[int | str, Path] = {}
    for picture in pictures:
        name = name_of(picture.stem)
        if (first := firsts.setdefault(name, picture)) != picture:
            raise CldarknetError(
                f"{first} and {picture} would both be picture {name} in the results. Rename them."
            )


def _coco_places(names: Sequence[str]) -> NDArray[np.int32]:
    """Each class's place in COCO's list. A model with other classes keeps its own order."""
    pairs = partners(names, read_names(COCO_NAMES))
    places = range(len(names))
    return np.array([pairs[k] for k in places] if len(pairs) == len(names) else places, np.int32)


def _found(pictures: Sequence[Path], predictor: Predictor[Detections]) -> Iterator[results.Found]:
    frames = frames_of(pictures, predictor, Selection(), Zoning())
    for frame in tracked(frames, "Detecting", len(pictures)):
        found, (height, width, _) = frame.detections, frame.image.shape
        yield results.Found(
            Path(frame.source).stem, (width, height), found.class_id, found.confidence, found.xyxy
        )
