"""What `evaluate` returns."""

import json
import os
from dataclasses import asdict, dataclass, field, fields, is_dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cldarknet.base.errors import CldarknetError, StrPath
from cldarknet.base.output import check_spares_inputs, prepare_folder
from cldarknet.evaluation import metrics
from cldarknet.evaluation.analysis import Analysis
from cldarknet.evaluation.coco import CocoScores
from cldarknet.evaluation.errors import Kind
from cldarknet.evaluation.judging import NMS
from cldarknet.evaluation.mistakes import Suspect
from cldarknet.evaluation.report import coco_results
from cldarknet.evaluation.tables import NONE
from cldarknet.formats.coco_results import results_file
from cldarknet.formats.marks import Drawing, hash_set
from cldarknet.results.overlap import Array

_ADVICE = "Choose another name, or replace it with force=True."


@dataclass(frozen=True, kw_only=True)
class ClassScores:
    label: str
    ap50: float
    ap50_95: float
    truths: int
    precision: float
    recall: float
    best_thresh: float | None  # None if no threshold finds anything
    best_f1: float
    errors: dict[str, int]


@dataclass(frozen=True, kw_only=True)
class LikelyMistake:
    kind: str  # "no label", "wrong class", "loose box" or "no object"
    image: str
    box: list[float]  # left, top, right and bottom: the label's, or else the detection's
    place: str | None  # of the label, such as "labels/a.txt, line 3"
    label: str | None
    found: str | None  # what the model calls it
    confidence: float | None


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Evaluation:
    """How well a detector does on a labelled set, and what goes wrong. See docs/scoring.md."""

    map50: float
    map50_95: float
    map75: float
    map_small: float | None  # None if no truth has that size
    map_medium: float | None
    map_large: float | None
    masks: CocoScores | None  # None unless both the model and the labels have them
    keypoints: CocoScores | None
    rotated_boxes: CocoScores | None
    best_thresh: float | None
    best_f1: float
    nms: float  # with which it was scored, and so the one that goes with `best_thresh`
    thresh: float  # for the next four
    precision: float
    recall: float
    average_iou: float
    errors: dict[str, int]
    pictures: int
    classes: list[ClassScores]
    likely_mistakes: list[LikelyMistake]
    analysis: Analysis = field(repr=False)

    def __repr__(self) -> str:
        scores = f"map50={self.map50:.4f}, map50_95={self.map50_95:.4f}"
        return f"<Evaluation: {scores}, best_thresh={self.best_thresh}, pictures={self.pictures}>"

    def _repr_html_(self) -> str:
        from cldarknet.evaluation.report.page import render  # which loads Jinja

        return render(self)

    def to_dict(self) -> dict[str, Any]:
        """What `cldarknet map --json` writes."""
        names = (one.name for one in fields(self) if one.repr)
        return {name: _plain(getattr(self, name)) for name in names}

    def to_json(self) -> str:
        """The same as one line of text."""
        return json.dumps(self.to_dict())

    def save(self, path: StrPath = "report.html", *, force: bool = False) -> Path:
        """Write the report. Without `force`, only an earlier result is replaced."""
        from cldarknet.evaluation.report.page import write_report

        self._check_place(path)
        source = partial(hash_set, self.analysis.dataset.path)
        drawing = Drawing(path, force, _ADVICE, source, is_named=True)
        prepare_folder(drawing.path.parent)
        write_report(drawing, self)
        return drawing.path

    def save_coco_results(self, path: StrPath, *, force: bool = False) -> Path:
        """Write the detections that were scored, as pycocotools reads them."""
        self._check_place(path)
        output = results_file(Path(path), force, _ADVICE)
        coco_results.write(output, self.analysis)
        return output.path

    def _check_place(self, path: object) -> None:
        if not isinstance(path, str | os.PathLike) or not Path(path).name:
            raise CldarknetError(f"give the path of a file to write, not {path!r}.")
        check_spares_inputs(path, self.analysis.inputs, "name")


def summarise(analysis: Analysis) -> Evaluation:
    chosen, pooled, errors = analysis.chosen, analysis.pooled, analysis.errors
    boxes, aps = CocoScores.of(analysis.box_aps, chosen), analysis.shape_aps
    shapes = {} if aps is None else {analysis.task: CocoScores.of(aps, chosen)}
    blamed = analysis.blamed(errors)
    return Evaluation(
        **asdict(boxes) | {"map50": metrics.mean_ap(list(analysis.rankings.values()))},
        masks=shapes.get("segment"),
        keypoints=shapes.get("pose"),
        rotated_boxes=shapes.get("obb"),
        **_at_thresholds(pooled, analysis.thresh),
        nms=NMS if analysis.usual_nms else 0.0,
        thresh=analysis.thresh,
        average_iou=pooled.average_iou(analysis.thresh),
        errors=_tally(errors.kind),
        pictures=len(analysis.tables.pictures),
        classes=[
            ClassScores(
                label=analysis.names[class_id],
                ap50=ranking.ap(),
                ap50_95=CocoScores.of(analysis.box_aps, [class_id]).map50_95,
                truths=ranking.truths,
                **_at_thresholds(ranking, analysis.thresh),
                errors=_tally(errors.kind[blamed == class_id]),
            )
            for class_id, ranking in analysis.rankings.items()
        ],
        likely_mistakes=[_described(one, analysis) for one in analysis.suspects],
        analysis=analysis,
    )


def _at_thresholds(ranking: metrics.Ranking, thresh: float) -> dict[str, Any]:
    counts, best = ranking.counts(thresh), ranking.best_thresh()
    return {
        "precision": float(counts.precision),
        "recall": float(counts.recall),
        "best_thresh": best,
        "best_f1": float(ranking.counts(best).f1) if best else 0.0,
    }


def _tally(kinds: Array) -> dict[str, int]:
    counts = np.bincount(kinds, minlength=len(Kind)).tolist()
    return {kind.name.lower(): counts[kind] for kind in Kind}


def _described(suspect: Suspect, analysis: Analysis) -> LikelyMistake:
    found, truths, names = analysis.tables.found, analysis.tables.truths, analysis.names
    example = analysis.tables.pictures[suspect.picture].example
    is_found, is_labelled = suspect.found != NONE, suspect.truth != NONE
    box = truths.xyxy(suspect.truth) if is_labelled else found.xyxy(suspect.found)
    return LikelyMistake(
        kind=suspect.doubt.value,
        image=str(example.image),
        box=box.clip(0, example.size * 2).round(2).tolist(),
        place=example.objects.where(truths.place(suspect.truth)) if is_labelled else None,
        label=names[truths.class_id[suspect.truth]] if is_labelled else None,
        found=names[suspect.class_id] if is_found else None,
        confidence=round(float(found.score[suspect.found]), 6) if is_found else None,
    )


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_plain, value))
    return asdict(value) if is_dataclass(value) and not isinstance(value, type) else value
