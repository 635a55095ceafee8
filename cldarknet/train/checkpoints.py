"""A run's checkpoints: their names, and which it may replace. Each is replaced whole.

The resume state lists the checksums of the run's weights. As it is written after them, an empty
note that is named after a checksum stands in for it in between.
"""

import glob
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from cldarknet.base.downloads import checksum
from cldarknet.base.errors import CldarknetError, file_errors
from cldarknet.base.output import Output, as_it_is
from cldarknet.formats.darknet.weights import Weights, write_weights
from cldarknet.train.resume_state import History, State, read_state, write_state

_STATE = "_resume.npz"
_DIGITS = 16  # of a checksum, in a note's name


class Checkpoints:
    def __init__(self, folder: Path, name: str) -> None:
        self.folder, self.name = folder, name
        self.last, self.best, self.final = map(self.weights, ("last", "best", "final"))
        self.state = folder / f"{name}{_STATE}"
        self._outputs: dict[Path, Output] = {}
        self._saved: set[str] = set()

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

    def recorded(self, paths: list[Path], history: History) -> dict[Path, str]:
        """Those that the run of this history has saved, with their checksums."""
        known, sums = history.checkpoints, {path: checksum(path) for path in paths}
        return {path: one for path, one in sums.items() if one in known or self._note(one).exists()}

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
        note = None
        try:
            with output.writing(durable=True, hold=path == self.last) as temporary:
                write_weights(temporary, weights)
                saved = checksum(temporary)
                if self.state.exists() and saved not in self._saved:
                    (note := self._note(saved)).touch()
        except CldarknetError:
            if note:  # the state beside it may be another run's
                with suppress(OSError):
                    note.unlink()
            raise
        self._saved.add(saved)

    def save_state(self, history: History, state: State) -> None:
        with self._outputs[self.state].writing(durable=True) as temporary:
            saved = history.checkpoints | self._saved
            write_state(temporary, replace(history, checkpoints=saved), state)
        with file_errors("write in", self.folder):
            for note in list(self.folder.glob(f".{glob.escape(self.name)}-{'?' * _DIGITS}.saved")):
                note.unlink(missing_ok=True)

    def load_state(self, size: int) -> tuple[History, State]:
        return read_state(self.state, size, f"Start again from {self.last} with another --output.")

    def _note(self, saved: str) -> Path:
        return self.folder / f".{self.name}-{saved[:_DIGITS]}.saved"
