"""The `cldarknet` program. Settings for the whole process are made here, and not in the library."""

import gc
import os
import sys
import threading
from importlib import import_module
from pathlib import Path

from cldarknet.base.read_ahead import read_ahead

_SECONDS_TO_START = 3
_QUICK_COMMANDS = "detect", "classify", "faces"  # on one photo, the start is most of their time


def run() -> None:
    # Loading modules makes many objects and no garbage, so collecting would only slow it down.
    gc.disable()
    resume = threading.Timer(_SECONDS_TO_START, gc.enable)
    resume.daemon = True
    resume.start()
    # NumPy's idle threads would spin for a tenth of a second, on cores that have work to do.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    try:
        if sys.argv[1:] and sys.argv[1] in _QUICK_COMMANDS:
            _load(sys.argv[1], sys.argv[2:])
        from cldarknet.cli import main

        main(prog_name="cldarknet")
    except KeyboardInterrupt:  # before click is there to say so
        raise SystemExit("\nAborted!") from None
    finally:
        gc.freeze()  # or Python would search all its objects for garbage several times as it ends


def _load(command: str, arguments: list[str]) -> None:
    """Python imports on one core, so others read the weights and start the drivers meanwhile."""
    if weights := [word for word in arguments if word.endswith(".weights")]:
        read_ahead(Path(weights[0]))
    from cldarknet.runtime.selection import starting_drivers

    with starting_drivers():
        import_module(f"cldarknet.cli.commands.{command}")


if __name__ == "__main__":
    run()
