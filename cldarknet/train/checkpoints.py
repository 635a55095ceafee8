"""A run's files. Each is replaced whole, and the resume state alone is enough to go on from."""

import zipfile
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from cldarknet.base.errors import CldarknetError, file_errors
from cldarknet.base.output import Output, as_it_is
from cldarknet.formats.darknet.weights import ArraySpec, Weights, write_weights
from cldarknet.graph.tensors import Floats

FORMAT_VERSION = 1
_SCALING, _PER_PARAMETER = "scaling", "device_"
_STATE = "_resume.npz"
_LONGEST_HEADER = 1024  # of one array, in bytes
# What zipfile and NumPy raise for a damaged file.
_DAMAGE = (OSError, ValueError, KeyError, TypeError, EOFError, RuntimeError, zipfile.BadZipFile)

_Stored = Mapping[str, NDArray[Any]]
Row = tuple[int, float, float, float]  # step, loss, rate, and the score or NaN


@dataclass
class History:
    """All that a run knows besides its arrays. Its random numbers follow from the seed and step."""

    seed: int
    steps: int
    best: float = -1.0
    rows: list[Row] = field(default_factory=list)
    start: int = 0  # steps that the starting weights had done

    @property
    def step(self) -> int:
        return max(self.rows[-1][0] if self.rows else 0, self.start)


class Checkpoints:
    def __init__(self, folder: Path, name: str) -> None:
        self.folder, self.name = folder, name
        self.last, self.best, self.final = (
            folder / f"{name}_{kind}.weights" for kind in ("last", "best", "final")
        )
        self.state = folder / f"{name}{_STATE}"
        self._outputs: dict[Path, Output] = {}

    def earlier(self) -> list[Path]:
        with file_errors("read", self.folder):
            return [p for p in (self.last, self.best, self.final, self.state) if p.exists()]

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

    def save_weights(self, path: Path, arrays: Mapping[ArraySpec, Floats], seen: int) -> None:
        output = self._outputs.get(path) or Output(path, False, "Give each run its own folder.")
        with output.writing(durable=True, hold=path == self.last) as temporary:
            write_weights(temporary, Weights(arrays, seen))

    def stored_rows(self) -> list[Row]:
        """Those of the resume state, if it can be read."""
        with (
            suppress(*_DAMAGE, MemoryError),
            self.state.open("rb") as file,
            np.load(file, allow_pickle=False) as stored,
        ):
            return _read_history(stored).rows
        return []

    def save_state(self, history: History, arrays: Mapping[str, Floats]) -> None:
        # Readers expect every device_ array to have the parameters' size.
        named = {
            key if key == _SCALING else _PER_PARAMETER + key: array for key, array in arrays.items()
        }
        with self._outputs[self.state].writing(durable=True) as temporary:
            np.savez(
                temporary,
                # First, so that damage which cuts the archive's list short loses a required entry.
                **named,  # type: ignore[arg-type]
                format_version=FORMAT_VERSION,
                seed=history.seed,
                steps=history.steps,
                best=history.best,
                rows=np.array(history.rows),
            )

    def load_state(self, size: int) -> tuple[History, dict[str, Floats]]:
        if not self.state.is_file():
            raise CldarknetError(f"there is nothing to resume: {self.state} does not exist.")
        try:
            with self.state.open("rb") as file:
                self._check_archive(file, size)
                with np.load(file, allow_pickle=False) as stored:
                    if (version := _whole(stored, "format_version", 1)) > FORMAT_VERSION:
                        raise CldarknetError(
                            f"{self.state} has format {version}. Upgrade cldarknet."
                        )
                    history, arrays = _read_history(stored), _read_arrays(stored)
        except _DAMAGE as error:
            advice = f"Start again from {self.last} with another --output."
            raise CldarknetError(f"{self.state} is damaged ({error}). {advice}") from error
        if any(values.shape != (size,) for name, values in arrays.items() if name != _SCALING):
            raise self._other_network()
        return history, arrays

    def _check_archive(self, file: BinaryIO, size: int) -> None:
        """Before NumPy believes any array's header. No entry can then be larger than the file."""
        with zipfile.ZipFile(file) as archive:
            for entry in archive.infolist():
                if entry.compress_type != zipfile.ZIP_STORED:
                    raise ValueError(f"{entry.filename!r} is compressed")
                is_long = entry.file_size > 4 * size + _LONGEST_HEADER
                if is_long and entry.filename.startswith(_PER_PARAMETER):
                    raise self._other_network()
            if (name := archive.testzip()) is not None:  # damage can leave a name empty
                raise ValueError(f"{name!r} fails its checksum")
        file.seek(0)

    def _other_network(self) -> CldarknetError:
        return CldarknetError(f"{self.state} belongs to a network of another size.")


def _whole(stored: _Stored, name: str, least: int) -> int:
    value = int(stored[name].astype(np.int64, casting="safe").reshape(()))
    if value < least:
        raise ValueError(f"its {name} is {value}")
    return value


def _read_history(stored: _Stored) -> History:
    table, best = (stored[name].astype(float, casting="safe") for name in ("rows", "best"))
    table = table.reshape(-1, 4)
    if not (np.isfinite(table[:, 0]).all() and (np.diff(table[:, 0], prepend=0) >= 1).all()):
        raise ValueError("its steps are out of order")
    rows = [(int(step), loss, rate, score) for step, loss, rate, score in table.tolist()]
    return History(_whole(stored, "seed", 0), _whole(stored, "steps", 1), best.item(), rows)


def _read_arrays(stored: _Stored) -> dict[str, Floats]:
    names = [name for name in stored if name.startswith(_PER_PARAMETER) or name == _SCALING]
    arrays = {name.removeprefix(_PER_PARAMETER): stored[name] for name in names}
    for name, values in arrays.items():
        is_misshapen = name == _SCALING and values.shape != (2,)
        if values.dtype != np.float32 or is_misshapen or not np.isfinite(values).all():
            raise ValueError(f"its {name} cannot be used")
    if "values" not in arrays:
        raise ValueError("it has no weights")
    return arrays
