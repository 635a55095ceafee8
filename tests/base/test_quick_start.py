"""The program's shortcuts change nothing but the time. They need a process of their own."""

import subprocess
import sys

CHECKS = """
import dataclasses, gc, sys, threading
from cldarknet.base.quick_start import hidden, shorten_imports

shorten_imports()

@dataclasses.dataclass(frozen=True, order=True)
class Pair:
    first: int
    second: int = 2

assert Pair(1) == Pair(first=1, second=2) != Pair(2) and Pair(1) < Pair(2) and Pair(1) != 1
assert hash(Pair(1)) == hash((1, 2)) and repr(Pair(1)) == "Pair(first=1, second=2)"
for change in (lambda: setattr(Pair(1), "first", 0), lambda: delattr(Pair(1), "first")):
    try:
        change()
    except dataclasses.FrozenInstanceError:
        continue
    raise AssertionError("a frozen record was changed")

with hidden("colorsys"), hidden("gc"):
    import gc
    try:
        import colorsys
    except ModuleNotFoundError:
        pass
    else:
        raise AssertionError("a hidden module was imported")
import colorsys
assert sys.modules["gc"] is gc

for timer in set(threading.enumerate()) - {threading.current_thread()}:
    timer.join()
assert gc.isenabled()
"""


def test_dataclasses_imports_and_the_collector_still_work():
    subprocess.run([sys.executable, "-c", CHECKS], check=True)
