"""Each kind of device's kernels and limits, on the devices that are at hand."""

import math
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyopencl as cl
import pytest

from cldarknet import CldarknetError, Detector, __version__
from cldarknet.diagnostics import device_check
from cldarknet.diagnostics.device_report import anonymous
from cldarknet.graph.splitting import Rows
from cldarknet.models.catalogue import find_model
from cldarknet.models.darknet.architecture import Architecture
from cldarknet.network.executor import Executor, Options
from cldarknet.profiles.catalogue import profile_names
from cldarknet.runtime.queue import Queue
from cldarknet.runtime.selection import select_device, self_test
from cldarknet.runtime.transfers import Upload
from tests.reference.operations import forward
from tests.support.builders import (
    assert_close,
    assert_same_detections,
    cfg_text,
    random_graph,
    random_input,
    random_pixels,
    run_poisoned,
    write_model,
)
from tests.support.cards import device_with
from tests.support.commands import run
from tests.support.learning import Lesson
from tests.support.profiles import PROFILES
from tests.support.published import check_golden_detections
from tests.support.sweeps import sweep

LEAKY = "activation=leaky"


@pytest.mark.parametrize(
    "profile",
    ["mali", "embedded", "apu", "mic", "fpga", "xe", *map(sweep, ("gcn", "rdna", "apple"))],
)
def test_a_profile_changes_no_detection(tiny_model, detector, device, profile):
    forced = Detector(cfg=tiny_model[0], weights=tiny_model[1], device=device.with_profile(profile))
    pictures = [random_pixels(50 + 9 * n, 40, n) for n in range(3)]
    for ours, usual in zip(forced.batch(pictures), detector.batch(pictures), strict=True):
        assert_same_detections(ours, usual)


@pytest.mark.parametrize(
    ("driver", "profile"),
    [
        pytest.param(driver, profile, marks=getattr(pytest.mark, when))
        for driver, small_case in [
            ("intel(r) opencl", "adreno"),
            ("pocl", "mic"),
            ("rusticl", "mali"),
        ]
        for profile in profile_names()
        for when in ["extended" if profile == small_case else "soak"]
    ],
)
def test_golden_detections(shared, driver, profile):
    check_golden_detections(shared, select_device(driver).with_profile(profile))


def test_the_flag_forces_a_profile_for_one_command(workplace):
    assert " as mali" in run("bench", "net.cfg", "--profile", "MALI").output
    assert not select_device().is_forced


def test_an_unknown_profile_is_refused(monkeypatch):
    monkeypatch.setenv("CLDARKNET_PROFILE", "phone")
    with pytest.raises(CldarknetError, match=r"can be gpu, cpu, mali.* not 'phone'"):
        select_device()


def launches_of(model, device):
    architecture = Architecture(find_model(model).cfg)
    graph = architecture.lower({spec: np.ones(spec.shape, "f4") for spec in architecture.specs})
    executor = Executor(graph, device)
    return executor.binding(1).launches


@pytest.mark.parametrize("profile", ["mali", "adreno", "embedded"])
def test_phones_get_no_local_tiles_and_small_arguments(device, profile):
    forced = device.with_profile(profile)
    for launch in launches_of("yolov4-tiny", forced):
        assert launch.kernel not in ("convolve_tiled", "convolve_tensor")
        assert dict(launch.program.constants)["WIDTH"] == 4
        assert launch.group <= forced.max_group
        assert sum(len(one) if isinstance(one, bytes) else 8 for one in launch.arguments) <= 256


def test_a_many_core_card_has_work_for_most_threads_in_every_layer(device):
    card = device.with_profile("mic")
    for launch in launches_of("yolov4-tiny", card):
        if launch.kernel.startswith("convolve"):
            assert math.prod(launch.items) // launch.group > 0.7 * card.compute_units


@pytest.mark.parametrize("profile", ["mali", "apu"])
def test_long_launches_run_in_pieces(tmp_path, device, profile):
    """Forward and backward, with the same sums in the same order."""
    text = cfg_text(
        f"conv filters=72 size=3 pad=1 {LEAKY} | conv filters=6 | yolo anchors=4,4", 24, 16
    )
    files = write_model(
        tmp_path, text.replace("[net]", "[net]\nbatch=2\nmax_batches=9") + "\nclasses=1"
    )
    x, short = (
        np.random.default_rng(0).random((2, 8, 16, 24)),
        replace(PROFILES[profile], launch_flops=10**4),
    )
    whole, cut = (Lesson(device, *files, x, [[], []], one) for one in (profile, short))
    assert whole.step(1) == cut.step(1)
    assert np.array_equal(whole.values(), cut.values())
    pieces = {launch.kernel for launch in cut.bound.plan.launches if launch.pieces > 1}
    assert {kernel.split("_")[0] for kernel in pieces} == {"convolve", "weight"}


