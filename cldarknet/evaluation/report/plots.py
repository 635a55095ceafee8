"""Charts, drawn without a display."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from cldarknet.base.errors import printable
from cldarknet.evaluation.report.curves import Curve
from cldarknet.formats.marks import Drawing
from cldarknet.media.images.writer import encoding
from cldarknet.results.overlap import Array

_MOST_NUMBERED = 25  # classes with numbers in their cells


@contextmanager
def axes_of(drawing: Drawing, size: tuple[float, float]) -> Iterator[Any]:
    import matplotlib as mpl
    from matplotlib.figure import Figure

    # Class names are text, even between dollar signs, and may have letters that the font lacks.
    with mpl.rc_context({"text.parse_math": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure = Figure(size, dpi=110, layout="constrained")
        yield figure.add_subplot()
        with encoding(drawing) as file:
            figure.savefig(file, format="png", metadata={"Software": drawing.mark})


def plot_precision_recall(drawing: Drawing, curves: Sequence[Curve], map50: float) -> None:
    with axes_of(drawing, (8, 5.5)) as axes:
        legend = {}
        for curve in curves:
            style = {"linewidth": 1.3} if curve.is_named else {"linewidth": 0.6, "zorder": 1}
            legend[f" {curve.legend}"] = axes.plot(*curve.points.T, color=curve.colour, **style)[0]
        axes.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1), ylim=(0, 1.02))
        axes.set_title(f"mAP@0.5: {map50:.3f}")
        axes.grid(alpha=0.3)
        if legend:
            place = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
            axes.legend(list(legend.values()), list(legend), fontsize="small", **place)


def plot_confusion(drawing: Drawing, table: Array, names: Sequence[str], thresh: float) -> None:
    labels = [*(printable(name)[:30] for name in names), "background"]
    side = min(4.5 + len(table) / 6, 20)
    with axes_of(drawing, (side, side)) as axes:
        shares = table / np.maximum(table.sum(axis=1, keepdims=True), 1)
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        if len(labels) <= 100:
            axes.set_xticks(range(len(labels)), labels, rotation=90, fontsize="small")
            axes.set_yticks(range(len(labels)), labels, fontsize="small")
        axes.set(xlabel="Found", ylabel="True", title=f"Scores above {thresh:g}, IoU 0.5")
        for row, column in np.argwhere(table) if len(names) <= _MOST_NUMBERED else ():
            ink = "white" if shares[row, column] > 0.5 else "black"
            axes.text(column, row, table[row, column], ha="center", va="center", color=ink, size=8)
