"""The `cldarknet` program: the command line, in a process that is set up to start quickly."""

import gc
import sys
from importlib import import_module
from pathlib import Path

from cldarknet.base.quick_start import hidden, return_large_blocks, shorten_imports
from cldarknet.base.read_ahead import read_ahead
from cldarknet.base.shell import print_in_utf8, windows_arguments

_QUICK_COMMANDS = "detect", "classify", "faces"  # on one photo, the start is most of their time


def run() -> None:
    shorten_imports()
    try:
        arguments = sys.argv[1:]
        if sys.platform == "win32":
            print_in_utf8()
            arguments = list(windows_arguments(arguments))
        if arguments and arguments[0] in _QUICK_COMMANDS:
            _load(arguments[0], arguments[1:])
        elif arguments[:1] == ["serve"]:
            return_large_blocks()
        from cldarknet.cli import main

        main(arguments, prog_name="cldarknet")
    except KeyboardInterrupt:  # before click is there to say so
        raise SystemExit("\nAborted!") from None
    finally:
        gc.freeze()  # or Python would search all its objects for garbage several times as it ends


def _load(command: str, arguments: list[str]) -> None:
    """Python imports on one core, so others read the weights and start the drivers meanwhile."""
    if weights := [word for word in arguments if word.endswith(".weights")]:
        read_ahead(Path(weights[0]))
    with hidden("attrs"):  # pyopencl would load it for a cache that is switched off
        from cldarknet.runtime.selection import starting_drivers

    with starting_drivers():
        import_module(f"cldarknet.cli.commands.{command}")


if __name__ == "__main__":
    run()
