"""Importing a library that may not be installed."""

from collections.abc import Iterator
from contextlib import contextmanager

from cldarknet.base.errors import CldarknetError


class MissingExtraError(CldarknetError, ImportError):
    """Also an ImportError, which is what code that probes for a module catches."""


@contextmanager
def needing(extra: str, *packages: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "").split(".")[0] not in (extra, *packages):
            raise
        raise MissingExtraError(
            f"{error.name} is not installed. Install cldarknet's `{extra}` extra: "
            f'pip install ".[{extra}]" in its folder.'
        ) from error
