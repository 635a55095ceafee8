"""The processes that share a job through MPI. A process on its own is the only rank."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

from cldarknet.base.errors import CldarknetError

if TYPE_CHECKING:  # the command line loads this module before it knows that it needs NumPy
    from numpy.typing import NDArray

_Item = TypeVar("_Item")


class SharedError(CldarknetError):
    """Every rank raises it at the same point, so none is left waiting for another."""


class Ranks:
    """`comm` is an mpi4py communicator. Each method but `share` must be called by all alike."""

    def __init__(self, comm: Any = None) -> None:
        self._comm = comm
        self.number: int = 0 if comm is None else comm.rank
        self.count: int = 1 if comm is None else comm.size
        self.number_on_machine = 0
        if comm is not None:
            from mpi4py import MPI
            from mpi4py.util import pkl5

            self._for_large = pkl5.Intracomm(comm)  # Open MPI's own messages end at 2 GiB
            self._in_place = MPI.IN_PLACE
            machines = self.gather(MPI.Get_processor_name())
            self.number_on_machine = machines[: self.number].count(machines[self.number])

    @property
    def is_first(self) -> bool:
        return self.number == 0

    def share(self, items: Sequence[_Item]) -> Sequence[_Item]:
        """This rank's. The shares follow each other in the ranks' order."""
        first, end = (-(-len(items) * n // self.count) for n in (self.number, self.number + 1))
        return items[first:end]

    def gather(self, own: _Item) -> list[_Item]:
        """Everybody's, in the ranks' order."""
        return [own] if self._comm is None else list(self._comm.allgather(own))

    def gather_at_first(self, own: _Item) -> list[_Item]:
        """The same for the first rank, and nothing for the others. They may be of any size."""
        return [own] if self._comm is None else self._for_large.gather(own) or []

    def add_up(self, values: "NDArray[Any]") -> None:
        """Replace `values` by their sums over the ranks."""
        if self._comm is not None:
            self._comm.Allreduce(self._in_place, values)

    def check_alike(self, own: object, what: str) -> None:
        if any(other != own for other in self.gather(own)):
            raise SharedError(f"the ranks do not all see the same {what}.")

    @contextmanager
    def together(self) -> Iterator[None]:
        """All wait at the end of the block. If it fails for one, it fails for all."""
        try:
            yield
        except (Exception, SystemExit) as error:
            if self.count == 1:
                raise
            is_ours = isinstance(error, CldarknetError)
            shared = self._first_failure(str(error) if is_ours else "it has stopped.")
            if is_ours and shared:
                raise shared from error
            raise
        if shared := self._first_failure(None):
            raise shared

    def _first_failure(self, own: str | None) -> SharedError | None:
        messages = self.gather(own)
        for number, message in enumerate(messages):
            if message is not None:
                return SharedError(message if all(messages) else f"rank {number}: {message}")
        return None


ALONE = Ranks()
