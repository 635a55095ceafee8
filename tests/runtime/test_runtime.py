"""Choosing a device, and living within its limits."""

import os
import subprocess
import sys
from dataclasses import replace
from hashlib import sha256
from types import SimpleNamespace

import numpy as np
import pyopencl as cl
import pytest

from cldarknet import CldarknetError, Detector, Network, devices
from cldarknet.kernels.profiles import profile_for
from cldarknet.network import executor
from cldarknet.runtime import compiler, drivers
from cldarknet.runtime import selection as listing
from cldarknet.runtime.binary import suffix_of
from cldarknet.runtime.device import Device
from cldarknet.runtime.program import Program
from cldarknet.runtime.queue import Launch, Plan, Queue
from cldarknet.runtime.selection import select_device
from tests.support.builders import assert_close, random_pixels
from tests.support.faults import lost_device


def test_device_by_number_kind_or_name(device, monkeypatch):
    assert select_device(device.index) is select_device(f" {device.index}") is device
    assert select_device(device.kind.upper()).kind == device.kind
    assert select_device(device.name[1:].swapcase()).name == device.name
    monkeypatch.setenv("CLDARKNET_DEVICE", "abacus")
    with pytest.raises(CldarknetError, match="no OpenCL device matches 'abacus'") as error:
        select_device()
    assert all(other.name in str(error.value) for other in devices())


def test_broken_device_is_passed_over_aloud(device, monkeypatch, caplog):
    broken = Device(1, device.handle)
    broken.compute_units += 1
    monkeypatch.setattr(
        broken, "kernel", lambda *_: device.kernel(Program.of("common/self_test.cl"), "no")
    )
    monkeypatch.setattr(listing, "_find_devices", lambda: [device, broken])
    assert select_device("") is device
    assert "failed its self-test" in caplog.text
    with pytest.raises(CldarknetError, match="failed its self-test"):
        select_device(broken)


@pytest.mark.parametrize(
    ("system", "machine", "advice"),
    [
        ("Linux", "x86_64", "`cpu` extra"),
        ("Linux", "aarch64", "To use the CPU, install PoCL"),
        ("Darwin", "arm64", "macOS includes OpenCL"),
        ("Windows", "AMD64", "graphics driver"),
    ],
)
def test_no_device_says_what_to_install(monkeypatch, system, machine, advice):
    class EmptyPlatform:
        def get_devices(self):
            raise cl.LogicError("DEVICE_NOT_FOUND")

    monkeypatch.setattr(cl, "get_platforms", lambda: [EmptyPlatform()])
    monkeypatch.setattr(listing, "_find_devices", listing._find_devices.__wrapped__)
    monkeypatch.setattr(drivers.platform, "system", lambda: system)
    monkeypatch.setattr(drivers.platform, "machine", lambda: machine)
    with pytest.raises(CldarknetError, match=f"(?s)no OpenCL device was found.*{advice}"):
        select_device()


def test_failed_build_names_the_device_and_shows_the_log(device):
    with pytest.raises(CldarknetError, match=r"(?s)could not build elementwise.cl.*oops") as error:
        device.kernel(Program.of("ops/elementwise.cl", WIDTH=4, ACTIVATION="oops"), "multiply")
    assert device.name in str(error.value)
    assert "clBuildProgram" not in str(error.value)


def test_lost_device_is_an_error(tiny_model, monkeypatch):
    detector = Detector(cfg=tiny_model[0], weights=tiny_model[1])
    calls = Plan._calls_of
    monkeypatch.setattr(Plan, "_calls_of", lambda *a: [(calls(*a)[0][0], (3,), (2**20,), None)])
    with pytest.raises(CldarknetError, match="If its driver was reset"):
        detector(random_pixels(9, 9))


@pytest.mark.parametrize("limit", ["allocation", "watchdog", "group"])
def test_limits_change_no_result(tiny_model, device, monkeypatch, limit):
    x = np.random.default_rng(0).random((5, 3, 32, 64))
    expected = Network(*tiny_model).forward(x)
    if limit == "allocation":
        monkeypatch.setattr(device, "max_buffer", 70_000)
    elif limit == "watchdog":
        short = replace(profile_for(device), launch_flops=500_000 // device.compute_units)
        monkeypatch.setattr(executor, "profile_for", lambda _: short)
    else:
        monkeypatch.setattr(device, "max_group", 12)
    network = Network(*tiny_model)
    assert_close(network.forward(x), expected)
    assert (network._executor.max_batch == 2) == (limit != "group")


@pytest.mark.parametrize("limit", ["max_buffer", "memory"])
def test_too_large_for_the_device_gives_both_sizes(tiny_model, device, monkeypatch, limit):
    monkeypatch.setattr(device, limit, 1_000_000)
    with pytest.raises(CldarknetError, match=r"needs .*\d\.\d MB, but .* 1\.0 MB"):
        Network(*tiny_model, size=512).forward(np.zeros((1, 3, 512, 512)))


def test_unwritable_cache(tmp_path):
    (tmp_path / "file").touch()
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "file" / "cache")}
    code = "import cldarknet; print(cldarknet.gemm([[2]], [[3]]))"
    assert subprocess.check_output([sys.executable, "-c", code], env=environment) == b"[[6.]]\n"


