"""How much memory lies behind a ctypes pointer, so that no call reads or writes past it."""

import ctypes
from collections.abc import Iterator
from typing import Any

import numpy as np

from cldarknet.base.errors import CldarknetError


def check_room(pointer: Any, size: int, purpose: str) -> None:
    """Refuse one with fewer than `size` bytes after it. A bare address has to be trusted."""
    if not _is_ctypes(pointer):
        return
    if isinstance(pointer, ctypes.Array):
        address = ctypes.addressof(pointer)
    else:  # a cast would add to what the pointer's structure keeps alive, at every call
        address = ctypes.c_size_t.from_buffer(pointer).value
    for start, end in _buffers(pointer):
        if address == start or start < address < end:
            if (room := end - address) < size:
                raise CldarknetError(
                    f"{purpose} takes {size:,} bytes, but the buffer that was given has {room:,}."
                )
            return


def _is_ctypes(value: object) -> bool:
    return hasattr(value, "_objects")  # ctypes' base class is private


def _buffers(pointer: Any) -> Iterator[tuple[int, int]]:
    """The start and end of each buffer that the pointer keeps alive."""
    left, seen = [pointer], set()
    while left:
        if id(one := left.pop()) in seen:
            continue
        seen.add(id(one))
        if isinstance(one, np.ndarray):
            if isinstance(one.base, np.ndarray):
                left.append(one.base)
            elif one.flags.forc:
                yield one.ctypes.data, one.ctypes.data + one.nbytes
        elif isinstance(one, bytes | memoryview):
            values = np.frombuffer(one, np.uint8)
            yield values.ctypes.data, values.ctypes.data + values.nbytes
        elif isinstance(one, dict | tuple):
            left += one.values() if isinstance(one, dict) else one
        elif _is_ctypes(one):
            if isinstance(one, ctypes.Array):
                yield ctypes.addressof(one), ctypes.addressof(one) + ctypes.sizeof(one)
            # NumPy's data_as keeps its array in an attribute, and an IMAGE its pointer.
            left += one._objects, one._b_base_, *getattr(one, "__dict__", {}).values()
