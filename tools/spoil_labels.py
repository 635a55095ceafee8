"""Count how many spoilt labels are among the likely mistakes that the report shows.

    python -m tools.spoil_labels my.data my.cfg my.weights --classes cat,dog

The labels are spoilt in memory, once for each seed. No file is changed.
"""

from collections.abc import Sequence
from dataclasses import replace

import click
import numpy as np

from cldarknet import Detector, evaluate
from cldarknet.data.dataset import SPLITS, Split
from cldarknet.evaluation.analysis import Analysis
from cldarknet.evaluation.report.page import SHOWN_MISTAKES
from cldarknet.evaluation.tables import NONE, Judged, Tables
from cldarknet.formats.classes import class_ids
from cldarknet.results.overlap import Array, iou


@click.command()
@click.argument("data")
@click.argument("cfg")
@click.argument("weights")
@click.option("--split", type=click.Choice(SPLITS), default="valid")
@click.option("--classes", help="Spoil only labels of these.")
@click.option("--deleted", default=10, help="Labels to delete.")
@click.option("--renamed", default=10, help="Labels to give another class.")
@click.option("--seeds", default=30)
def main(
    data: str,
    cfg: str,
    weights: str,
    split: Split,
    classes: str | None,
    deleted: int,
    renamed: int,
    seeds: int,
) -> None:
    analysis = evaluate(Detector(cfg=cfg, weights=weights), data, split=split).analysis
    among = class_ids(classes, analysis.names) or analysis.chosen
    counts = [trial(analysis, among, deleted, renamed, seed) for seed in range(seeds)]
    print(f"Of {deleted + renamed} spoilt labels, the first {SHOWN_MISTAKES} hold:", *counts)
    print(f"The least is {min(counts)}, and the mean {np.mean(counts):.1f}.")


def trial(analysis: Analysis, among: Sequence[int], deleted: int, renamed: int, seed: int) -> int:
    """A spoilt label counts if a likely mistake overlaps it by more than half."""
    generator, classes = np.random.default_rng(seed), len(analysis.names)
    truths = analysis.tables.truths
    eligible = np.flatnonzero(np.isin(truths.class_id, among) & ~truths.is_ignored)
    rows, new = generator.choice(eligible, deleted + renamed, replace=False), truths.class_id.copy()
    new[rows[:deleted]] = NONE
    new[rows[deleted:]] = (new[rows[deleted:]] + generator.integers(1, classes, renamed)) % classes
    pictures = enumerate(analysis.tables.pictures)
    tables = Tables([_relabelled(one, new[truths.of_picture(k)]) for k, one in pictures], classes)
    shown = replace(analysis, tables=tables).suspects[:SHOWN_MISTAKES]
    boxes = [
        tables.found.box[s.found] if s.truth == NONE else tables.truths.box[s.truth] for s in shown
    ]
    is_there = truths.picture[rows, None] == [suspect.picture for suspect in shown]
    overlaps = iou(truths.box[rows], np.reshape(boxes, (-1, 4)))
    return int((is_there & (overlaps > 0.5)).any(axis=1).sum())


def _relabelled(picture: Judged, new: Array) -> Judged:
    rows = picture.example.objects.rows.copy()
    rows["class_id"] = new
    objects = replace(picture.example.objects, rows=rows[new != NONE])
    return replace(picture, example=replace(picture.example, objects=objects))


if __name__ == "__main__":
    main()
