"""--epochs, --batch and --rate, subdivisions that do not fit, and what --resume keeps of them."""

import math
from pathlib import Path

import numpy as np
import pytest

from cldarknet import CldarknetError, Trainer
from cldarknet.models.darknet.architecture import Architecture
from cldarknet.train.config import Overrides, TrainConfig
from tests.support.cards import device_with
from tests.support.commands import run
from tests.support.shapes import write_cfg, write_set

FILES = "set/shapes.data", "shapes.cfg"  # with 12 pictures to train on
STATE = "backup/shapes_resume.npz"


@pytest.fixture(autouse=True)
def data(workplace):
    write_set()


def result(output="backup"):
    return [Path(output, name).read_bytes() for name in ("shapes_final.weights", "metrics.csv")]


def stopped_early(**options):
    trainer = Trainer(*FILES, evaluate=False, **options)
    trainer.stop()
    trainer.run()
    assert 0 < trainer.step < trainer.steps


def rates():
    return np.genfromtxt("backup/metrics.csv", delimiter=",", names=True)["rate"].tolist()


def test_the_options_do_what_editing_the_cfg_does():
    write_cfg("max_batches=300 burn_in=100 steps=200 subdivisions=2 power=1")
    cfg = Path(FILES[1]).read_bytes()
    said = run("train", *FILES, "--epochs", "2", "--batch", "4", "--rate", "2e-3", "--no-map")
    assert "Steps: 6 (2.0 epochs). Batch: 4 in 2 subdivisions. Rate: 0.002." in said.stderr
    assert rates() == [0.001, 0.002, 0.002, 0.0002, 0.0002, 0.0002]
    assert Path(FILES[1]).read_bytes() == cfg
    write_cfg("max_batches=6 burn_in=2 steps=4 subdivisions=2 power=1 batch=4 learning_rate=.002")
    run("train", *FILES, "--output", "edited", "--no-map")
    assert result() == result("edited")


@pytest.mark.parametrize(
    ("options", "steps"),
    [({"epochs": 1}, 1), ({"epochs": np.int8(100)}, 75), ({"epochs": 3, "batch": 5}, 8),
     ({"batch": 5}, 600)],
)  # fmt: skip
def test_epochs_are_rounded_up_to_whole_steps(options, steps):
    assert Trainer(*FILES, **options).steps == steps


@pytest.mark.parametrize(
    ("net", "batch", "mini_batch"),
    [("subdivisions=4", 32, 8), ("subdivisions=4", 10, 5), ("subdivisions=16", 3, 1),
     ("subdivisions=8", 11, 11), ("batch=1 subdivisions=16", 64, 4)],
)  # fmt: skip
def test_the_batch_is_exact_whatever_the_cfgs_subdivisions(caplog, net, batch, mini_batch):
    write_cfg(net)
    config = TrainConfig(Architecture(FILES[1]), overrides=Overrides(batch=batch))
    assert (config.batch, config.mini_batch) == (batch, mini_batch)
    assert len(config.own_parts) * mini_batch == batch
    assert not caplog.text


@pytest.mark.parametrize("steps", [17, 97, 161, 321])
def test_a_short_run_warms_up_no_faster_than_the_run_that_init_plans(steps):
    """With a burn-in of a tenth of these steps, yolov4-tiny diverges on BCCD."""
    write_cfg("max_batches=1500 burn_in=150 steps=1200,1350 scales=.1,.1")
    planned, short = (TrainConfig(Architecture(FILES[1]), n).rate for n in (None, steps))
    for step in range(1, steps + 1):
        most = 0.01 if step < 0.8 * steps else 1e-3 if step < 0.9 * steps else 1e-4
        assert short.at(step) == pytest.approx(min(planned.at(step), most))


@pytest.mark.parametrize(("steps", "burn_in"), [(20_000, 2000), (3000, 300), (500, 150)])
def test_a_long_burn_in_follows_the_run_down_to_what_is_safe(steps, burn_in):
    write_cfg("max_batches=10000 burn_in=1000")
    assert TrainConfig(Architecture(FILES[1]), steps).rate.burn_in == burn_in


