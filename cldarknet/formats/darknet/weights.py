"""The .weights file: a short header, then bare float32 arrays in layer order.

The file holds no names, shapes or checksum. Its size is the only sign that it belongs to a
cfg, so the size must match to the byte.
"""

import math
import os
import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from cldarknet.base.errors import CldarknetError, StrPath, file_errors
from cldarknet.base.read_ahead import contents
from cldarknet.base.workers import in_parts
from cldarknet.formats.darknet.zeros import Extent, find_gap
from cldarknet.formats.kinds import kind_of, refuse_other_formats

Version = tuple[int, int, int]

_VERSION = struct.Struct("<iii")
_FIRST_BYTES = 512  # they tell what kind of file it is
_LARGEST_VALUE = 1e17  # batch norm multiplies two of them, and must not overflow
_PIECE = 2**19  # values that stay in the processor's cache from one pass to the next
_LEAST_VARIANCE = -1e-5  # with batch norm's epsilon, any above it is positive


@dataclass(frozen=True)
class ArraySpec:
    """One array that a layer expects in the file."""

    layer: int
    kind: str  # the layer's section name
    name: str
    shape: tuple[int, ...]
    flipped: bool = False  # the file holds the first axis last

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __str__(self) -> str:
        return f"the {self.name} of layer {self.layer} [{self.kind}]"


@dataclass(frozen=True)
class Weights:
    arrays: Mapping[ArraySpec, NDArray[np.float32]]  # in file order
    seen: int = 0  # pictures trained on
    version: Version = (0, 2, 5)


@dataclass(frozen=True)
class _Header:
    version: Version
    seen: int
    size: int  # bytes
    file_size: int


def read_weights(path: StrPath, specs: Sequence[ArraySpec]) -> Weights:
    """Read exactly the arrays in `specs`, or say why the file does not hold them."""
    with file_errors("read", path), Path(path).open("rb") as file:
        header = _read_header(path, file)
        _check_size(path, header, specs)
        content = contents(file)
    _check_size(path, replace(header, file_size=len(content)), specs)  # it may just have changed
    stored = np.frombuffer(content, "<f4", offset=header.size)
    extents = list(_extents(specs, header.version))
    if gap := find_gap(stored, extents, is_trained=header.seen > 0):
        raise CldarknetError(
            f"{path} has {4 * len(gap):,} bytes of zeros in place of weights, from byte "
            f"{header.size + 4 * gap.start:,} on. Its download or copy did not finish. "
            "Fetch it again."
        )
    arrays, is_ordinary = {}, _is_ordinary(stored)
    for spec, extent in zip(specs, extents, strict=True):
        values = stored[extent.start : extent.end]
        if not is_ordinary:
            _check_values(path, spec, values)
        if spec.name == "rolling_variance":
            _check_variance(path, spec, values)
            values[values < 0] = 0  # published files have such as -7e-44
        flipped = _is_transposed(spec, header.version)
        matrix = values.reshape(-1, spec.shape[0]).T if flipped else values
        arrays[spec] = matrix.reshape(spec.shape)
    return Weights(arrays, header.seen, header.version)


def stored_values(path: StrPath) -> int:
    """How many values the file holds after its header."""
    with file_errors("read", path), Path(path).open("rb") as file:
        header = _read_header(path, file)
    return (header.file_size - header.size) // 4


def pictures_seen(path: StrPath) -> int:
    with file_errors("read", path), Path(path).open("rb") as file:
        return _read_header(path, file).seen


def write_weights(path: StrPath, weights: Weights) -> None:
    """Straight into `path`. For a user's folder, take it from `Output.writing`."""
    with Path(path).open("wb") as file:
        file.write(_VERSION.pack(*weights.version))
        file.write(_seen_field(weights.version).pack(weights.seen))
        for spec, values in weights.arrays.items():
            flipped = _is_transposed(spec, weights.version)
            stored = values.reshape(spec.shape[0], -1).T if flipped else values
            file.write(stored.astype("<f4").tobytes())