def test_a_full_disk_costs_only_the_cache(tmp_path, device):
    if device.platform == "Portable Computing Language":
        pytest.skip("PoCL compiles through files")
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
    code = "import cldarknet; print(cldarknet.gemm([[2]], [[3]]))"
    command = "sh", "-c", 'ulimit -f 0; exec "$@"', "sh", sys.executable, "-c", code
    done = subprocess.run(command, env=environment, capture_output=True, timeout=120)
    assert done.stdout == b"[[6.]]\n", done.stderr


@pytest.mark.parametrize(("blocks", "setting"), [("0", b"1\n"), ("unlimited", b"None\n")])
def test_only_a_full_disk_turns_off_nvidias_cache(monkeypatch, blocks, setting):
    monkeypatch.delenv("CUDA_CACHE_DISABLE", raising=False)
    code = "import cldarknet.runtime, os; print(os.environ.get('CUDA_CACHE_DISABLE'))"
    command = "sh", "-c", f'ulimit -f {blocks}; exec "$@"', "sh", sys.executable, "-c", code
    assert subprocess.check_output(command) == setting


def test_a_program_is_compiled_once_unless_its_binary_is_no_good(device, tmp_path, monkeypatch):
    compile_source, compiled = compiler._compile, []
    monkeypatch.setattr(compiler, "_compile", lambda *a: compiled.append(a) or compile_source(*a))
    monkeypatch.setattr(compiler, "_cache_file", lambda *_: tmp_path / "binary")

    def compilations_after_a_build():
        assert compiler.build(device.context, "kernel void idle() {}").kernel_names == "idle"
        return len(compiled)

    assert [compilations_after_a_build() for _ in range(2)] == [1, 1]
    foreign = b"for another processor"
    cut_off = (tmp_path / "binary").read_bytes()[:-9]
    for count, content in enumerate([cut_off, b"", sha256(foreign).digest() + foreign], 2):
        (tmp_path / "binary").write_bytes(content)
        assert [compilations_after_a_build() for _ in range(2)] == [count, count]


def test_a_card_that_does_not_answer_hides_no_other(device, monkeypatch):
    class Card:
        def __init__(self, *refused):
            self.refused = refused

        def __getattr__(self, question):
            if question in self.refused:
                raise cl.LogicError("INVALID_VALUE")
            return getattr(device.handle, question)

    platform = SimpleNamespace(get_devices=lambda: [Card("name"), Card("host_unified_memory")])
    monkeypatch.setattr(cl, "get_platforms", lambda: [platform])
    (found,) = listing._find_devices.__wrapped__()
    assert (found.index, found.shares_host_memory) == (0, device.kind == "cpu")


def test_a_binary_that_needs_too_much_local_memory(device, tmp_path):
    program, floats = Program.of("common/self_test.cl"), device.handle.local_mem_size // 2
    source = f"""kernel void greedy{suffix_of(program)}(global float *x) {{
        local float tile[{floats}];
        tile[(int)x[0]] = x[1];
        barrier(CLK_LOCAL_MEM_FENCE);
        x[0] = tile[(int)x[2]];
    }}"""
    try:
        (tmp_path / "a.bin").write_bytes(compiler._compile(device.context, source).binaries[0])
    except compiler.BuildError:
        pytest.skip("this compiler refuses it already")
    queue = Queue(device.with_profile("fpga", tmp_path / "a.bin"))
    plan = Plan(queue, [Launch(program, "greedy", (1,), 1, (queue.constant(np.zeros(3, "f4")),))])
    message = rf"a\.bin needs {floats // 256:,} KiB of local memory, but .* smaller --memory"
    # Some drivers would run it, or abort. The refusal is the one that the specification states.
    with lost_device(0, []), pytest.raises(CldarknetError, match=message):
        plan.run()
