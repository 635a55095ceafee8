"""A run's metrics.csv and chart.png, whose names other runs in the folder want too."""

import itertools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from cldarknet.base.errors import CldarknetError, file_errors, logger
from cldarknet.base.locks import is_in_use
from cldarknet.base.output import Origin, Output, numbered, result_if, stand_in_for
from cldarknet.evaluation.report.plots import axes_of
from cldarknet.formats.marks import Drawing, hash_text, read_mark
from cldarknet.train.checkpoints import Checkpoints
from cldarknet.train.resume_state import History, Row, read_rows

log = logger(__name__)

_HEADING = "step,loss,rate,map50\n"
_ROW = re.compile(r"\d+(,[-+.e\d]*){3}")


class Reports:
    """Another network's finished reports are first copied to names that start with its own.

    Any other file of their names is kept, and ours then start with our network's name.
    """

    def __init__(self, files: Checkpoints, force: bool, score_name: str) -> None:
        self._score_name = score_name
        table, chart = files.folder / "metrics.csv", files.folder / "chart.png"
        with file_errors("read", files.folder):
            copied = _copy_others(files, table, chart)
            self._table_text = _table(read_rows(files.newest(files.state)))
        source = partial(hash_text, files.name)
        is_own, names = result_if(self._is_own), _names(files, table)
        self._table = Output(
            table, force or table in copied, "", is_own, other_names=names, is_promised=False
        )
        self._chart = Drawing(
            chart, force or chart in copied, "", source, other_names=_names(files, chart)
        )
        for file in (self._table, self._chart):
            if file.passed_over:
                log.warning(f"{file.passed_over}, and is kept. This run's is {file.path}.")
        _adopt_stand_ins(
            self._table, lambda path: Output(path, False, "", is_own, is_promised=False)
        )
        _adopt_stand_ins(self._chart, lambda path: Drawing(path, False, "", source))

    def save_metrics(self, history: History) -> None:
        self._table_text = _table(history.rows)
        self._table.write(self._table_text, hold=True)

    def save_chart(self, history: History) -> None:
        steps, losses, _, scores = np.transpose(history.rows)
        window = max(len(steps) // 50, 1)
        smoothed = np.convolve(losses, np.ones(window) / window, "valid")
        with axes_of(self._chart, (8, 4.5)) as axes:
            axes.plot(steps, losses, color="C0", alpha=0.25, linewidth=0.7)
            axes.plot(steps[window - 1 :], smoothed, "C0")
            top = 1.5 * np.percentile(losses, 85) + 1e-6  # the first losses dwarf the rest
            axes.set(xlabel="Step", xlim=(0, history.steps), ylim=(0, top))
            axes.set_ylabel("Loss", color="C0")
            axes.grid(alpha=0.3)
            if (is_scored := ~np.isnan(scores)).any():
                right = axes.twinx()
                right.plot(steps[is_scored], scores[is_scored], "C1o-", markersize=4)
                right.set(ylim=(0, 1), title=f"Best {self._score_name}: {history.best:.3f}")
                right.set_ylabel(self._score_name, color="C1")

    def close(self) -> None:
        for file in (self._table, self._chart):
            with suppress(CldarknetError):  # the stand-in has it
                file.move_back()
        self._table.close()

    def _is_own(self, path: Path) -> bool:
        return _continues(path, self._table_text)


def _adopt_stand_ins(file: Output, claim: Callable[[Path], Output]) -> None:
    """Those that this run left before it was resumed. `claim` refuses any other file."""
    with suppress(CldarknetError):
        while (path := stand_in_for(file.path)).exists():
            file.adopt(stand_in := claim(path))
            file = stand_in


def _copy_others(files: Checkpoints, table: Path, chart: Path) -> list[Path]:
    """Copy the reports that are another network's, and return those that may now be replaced."""
    copied: list[Path] = []
    if table.is_file() and is_in_use(table):
        return copied
    for other in files.neighbours():
        if table.is_file() and _continues(table, _table(read_rows(other.newest(other.state)))):
            content = table.read_bytes()
            is_earlier = result_if(partial(_starts, content))
            names = _names(other, table)
            Output(next(names), False, "", is_earlier, None, names).write(content)
            copied.append(table)
        if chart.is_file() and read_mark(chart) == Origin(source=hash_text(other.name)):
            names, source = _names(other, chart), partial(hash_text, other.name)
            Drawing(next(names), False, "", source, other_names=names).write(chart.read_bytes())
            copied.append(chart)
    return copied


def _names(files: Checkpoints, usual: Path) -> Iterator[Path]:
    own = usual.with_name(f"{files.name}_{usual.name}")
    return itertools.chain([own], numbered(own))


def _continues(path: Path, table: str) -> bool:
    """A kill can leave it with more steps than the resume state, and a spreadsheet with fewer."""
    try:
        text = path.read_text("utf-8", "replace")
    except PermissionError:
        return False
    if table.startswith(text) and text.endswith("\n") and text != _HEADING:
        return True
    if table == _HEADING or not text.startswith(table):
        return False
    return all(_ROW.fullmatch(line) for line in text.removeprefix(table).splitlines())


def _starts(content: bytes, path: Path) -> bool:
    return content.startswith(path.read_bytes())


def _table(rows: Sequence[Row]) -> str:
    return _HEADING + "".join(
        f"{step},{loss:.6g},{rate:.6g},{'' if math.isnan(score) else f'{score:.6f}'}\n"
        for step, loss, rate, score in rows
    )