def _read_header(path: StrPath, file: BinaryIO) -> _Header:
    _check_kind(path, start := file.read(_FIRST_BYTES))
    version: Version = _VERSION.unpack_from(start.ljust(_VERSION.size, b"\0"))
    counter = _seen_field(version)
    if len(start) < (size := _VERSION.size + counter.size):
        raise CldarknetError(f"{path} has {len(start)} bytes, too few for a .weights header.")
    (seen,) = counter.unpack_from(start, _VERSION.size)
    return _Header(version, seen=seen, size=size, file_size=os.fstat(file.fileno()).st_size)


def _seen_field(version: Version) -> struct.Struct:
    major, minor, _ = version
    wide = major * 10 + minor >= 2 and major < 1000 and minor < 1000
    return struct.Struct("<Q" if wide else "<I")


def _is_transposed(spec: ArraySpec, version: Version) -> bool:
    """The oldest files, whose "version" is really a learning rate, hold [inputs][outputs]."""
    is_oldest = max(version[:2]) > 1000
    return spec.flipped or (is_oldest and (spec.kind, spec.name) == ("connected", "weights"))


def _extents(specs: Sequence[ArraySpec], version: Version) -> Iterator[Extent]:
    start = 0
    for spec in specs:
        if len(spec.shape) == 1:
            row = spec.size
        else:
            row = spec.shape[0] if _is_transposed(spec, version) else math.prod(spec.shape[1:])
        yield Extent(spec.layer, spec.name, start, start + spec.size, row)
        start += spec.size


def _check_kind(path: StrPath, start: bytes) -> None:
    if not start:
        raise CldarknetError(f"{path} is empty, so its download or copy failed. Fetch it again.")
    if len(start) == _FIRST_BYTES and not any(start):
        raise CldarknetError(
            f"{path} starts with zeros, so its download or copy failed. Fetch it again."
        )
    if what := kind_of(start):
        refuse_other_formats(path)
        raise CldarknetError(f"{path} is not a Darknet .weights file: it is {what}.")


def _check_size(path: StrPath, header: _Header, specs: Sequence[ArraySpec]) -> None:
    actual, expected = header.file_size, header.size + 4 * sum(spec.size for spec in specs)
    sizes = f"{path} has {actual:,} bytes, but the cfg needs {expected:,}"
    check_cfg = "use the cfg that it was trained with (check classes and filters)"
    if actual > expected:
        raise CldarknetError(
            f"{sizes}: {actual - expected:,} are left after the last layer. Please {check_cfg}."
        )
    position = header.size
    for previous, spec in zip([None, *specs], specs, strict=False):
        if position == actual and previous and previous.layer != spec.layer:
            raise CldarknetError(
                f"{sizes}: it ends before layer {spec.layer}, as a backbone file does. "
                "That is a start for training; inference needs the weights of every layer."
            )
        position += 4 * spec.size
        if position > actual:
            raise CldarknetError(
                f"{sizes}: the data runs out in {spec}. "
                f"If the file was cut off, fetch it again; otherwise {check_cfg}."
            )


def _is_ordinary(values: NDArray[np.float32]) -> bool:
    """Whether none is NaN, infinite or absurd."""

    def is_ordinary(part: slice) -> bool:
        own = values[part]
        pieces = (own[start : start + _PIECE] for start in range(0, len(own), _PIECE))
        return all(-_LARGEST_VALUE <= one.min() <= one.max() <= _LARGEST_VALUE for one in pieces)

    return all(in_parts(is_ordinary, len(values), values.nbytes))


def _check_values(path: StrPath, spec: ArraySpec, values: NDArray[np.float32]) -> None:
    if not np.isfinite(values).all():
        raise CldarknetError(
            f"{path}: there is NaN or infinity in {spec}. "
            "Training diverged or the file is damaged; try an earlier checkpoint."
        )
    if np.abs(values).max() > _LARGEST_VALUE:
        raise CldarknetError(f"{path}: there are absurdly large values in {spec}. It is damaged.")


def _check_variance(path: StrPath, spec: ArraySpec, values: NDArray[np.float32]) -> None:
    if values.min() <= _LEAST_VARIANCE:
        raise CldarknetError(
            f"{path}: {spec} is negative. The file is damaged or belongs to another cfg."
        )
