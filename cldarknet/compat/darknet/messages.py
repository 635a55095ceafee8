"""The calls of hank-ai's darknet.py that choose what the library prints."""

import os

from cldarknet import __version__
from cldarknet.base.errors import logger, printable
from cldarknet.compat.darknet.images import Filename
from cldarknet.models.darknet.architecture import Architecture
from cldarknet.runtime.device import Device
from cldarknet.runtime.selection import devices

log = logger(__name__)

_is_verbose = False


def set_verbose(flag: bool) -> None:
    """Whether loading a network prints a line about it."""
    global _is_verbose
    _is_verbose = bool(flag)


def set_trace(flag: bool) -> None:
    """As in Darknet, tracing is verbose. It prints no more than that here."""
    set_verbose(flag or _is_verbose)


def set_output_stream(filename: Filename | None) -> None:
    if filename:
        log.warning(
            f"{os.fsdecode(filename)} is not written. Messages go to Python's logging, as "
            "'cldarknet'."
        )


def show_version_info() -> None:
    print(f"cldarknet {__version__}")
    for device in devices():
        print(printable(f"OpenCL device {device.index}: {device}"))


def describe_loading(architecture: Architecture, device: Device) -> None:
    if _is_verbose:
        network = f"{len(architecture.layers)} layers for an input of {architecture.input}"
        print(printable(f"Loaded {architecture.cfg}, {network}, on {device}."))
