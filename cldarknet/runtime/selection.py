"""Listing devices, and choosing one that really works."""

import ctypes
import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

import numpy as np
import pyopencl as cl

from cldarknet.base.errors import CldarknetError, logger, refuse_if_forked
from cldarknet.base.ranks import Ranks
from cldarknet.base.workers import Workers
from cldarknet.runtime.device import LOADER, Device
from cldarknet.runtime.drivers import installation_advice
from cldarknet.runtime.makers import is_generic
from cldarknet.runtime.program import SELF_TEST
from cldarknet.runtime.queue import Launch, Plan, Queue

log = logger(__name__)

DeviceSpec = Device | int | str | None

_KINDS = ("gpu", "accelerator", "cpu")
_listing = threading.Lock()
_first_process_to_list = cache(os.getpid)  # a forked child inherits the answer


def devices() -> list[Device]:
    """Return every OpenCL device on this machine, working or not."""
    refuse_if_forked(_first_process_to_list(), "OpenCL")
    with _listing:
        return list(_find_devices())


@contextmanager
def starting_drivers() -> Iterator[None]:
    """The drivers load while the block runs, which must not use them or change the environment."""
    with Workers(1) as workers:
        workers.submit(_start_drivers)
        yield


def select_device(spec: DeviceSpec = None) -> Device:
    """Return the fastest working device that matches a number, a kind or part of a name."""
    if not devices():
        raise CldarknetError(f"no OpenCL device was found.\n{installation_advice()}")
    failures: list[str] = []
    for device in map(_as_asked, fastest_first(_named(spec))):
        if (failure := self_test(device)) is None:
            for earlier in failures:
                log.warning(f"{earlier}\nUsing {device} instead.")
            return device
        failures.append(f"{device} failed its self-test: {failure}")
    raise CldarknetError("\n".join([*failures, installation_advice()]))


def fastest_first(some: list[Device]) -> list[Device]:
    return sorted(some, key=_expected_speed, reverse=True)


def device_list(spec: DeviceSpec) -> list[str]:
    """The numbers of a list such as "0,1"; nothing for any other spec."""
    is_list = isinstance(spec, str) and re.fullmatch(r"\s*\d+\s*(,\s*\d+\s*)+", spec)
    return str(spec).split(",") if is_list else []


def select_for_rank(spec: DeviceSpec, ranks: Ranks) -> Device:
    """The ranks of a machine take turns: along a list, or over the best device's equals."""
    place = ranks.number_on_machine
    if ranks.count > 1 and (listed := device_list(spec)):
        return select_device(listed[place % len(listed)])
    best = select_device(spec)
    if place == 0:
        return best
    equals = [device for device in _named(spec) if _names(device) == _names(best)]
    working = [device for device in map(_as_asked, equals) if not self_test(device)]
    return working[place % len(working)]


def _named(spec: DeviceSpec) -> list[Device]:
    if spec is None:
        spec = os.environ.get("CLDARKNET_DEVICE", "")
    return [spec] if isinstance(spec, Device) else _matching(str(spec).strip().lower())


def _names(device: Device) -> str:
    return f"{device.name} ({device.platform})\n{device.reported_name} ({device.platform})"


def _as_asked(device: Device) -> Device:
    profile = os.environ.get("CLDARKNET_PROFILE", "").strip().lower()
    binary = os.environ.get("CLDARKNET_BINARY") or None
    if device.is_forced or not (profile or binary):
        return device
    return device.with_profile(profile or "fpga", binary)


@cache
def self_test(device: Device) -> str | None:
    """Return what went wrong in a tiny kernel, or None. Broken drivers list their devices too."""
    numbers = np.arange(64, dtype=np.float32)
    try:
        queue = Queue(device)
        buffer = queue.constant(numbers)
        Plan(queue, [Launch(*SELF_TEST, (numbers.size,), 1, (buffer, 0.5))]).run()
        result = buffer.read(np.empty_like(numbers))
    except CldarknetError as error:
        return str(error)
    return None if np.array_equal(result, numbers**2 + 0.5) else "a kernel gave a wrong result."


def _start_drivers() -> None:
    """Past pyopencl, which would hold Python's lock. `devices` will report what fails."""
    ctypes.CDLL(LOADER).clGetPlatformIDs(0, None, ctypes.byref(ctypes.c_uint()))


@cache
def _find_devices() -> list[Device]:
    try:
        platforms = cl.get_platforms()
    except cl.Error:  # the loader's way of saying that there is none
        return []
    found: list[Device] = []
    for platform in platforms:
        with suppress(cl.Error):  # a driver without its hardware
            for handle in platform.get_devices():
                with suppress(cl.Error):  # a card that has fallen off its bus
                    found.append(Device(len(found), handle))
    return found


def _matching(spec: str) -> list[Device]:
    if spec in _KINDS:
        matches = [device for device in devices() if device.kind == spec]
    elif spec.isdecimal() and len(spec) < 3:  # longer numbers are models, as in "4090"
        matches = [device for device in devices() if device.index == int(spec)]
    else:
        spec = "portable computing language" if spec == "pocl" else spec
        matches = [device for device in devices() if spec in _names(device).lower()]
    if not matches:
        listing = "".join(f"\n  {device.index}: {device}, {device.kind}" for device in devices())
        advice = f"\n{installation_advice(spec)}" if spec in ("cpu", "gpu") else ""
        raise CldarknetError(f"no OpenCL device matches '{spec}'. There are:{listing}{advice}")
    return matches


def _expected_speed(device: Device) -> tuple[int, ...]:
    """Discrete GPUs, integrated GPUs, accelerators, CPUs; a maker's own driver before a generic."""
    emulated = "emulation" in device.platform.lower() or "llvmpipe" in device.name
    rank = -len(_KINDS) if emulated else -_KINDS.index(device.kind)
    can_load = device.profile == "fpga" and bool(os.environ.get("CLDARKNET_BINARY"))
    size = device.peak if device.kind == "gpu" else device.compute_units
    is_discrete = not device.shares_host_memory and device.platform != "Clover"  # it says so of all
    return can_load, rank, is_discrete, not is_generic(device.platform), size
