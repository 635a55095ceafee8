"""A run's checkpoints: their names, and which it may replace. Each is replaced whole."""

import re
from collections.abc import Collection
from pathlib import Path

from cldarknet.base.errors import file_errors
from cldarknet.base.output import Output, as_it_is
from cldarknet.formats.darknet.weights import Weights, write_weights
from cldarknet.train.resume_state import History, State, read_state, write_state

_STATE = "_resume.npz"


class Checkpoints:
    def __init__(self, folder: Path, name: str) -> None:
        self.folder, self.name = folder, name
        self.last, self.best, self.final = map(self.weights, ("last", "best", "final"))
        self.state = folder / f"{name}{_STATE}"
        self._outputs: dict[Path, Output] = {}

    def weights(self, kind_or_step: str | int) -> Path:
        return self.folder / f"{self.name}_{kind_or_step}.weights"

    def earlier(self) -> list[Path]:
        with file_errors("read", self.folder):
            return [p for p in (self.last, self.best, self.final, self.state) if p.exists()]

    def numbered_copies(self) -> list[Path]:
        pattern = re.escape(self.name) + r"_\d+\.weights"
        with file_errors("read", self.folder):
            return sorted(p for p in self.folder.glob("*.weights") if re.fullmatch(pattern, p.name))

    def neighbours(self) -> list["Checkpoints"]:
        """Those of other networks in the folder."""
        states = sorted(set(self.folder.glob(f"[!.]*{_STATE}")) - {self.state})
        return [Checkpoints(self.folder, state.name.removesuffix(_STATE)) for state in states]

    def claim(
        self, own: Collection[Path], force: bool, advice: str, copies: Collection[Path] = ()
    ) -> None:
        """Refuse unless each file is new, or is the `own` of the run that this one continues."""
        for path in (self.last, self.best, self.final, self.state, *copies):
            is_own = as_it_is(path) if path in own else lambda _: None
            self._outputs[path] = Output(path, force, advice, is_own)

    def remove(self, path: Path) -> None:
        self._outputs[path].remove()

    def close(self) -> None:
        self._outputs[self.last].close()

    def save_weights(self, path: Path, weights: Weights) -> None:
        output = self._outputs.get(path) or Output(path, False, "Give each run its own folder.")
        with output.writing(durable=True, hold=path == self.last) as temporary:
            write_weights(temporary, weights)

    def save_state(self, history: History, state: State) -> None:
        with self._outputs[self.state].writing(durable=True) as temporary:
            write_state(temporary, history, state)

    def load_state(self, size: int) -> tuple[History, State]:
        return read_state(self.state, size, f"Start again from {self.last} with another --output.")