def test_the_rate_scales_the_least_rate_too():
    write_cfg("policy=sgdr burn_in=0 learning_rate=.01 learning_rate_min=.001")
    rate = TrainConfig(Architecture(FILES[1]), overrides=Overrides(rate=1e-4)).rate
    assert [rate.at(0), rate.at(600)] == pytest.approx([1e-4, 1e-5])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epochs": 2, "steps": 2}, "not both"),
        ({"epochs": 0}, "epochs is a whole number above 0"),
        ({"epochs": 1.5}, "epochs is a whole number above 0"),
        ({"epochs": 10**400}, "at most 2,147,483,646 steps"),
        ({"steps": 2**31}, "at most 2,147,483,646 steps"),
        ({"batch": -1}, "batch is a whole number above 0"),
        ({"batch": 10**9}, "batch is at most 65,536"),
        *(({"rate": rate}, "rate is a number") for rate in (0, -1, math.nan, math.inf, "0.1")),
    ],
)
def test_a_bad_number_is_refused_before_anything_is_written(options, message):
    with pytest.raises(CldarknetError, match=message):
        Trainer(*FILES, **options)
    assert not Path("backup").exists()


def test_resuming_remembers_them():
    options = {"epochs": 2, "batch": 4, "rate": 0.002}
    Trainer(*FILES, output="unbroken", evaluate=False, **options).run()
    stopped_early(**options)
    run("train", *FILES, "--resume", "--no-map")
    assert result() == result("unbroken")


def test_resuming_takes_another_length_and_rate_but_no_other_batch():
    write_cfg("policy=constant burn_in=0")
    same = "train", *FILES, "--no-map", "--epochs", "1", "--batch", "4", "--rate", "0.002"
    run(*same)
    assert "has done 3 steps" in run(*same, "--resume", status=1).stderr
    longer = "train", *FILES, "--no-map", "--resume", "--epochs"
    assert "with batch 4, not 16" in run(*longer, "2", "--batch", "16", status=1).stderr
    run(*longer, "2", "--rate", "0.001")
    run(*longer, "3")
    assert rates() == [0.002] * 3 + [0.001] * 6


def test_what_no_option_gave_still_follows_the_cfg():
    stopped_early(steps=4, batch=4)
    write_cfg("learning_rate=.005")
    assert Trainer(*FILES, resume=True).config.rate.base == 0.005


@pytest.mark.parametrize(
    ("name", "value"),
    [("batch", 0), ("batch", 10**9), ("mini_batch", 0.5), ("rate", math.nan), ("rate", [1, 2])],
)
def test_a_damaged_override_is_named(name, value):
    stopped_early(steps=4, batch=2)
    with np.load(STATE) as stored:
        np.savez(STATE, **dict(stored) | {name: value})
    with pytest.raises(CldarknetError, match="is damaged"):
        Trainer(*FILES, resume=True)


def test_subdivisions_that_fit_are_kept(device, caplog):
    write_cfg("subdivisions=2")
    assert Trainer(*FILES, device=device_with(device, max_buffer=1_500_000)).config.mini_batch == 8
    assert "subdivisions" not in caplog.text


def test_subdivisions_are_raised_for_the_largest_size_and_remembered(device, caplog):
    write_cfg(head="random=1")
    stopped_early(steps=3, device=device_with(device, max_buffer=1_500_000))
    assert "a mini-batch of 16 at 128x128 needs" in caplog.text
    assert "subdivisions is raised from 1 to 4, for mini-batches of 4." in caplog.text
    assert "in 4 subdivisions" in run("train", *FILES, "--resume", "--no-map").stderr
    write_cfg("subdivisions=4", "random=1")
    run("train", *FILES, "--steps", "3", "--no-map", "--output", "edited")
    assert result() == result("edited")


@pytest.mark.sweep
@pytest.mark.parametrize("command", ["train", "detector train"])
def test_the_commands_say_that_they_raise_subdivisions(command):
    write_cfg("batch=2000 max_batches=1")
    said = run(*command.split(), *FILES, "--profile", "embedded").stderr
    assert said.count("So subdivisions is raised from 1 to") == 1
    assert Path("backup/shapes_final.weights").exists()


def test_a_picture_that_does_not_fit_is_refused(device):
    write_cfg(head="random=1")
    with pytest.raises(CldarknetError, match="Not even one picture fits"):
        Trainer(*FILES, device=device_with(device, max_buffer=200_000))
