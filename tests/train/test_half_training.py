"""Training in halves, against the same steps in floats."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from cldarknet import Trainer
from cldarknet.kernels.conv.tensor import probe_tensor_cores
from cldarknet.kernels.profiles import PROFILES
from cldarknet.kernels.train import weight_gradient
from tests.kernels.test_gradients import BATCH, LAYERS, SMOOTH
from tests.support.builders import cfg_text, write_model
from tests.support.commands import run
from tests.support.learning import Lesson, flat
from tests.support.shapes import write_cfg, write_set

FILES = "set/shapes.data", "shapes.cfg"


def lesson_on(folder, device, layers, profile, precision, net=""):
    settings = f"[net]\n{net}\nbatch={BATCH}\nlearning_rate=0.01\nmax_batches=9000"
    text = cfg_text(f"conv filters=8 activation=linear | {layers} | cost", 10, 6, 3)
    files = write_model(folder, text.replace("[net]", settings))
    x = np.random.default_rng(1).standard_normal((BATCH, 3, 6, 10), np.float32)
    return Lesson(device, *files, x, [[[0, 0, 0, 0, 0]]] * BATCH, profile, precision=precision)


def check(folder, device, layers, profile):
    """Return the kernels that made the same change as floats do."""
    floats, halves = (
        lesson_on(folder, device, layers, *how) for how in ((None, "fp32"), (profile, "fp16"))
    )
    halves.train_step.optimiser.write({"scaling": np.array([4, 0], np.float32)})
    assert halves.step(1) == pytest.approx(floats.step(1), rel=1e-2)
    whole = np.linalg.norm(floats.values() - flat(floats.start))
    ours = halves.train_step.arrays()
    for spec, theirs in floats.train_step.arrays().items():
        change = np.linalg.norm(theirs - floats.start[spec])
        assert np.linalg.norm(ours[spec] - theirs) < 1e-2 * change + 1e-3 * whole, spec
    return {launch.kernel for launch in halves.bound.plan.launches}


@pytest.mark.parametrize("layers", [*LAYERS, "dropout"])
def test_layer(tmp_path, device, layers):
    check(tmp_path, device, layers, None)


def test_tiles_without_tensor_cores(tmp_path, device):
    profile = replace(PROFILES["gpu"], tensor_tiles=())
    assert "weight_gradient_tiled" in check(tmp_path, device, LAYERS[1], profile)


@pytest.mark.parametrize(
    ("tile", "layers"),
    [
        *(
            (tile, f"conv filters=136 size=5 pad=1 {SMOOTH}")
            for tile in PROFILES["gpu"].tensor_tiles
        ),
        *((PROFILES["gpu"].tensor_tiles[3], LAYERS[number]) for number in (1, 6, 7)),
    ],
    ids=str,
)
def test_tensor_cores(tmp_path, monkeypatch, device, tile, layers):
    emulates = not probe_tensor_cores(device, False)
    if tile.local_bytes > probe_tensor_cores(device, emulates):
        pytest.skip("the device is too small for this tile")
    profile = replace(PROFILES["gpu"], emulates_tensor_cores=emulates, tensor_tiles=(tile,))
    monkeypatch.setattr(weight_gradient, "_PART_COUNTS", [2 if "136" in layers else 1])
    assert {"convolve_tensor", "weight_gradient_tensor"} <= check(tmp_path, device, layers, profile)


def test_an_overflow_skips_the_step_and_the_scale_adapts(tmp_path, device):
    lesson = lesson_on(tmp_path, device, "avgpool", None, "fp16", "momentum=.9")
    optimiser = lesson.train_step.optimiser

    def after(scale, calm_steps):
        optimiser.write({"scaling": np.array([scale, calm_steps], np.float32)})
        before = lesson.values()
        lesson.step(1)
        state = optimiser.read(with_state=True)
        assert all(np.isfinite(values).all() for values in state.values())
        return state["scaling"].tolist(), not np.array_equal(state["values"], before)

    assert after(16, 0) == ([16, 1], True)
    assert after(2**30, 7) == ([2**16, 0], False)
    assert after(16, 499) == ([32, 0], True)


@pytest.mark.usefixtures("workplace")
def test_many_lost_steps_are_reported():
    write_set()
    write_cfg(head="obj_normalizer=1e5")
    said = run("train", *FILES, "--precision", "fp16", "--steps", "8", "--no-map").stderr
    assert "such steps are lost" in said


@pytest.mark.usefixtures("workplace")
def test_a_small_network_learns():
    write_set(300, 40)
    run("train", *FILES, "--precision", "fp16")
    assert np.nanmax(np.genfromtxt("backup/metrics.csv", delimiter=",")[:, 3]) > 0.9


@pytest.mark.usefixtures("workplace")
def test_resuming_is_exact_and_may_change_the_precision():
    write_set()
    write_cfg("batch=4")
    unbroken = Trainer(*FILES, steps=12, precision="fp16", output="unbroken").run()
    for precision, output in (("fp16", "same"), ("fp32", "other")):
        trainer = Trainer(*FILES, steps=12, precision="fp16", output=output)
        trainer.run(lambda now, trainer=trainer: now.step == 3 and trainer.stop())
        assert np.load(f"{output}/shapes_resume.npz")["scaling"][1] > 0
        Trainer(*FILES, resume=True, precision=precision, output=output).run()
    assert Path("same", unbroken.name).read_bytes() == unbroken.read_bytes()
    # The first two steps after the change. Later the runs drift apart, as any two roundings do.
    after = slice(trainer.step + 1, trainer.step + 3)
    losses = (np.genfromtxt(f"{f}/metrics.csv", delimiter=",")[after, 1] for f in ("same", "other"))
    np.testing.assert_allclose(*losses, rtol=0.002)
