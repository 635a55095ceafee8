"""The report: one HTML page that needs no other file, no network and no script."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np

from cldarknet.base.errors import printable
from cldarknet.evaluation.analysis import Analysis
from cldarknet.evaluation.errors import Kind
from cldarknet.evaluation.report import advice, curves, pictures
from cldarknet.evaluation.tables import NONE
from cldarknet.formats.marks import Drawing
from cldarknet.media.images.writer import encoding
from cldarknet.results.overlap import Array

if TYPE_CHECKING:
    from cldarknet.evaluation.result import Evaluation

SHOWN_MISTAKES = 40

_WORST_PICTURES, _CONFUSED_PAIRS = 12, 8
_USUAL_THRESHOLDS = 0.05, 0.1, 0.25, 0.5, 0.75, 0.9


def write_report(drawing: Drawing, result: "Evaluation") -> None:
    with encoding(drawing) as file:
        file.write(render(result, drawing.mark).encode())


def render(result: "Evaluation", mark: str | None = None) -> str:
    """With a `mark` it is a file's whole page. Otherwise it is a part of a notebook's."""
    analysis = result.analysis
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__ or "", "templates"),
        autoescape=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"count": "{:,}".format, "percent": "{:.0%}".format}
    environment.filters |= {"score": advice.score_text, "points": _points}
    thresholds = sorted({*_USUAL_THRESHOLDS, result.thresh, result.best_thresh or result.thresh})
    return environment.get_template("page.html" if mark else "report.html").render(
        mark=mark,
        result=result,
        model=Path(analysis.model).name,
        data=analysis.dataset.path.resolve().name,
        split=analysis.split,
        truths=analysis.pooled.truths,
        verdict=advice.verdict(result),
        findings=advice.findings(result),
        score_rows=advice.score_rows(result),
        truths_by_size=advice.truths_by_size(result),
        thresholds=[(one, analysis.pooled.counts(one)) for one in thresholds],
        threshold_curves=curves.by_threshold(analysis.pooled),
        class_curves=curves.by_class(analysis),
        outlines=list(map(curves.precision_over_recall, analysis.rankings.values())),
        kinds=[(kind.name.lower(), kind.words, advice.MEANINGS[kind]) for kind in Kind],
        confused=advice.confused_pairs(result)[:_CONFUSED_PAIRS],
        mistakes=_mistakes(result),
        worst=_worst(analysis),
        colours=pictures.COLOURS,
    )


def _mistakes(result: "Evaluation") -> list[dict[str, Any]]:
    analysis, shown = result.analysis, []
    first = result.likely_mistakes[:SHOWN_MISTAKES]
    for mistake, suspect in zip(first, analysis.suspects, strict=False):
        example = analysis.tables.pictures[suspect.picture].example
        place, objects = None, example.objects
        if suspect.truth != NONE and objects.file:
            nearby = replace(objects, file=Path(analysis.short(objects.file)))
            place = nearby.where(analysis.tables.truths.place(suspect.truth))
        brief = {"image": analysis.short(example.image), "place": place}
        shown.append(vars(mistake) | brief | {"picture": pictures.close_up(analysis, suspect)})
    return shown


def _worst(analysis: Analysis) -> list[dict[str, Any]]:
    errors = analysis.errors
    return [
        {
            "image": analysis.short(analysis.tables.pictures[picture].example.image),
            "errors": [
                (Kind(kind).words, count)
                for kind, count in Counter(errors.kind[errors.picture == picture]).most_common()
            ],
            "pictures": pictures.truth_and_prediction(analysis, picture),
        }
        for picture, _ in Counter(errors.picture.tolist()).most_common(_WORST_PICTURES)
    ]


def _points(points: Array, width: int, height: int) -> str:
    """For an SVG polyline, in which y points down."""
    placed = np.abs(points - (0, 1)) * (width, height)
    return " ".join(f"{x:.4g},{y:.4g}" for x, y in placed.round(1).tolist())
