"""The FPGA's path: one exported source, a binary built from it, and detection with no compiler."""

from pathlib import Path

import cldarknet_prelu  # noqa: F401 (registers the layer)
import numpy as np
import pyopencl as cl
import pytest

from cldarknet import CldarknetError, Detector, Network, dnn
from cldarknet.kernels.conv.engine import DE5_NET, SMALLEST, Engine
from cldarknet.profiles.profile import Budget
from cldarknet.runtime.selection import select_device
from tests.support.builders import (
    assert_close,
    assert_same_detections,
    cfg_text,
    random_pixels,
    write_model,
)
from tests.support.cards import device_with
from tests.support.commands import run
from tests.support.published import check_golden_detections


def build(device, source):
    """What the maker's offline compiler does."""
    program = cl.Program(device.context, Path(source).read_text()).build()
    Path(source).with_suffix(".bin").write_bytes(program.binaries[0])
    return Path(source).with_suffix(".bin").resolve()


@pytest.mark.parametrize(
    "budget", [SMALLEST, DE5_NET, Budget(1518, 6600), Budget(10**6, 16 * 10**3)]
)
def test_the_engine_keeps_to_its_budget(budget):
    engine = Engine.within(budget)
    assert budget.multipliers / 2 <= engine.term_lanes * engine.filter_lanes <= budget.multipliers
    assert engine.local_bytes <= 1024 * budget.memory_kib


def test_little_memory_leaves_multipliers_unused():
    assert Engine.within(Budget(6840, 16)).local_bytes <= 16 * 1024 / 4


def test_export_build_and_detect(workplace, device, detector, monkeypatch):
    exported = run("export", "--opencl", "net.cfg", "--multipliers", "64", "--memory", "64").stdout
    assert "32 multipliers" in exported
    assert "(calculated)" in exported
    assert "#include" not in Path("net.cl").read_text()
    board, picture = device.with_profile("fpga", build(device, "net.cl")), random_pixels(70, 50)
    board = device_with(board, can_compile=False)
    files = {"cfg": "net.cfg", "weights": "net.weights"}
    assert_same_detections(Detector(**files, device=board)(picture), detector(picture))
    assert len(Detector(**files, device=board, size=96).batch([picture] * 2)[1])
    monkeypatch.setenv("CLDARKNET_BINARY", str(board.binary.path))
    monkeypatch.setenv("CLDARKNET_DEVICE", str(device.index))
    net = dnn.readNet("net.weights", "net.cfg")
    net.setInput(dnn.blobFromImage(picture, 1 / 255, (64, 32)))
    assert net.forward().shape == (64, 8)
    with pytest.raises(CldarknetError, match=r"net\.bin lacks the kernel .* export and build"):
        Detector(**files, device=board, precision="fp16")(picture)


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("export --opencl --onnx net.cfg", 2, "choose one format"),
        ("export --onnx net.cfg net.weights --memory 99", 2, "--memory is for --opencl"),
        ("export --opencl net.cfg --multipliers 3", 2, "24<=x"),
        ("export --opencl net.cfg --output net.cfg --force", 2, "ends in .cl"),
        ("bench net.cfg --binary absent.aocx", 1, "cannot read absent.aocx"),
        ("bench net.cfg --binary net.cfg", 1, "net.cfg is no binary for"),
        ("bench net.cfg --binary net.weights", 1, "(INVALID_BINARY)"),
        ("bench net.cfg --binary net.cfg --profile mali", 1, "for the fpga profile"),
    ],
)
def test_mistakes(workplace, command, status, message):
    assert message in run(*command.split(), status=status).stderr


@pytest.mark.extended
@pytest.mark.parametrize("is_ahead_of_time", [False, True])
def test_golden_detections_on_the_emulator(shared, workplace, is_ahead_of_time):
    emulator, binary = select_device("emulation"), None
    assert emulator.profile == "fpga"
    if is_ahead_of_time:
        run("export", "--opencl", "fastest.cl", str(shared("models/yolo-fastest-1.1.cfg")))
        binary = build(emulator, "fastest.cl")
    check_golden_detections(shared, emulator.with_profile("fpga", binary))


@pytest.mark.extended
def test_a_custom_layer_on_the_emulator(workplace, tmp_path):
    files = write_model(tmp_path, cfg_text("conv filters=6 size=3 activation=linear | prelu"))
    run("export", "--opencl", "net.cfg")
    emulator, x = select_device("emulation"), np.random.default_rng(0).normal(size=(1, 8, 6, 10))
    board = emulator.with_profile("fpga", build(emulator, "net.cl"))
    assert_close(Network(*files, device=board).forward(x), Network(*files).forward(x))
