"""The `cldarknet` program. Settings for the whole process are made here, and not in the library."""

import gc
import os
import sys
import threading
from pathlib import Path

from cldarknet.base.read_ahead import read_ahead

_SECONDS_TO_START = 3


def run() -> None:
    # Loading modules makes many objects and no garbage, so collecting would only slow it down.
    gc.disable()
    resume = threading.Timer(_SECONDS_TO_START, gc.enable)
    resume.daemon = True
    resume.start()
    # NumPy's idle threads would spin for a tenth of a second, on cores that have work to do.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    if sys.argv[1:2] in (["detect"], ["classify"]):
        for weights in [word for word in sys.argv if word.endswith(".weights")][:1]:
            read_ahead(Path(weights))

    from cldarknet.cli import main

    try:
        main(prog_name="cldarknet")
    finally:
        gc.freeze()  # or Python would search all its objects for garbage several times as it ends


if __name__ == "__main__":
    run()
