"""The chart of a run's loss and scores."""

import numpy as np

from cldarknet.evaluate.plots import axes_of
from cldarknet.formats.marks import Drawing
from cldarknet.train.checkpoints import History


def plot_training(drawing: Drawing, history: History, score_name: str) -> None:
    steps, losses, _, scores = np.transpose(history.rows)
    window = max(len(steps) // 50, 1)
    with axes_of(drawing, (8, 4.5)) as axes:
        axes.plot(steps, losses, color="C0", alpha=0.25, linewidth=0.7)
        axes.plot(steps[window - 1 :], np.convolve(losses, np.ones(window) / window, "valid"), "C0")
        # The first losses dwarf the rest.
        top = 1.5 * np.percentile(losses, 85) + 1e-6
        axes.set(xlabel="Step", xlim=(0, history.steps), ylim=(0, top))
        axes.set_ylabel("Loss", color="C0")
        axes.grid(alpha=0.3)
        if (is_scored := ~np.isnan(scores)).any():
            right = axes.twinx()
            right.plot(steps[is_scored], scores[is_scored], "C1o-", markersize=4)
            right.set(ylim=(0, 1), title=f"Best {score_name}: {history.best:.3f}")
            right.set_ylabel(score_name, color="C1")