@pytest.mark.parametrize("is_shared", [True, False])
def test_shared_memory_is_written_in_place(device, monkeypatch, is_shared):
    device = device_with(device, shares_host_memory=is_shared)
    upload, copy, copies = Upload(Queue(device)), cl.enqueue_copy, []
    monkeypatch.setattr(cl, "enqueue_copy", lambda *a, **k: copies.append(a) or copy(*a, **k))
    upload.stage(7)  # and never sent
    for size in (100, 5000, 30):
        upload.stage(size)[:] = sent = np.arange(size).astype(np.uint8)
        upload.send()
        upload.buffer.read(arrived := np.empty_like(sent))
        assert np.array_equal(arrived, sent)
    assert len(copies) == (3 if is_shared else 6)


SPLITS = {
    "maps": (
        f"conv filters=32 size=3 pad=1 {LEAKY} | conv filters=32 size=3 pad=1 dilation=2 "
        "| shortcut from=-2 | max size=2 stride=2 | conv filters=8 size=3 stride=2 pad=1",
        (16, 96, 3),
    ),
    "weights": ("conv filters=200 | conv filters=200 | shortcut from=-2", (3, 3, 8)),
}


@pytest.mark.parametrize("case", SPLITS)
@pytest.mark.parametrize("profile", ["mali", "cpu16"])
def test_what_exceeds_one_buffer_is_split(tmp_path, device, case, profile):
    layers, size = SPLITS[case]
    graph = random_graph(tmp_path, cfg_text(layers, *size))
    device = device_with(device, max_buffer=100_000)
    executor, x = Executor(graph, device, Options(PROFILES[profile])), random_input(graph)
    assert_close(run_poisoned(executor, x), forward(graph, x))
    operations = executor.graph.operations
    assert any(isinstance(op, Rows) for op in operations) == (case == "maps")
    assert sum(len(op.convolutions) for op in operations) > layers.count("conv")


@pytest.mark.sweep
def test_check_reports_each_family_from_a_checkout_that_is_not_installed(monkeypatch):
    monkeypatch.setattr("importlib.metadata.version", {"pyopencl": "1", "numpy": "2"}.__getitem__)
    lines = run("devices", "--check", "--profile", "apu").stdout.splitlines()
    assert f"cldarknet {__version__}, pyopencl 1, numpy 2" in lines[0]
    assert {line.split(":")[0] for line in lines[:6]} >= {"Software", "Device", "Driver", "Profile"}
    for subject in ("tiled", "blocked", "winograd", "direct", "gradients", "NMS", "cascade"):
        assert any(line.startswith("ok") and subject in line for line in lines)
    assert lines[-1] == "Every check passed."


def test_check_goes_on_after_a_failure(device, monkeypatch):
    def lost():
        raise cl.RuntimeError(cl._cl._ErrorRecord("\x1b", cl.status_code.OUT_OF_RESOURCES, ""))

    def faulty_copy(queue, into, source, **options):
        event = copy(queue, into, source, **options)
        if faults and isinstance(into, np.ndarray):  # each of the first checks has one download
            into *= faults.pop(0)()
        return event

    assert self_test(device.with_profile("apu")) is None  # it is remembered
    copy, faults = cl.enqueue_copy, [lambda: np.nan, lost, lambda: 1.001]
    monkeypatch.setattr(cl, "enqueue_copy", faulty_copy)
    result = run("devices", "--check", "--profile", "apu", status=1)
    verdicts = re.findall("^(?:FAILED|ok)", result.stdout, re.MULTILINE)
    assert (verdicts[:3], set(verdicts[3:])) == (["FAILED"] * 3, {"ok"})
    assert "failed (\\x1b failed" in result.stdout
    assert "3 checks failed" in result.stderr


@pytest.mark.sweep
def test_the_report_is_one_block_with_the_checks_the_methods_and_the_times():
    before, block, after = run("devices", "--report").stdout.split("```")
    assert (before, after.strip()) == ("", "Every check passed.")
    assert re.search(r"^Driver: .*^ok .* cascade$", block, re.MULTILINE | re.DOTALL)
    assert len(re.findall(r"^resnet18-voc takes [\d.]+ ms", block, re.MULTILINE)) == 2
    assert re.search(r"[\d.]+ ms +\d+ x (winograd )?(blocked|tiled) \d+x", block)
    assert str(Path.home()) not in block


def test_a_failure_does_not_name_the_user(monkeypatch):
    for name, value in {"HOME": "/home/ada", "USERPROFILE": "/home/ada", "LOGNAME": "ada"}.items():
        monkeypatch.setenv(name, value)
    said = r"/home/ada/.cache/a.cl:3: adaptive, D:\Temp\ada\b.cl"
    assert anonymous(said) == r"~/.cache/a.cl:3: adaptive, D:\Temp\USER\b.cl"


@pytest.mark.soak
@pytest.mark.parametrize("profile", profile_names())
@pytest.mark.parametrize("driver", ["intel(r) opencl", "pocl"])
def test_check_passes_under_every_profile(driver, profile):
    results = device_check.check_device(select_device(driver).with_profile(profile))
    assert [result for result in results if result.failure] == []
