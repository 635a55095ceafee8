"""Head deltas and whole training steps against Darknet's, from the reference data."""

import numpy as np
import pytest

from cldarknet.formats.darknet.weights import Weights, read_weights, write_weights
from cldarknet.models.darknet.architecture import Architecture
from tests.support.learning import Lesson, flat

NETS = "bn_softmax bn_yolo_ciou region softmax yolo_ciou yolo_mse yolo_new_coords".split()


def truths_of(padded):
    if padded.ndim == 2:  # one-hot
        return [[[0, 0, 0, 0, row.argmax()]] for row in padded]
    return [rows[rows[:, 0] > 0] for rows in padded]


def test_every_golden_is_covered(shared):
    assert {path.stem for path in shared("reference/train").glob("*.npz")} == {*NETS, "heads"}


def test_head_deltas(shared, device, tmp_path):
    golden, cfg, weights = (
        np.load(shared("reference/train/heads.npz")),
        tmp_path / "c",
        tmp_path / "w",
    )
    for name in golden["cases"]:
        x = golden[f"{name}/head_input"]
        width, height = golden["net_size"]
        stride, channels = width // x.shape[3], x.shape[1]
        # A layer that samples every stride-th pixel unchanged puts the head at its own grid.
        cfg.write_text(
            f"[net]\nwidth={width}\nheight={height}\nchannels={channels}\nbatch=4\nmax_batches=9999\n"
            f"[conv]\nfilters={channels}\ngroups={channels}\nstride={stride}\nactivation=linear\n"
            f"{golden[f'{name}/cfg']}"
        )
        biases, kernel = Architecture(cfg).specs
        write_weights(weights, Weights({biases: np.zeros(channels), kernel: np.ones(channels)}))
        large = x.repeat(stride, 2).repeat(stride, 3)
        lesson = Lesson(device, cfg, weights, large, truths_of(golden["truth"]), reuse=False)
        loss = lesson.step(int(golden[f"{name}/seen"]) // 4 or 1)
        assert np.abs(lesson.deltas() - golden[f"{name}/head_delta"]).max() <= 1e-4, name
        assert 4 * loss == pytest.approx(golden[f"{name}/cost"].item(), rel=1e-4), name


@pytest.mark.parametrize("profile", ["cpu8", "gpu"])
@pytest.mark.parametrize("name", NETS)
def test_three_steps(shared, device, tmp_path, name, profile):
    golden, cfg = (
        np.load(shared(f"reference/train/{name}.npz")),
        shared(f"reference/train/{name}.cfg"),
    )
    for count in (0, 1, 3):
        (tmp_path / str(count)).write_bytes(golden[f"weights_{count}"].tobytes())
    lesson = Lesson(
        device, cfg, tmp_path / "0", golden["input"], truths_of(golden["truth"]), profile
    )
    for step in (1, 2, 3):
        assert lesson.step(step) == pytest.approx(golden["loss"][step - 1], rel=1e-4)
        rate = lesson.train_step.rate(step, 0)
        assert rate == pytest.approx(golden["learning_rate"][step - 1], rel=1e-4)
        if step != 2:
            expected = read_weights(tmp_path / str(step), lesson.architecture.specs).arrays
            assert np.abs(lesson.values() - flat(expected)).max() <= 5e-6
