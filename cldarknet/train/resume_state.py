"""The file format of the resume state, which alone is enough to go on from."""

import math
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from cldarknet.base.errors import CldarknetError
from cldarknet.base.limits import LARGEST_BATCH
from cldarknet.graph.tensors import Floats
from cldarknet.train.config import AS_IN_CFG, Overrides

FORMAT_VERSION = 2
_SCALING, _PER_PARAMETER = "scaling", "device_"
_LONGEST_HEADER = 1024  # of one array, in bytes
# What zipfile and NumPy raise for a damaged file.
_DAMAGE = (OSError, ValueError, KeyError, TypeError, EOFError, RuntimeError, zipfile.BadZipFile)

_Stored = Mapping[str, NDArray[Any]]
State = dict[str, Floats]  # the optimiser's flat arrays; `values` are the parameters
Row = tuple[int, float, float, float]  # step, loss, rate, and the score or NaN


@dataclass
class History:
    """All that a run knows besides its arrays. Its random numbers follow from the seed and step."""

    seed: int
    steps: int
    best: float = -1.0
    rows: list[Row] = field(default_factory=list)
    start: int = 0  # steps that the starting weights had done
    checkpoints: frozenset[str] = frozenset()  # the checksums of the weights that it has saved
    overrides: Overrides = AS_IN_CFG

    @property
    def step(self) -> int:
        return max(self.rows[-1][0] if self.rows else 0, self.start)


def write_state(path: Path, history: History, state: State) -> None:
    # Readers expect every device_ array to have the parameters' size.
    named = {key if key == _SCALING else _PER_PARAMETER + key: state[key] for key in state}
    overrides = {key: value for key, value in asdict(history.overrides).items() if value}
    np.savez(
        path,
        # First, so that damage which cuts the archive's list short loses a required entry.
        **named,  # type: ignore[arg-type]
        **overrides,
        checkpoints=np.array(sorted(history.checkpoints), str),
        format_version=FORMAT_VERSION,
        seed=history.seed,
        steps=history.steps,
        best=history.best,
        rows=np.array(history.rows),
    )


def read_state(path: Path, size: int, advice: str) -> tuple[History, State]:
    """For a network of `size` parameters. `advice` is the way out if the file is damaged."""
    if not path.is_file():
        raise CldarknetError(f"there is nothing to resume: {path} does not exist.")
    try:
        with path.open("rb") as file:
            _check_archive(file, path, size)
            with np.load(file, allow_pickle=False) as stored:
                if (version := _whole(stored, "format_version", 1)) > FORMAT_VERSION:
                    raise CldarknetError(f"{path} has format {version}. Upgrade cldarknet.")
                history, state = _read_history(stored), _read_arrays(stored)
    except _DAMAGE as error:
        raise CldarknetError(f"{path} is damaged ({error}). {advice}") from error
    if any(values.shape != (size,) for name, values in state.items() if name != _SCALING):
        raise _other_network(path)
    return history, state


def read_rows(path: Path) -> list[Row]:
    """There are none if the file cannot be read."""
    with suppress(*_DAMAGE, MemoryError), path.open("rb") as file:
        return _read_history(np.load(file, allow_pickle=False)).rows
    return []


def _check_archive(file: BinaryIO, path: Path, size: int) -> None:
    """Before NumPy believes any array's header. No entry can then be larger than the file."""
    with zipfile.ZipFile(file) as archive:
        for entry in archive.infolist():
            if entry.compress_type != zipfile.ZIP_STORED:
                raise ValueError(f"{entry.filename!r} is compressed")
            if entry.comment:  # with a damaged length, it swallows the next entries
                raise ValueError(f"{entry.filename!r} has a comment")
            is_long = entry.file_size > 4 * size + _LONGEST_HEADER
            if is_long and entry.filename.startswith(_PER_PARAMETER):
                raise _other_network(path)
        if (name := archive.testzip()) is not None:  # damage can leave a name empty
            raise ValueError(f"{name!r} fails its checksum")
    file.seek(0)


def _other_network(path: Path) -> CldarknetError:
    return CldarknetError(f"{path} belongs to a network of another size.")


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
    seed, steps = _whole(stored, "seed", 0), _whole(stored, "steps", 1)
    checkpoints = frozenset(map(str, np.ravel(stored.get("checkpoints", ()))))
    return History(
        seed=seed,
        steps=steps,
        best=best.item(),
        rows=rows,
        checkpoints=checkpoints,
        overrides=_read_overrides(stored),
    )


def _read_overrides(stored: _Stored) -> Overrides:
    """Format 1 has none."""
    batch, mini_batch = (
        _whole(stored, name, 1) if name in stored else None for name in ("batch", "mini_batch")
    )
    rate = stored["rate"].astype(float, casting="safe").item() if "rate" in stored else None
    if batch and batch > LARGEST_BATCH:
        raise ValueError(f"its batch is {batch}")
    if rate is not None and not 0 < rate < math.inf:
        raise ValueError(f"its rate is {rate}")
    return Overrides(batch=batch, rate=rate, mini_batch=mini_batch)


def _read_arrays(stored: _Stored) -> State:
    names = [name for name in stored if name.startswith(_PER_PARAMETER) or name == _SCALING]
    arrays = {name.removeprefix(_PER_PARAMETER): stored[name] for name in names}
    for name, values in arrays.items():
        is_misshapen = name == _SCALING and values.shape != (2,)
        if values.dtype != np.float32 or is_misshapen or not np.isfinite(values).all():
            raise ValueError(f"its {name} cannot be used")
    if "values" not in arrays:
        raise ValueError("it has no weights")
    return arrays
