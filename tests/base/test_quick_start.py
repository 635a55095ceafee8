"""The program's shortcuts change nothing but the time. They need a process of their own."""

import subprocess
import sys

CHECKS = """
import gc, sys, threading
from cldarknet.base.quick_start import hidden, shorten_imports

shorten_imports()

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


def test_imports_and_the_collector_still_work():
    subprocess.run([sys.executable, "-c", CHECKS], check=True)
