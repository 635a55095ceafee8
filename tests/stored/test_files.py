"""Resume states, tuning results and drawn pictures that earlier versions saved."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from cldarknet import models
from cldarknet.base.output import Kind, Origin
from cldarknet.formats.marks import has_drawn_boxes, read_mark
from cldarknet.kernels.conv.choice import choose_method
from cldarknet.kernels.tuning import load_tuning, tuning_file
from cldarknet.network.executor import Executor, Options
from cldarknet.train.resume_state import read_state
from tests.support.builders import assert_close, random_input
from tests.support.commands import run
from tests.support.profiles import PROFILES

RELEASED, MARKS = (Path(__file__).with_name(name) for name in ("released", "marks"))
PARAMETERS = 7702
# What the release itself went on to, in steps 41 and 42. The second needs the stored momentum.
NEXT_LOSSES = {"fp32": [0.333235, 0.36711], "fp16": [0.329893, 0.345562]}


@pytest.fixture
def copied(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASED, tmp_path / "released"))


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_resume_state_is_read_whole(precision):
    path = RELEASED / precision / "toy_resume.npz"
    history, state = read_state(path, PARAMETERS, "")
    assert (history.seed, history.step, history.steps, history.best) == (1, 40, 40, -1)
    with np.load(path) as stored:
        np.testing.assert_array_equal(history.rows, stored["rows"])
        for name in ("values", "gradients"):
            np.testing.assert_array_equal(state.pop(name), stored[f"device_{name}"])
    others = {name: values.tolist() for name, values in state.items()}
    assert others == ({"scaling": [64, 40]} if precision == "fp16" else {})


@pytest.mark.usefixtures("copied")
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_run_goes_on(precision):
    path, table = Path(precision, "toy_resume.npz"), Path(precision, "metrics.csv")
    (earlier, _), lines = read_state(path, PARAMETERS, ""), table.read_text().splitlines()
    options = "--output", precision, "--precision", precision, "--steps", "60", "--no-map"
    assert "after step 40" in run("train", "toy.data", "toy.cfg", "--resume", *options).stderr

    history, state = read_state(path, PARAMETERS, "")
    assert (history.seed, [row[0] for row in history.rows]) == (1, list(range(1, 61)))
    np.testing.assert_array_equal(history.rows[:40], earlier.rows)
    assert table.read_text().splitlines()[:41] == lines
    losses = [row[1] for row in history.rows[40:42]]
    assert losses == pytest.approx(NEXT_LOSSES[precision], 1e-3 if precision == "fp32" else 2e-2)
    if precision == "fp16":
        assert state["scaling"].tolist() == [64, 60]  # the scale, and the steps without overflow


@pytest.mark.usefixtures("copied")
def test_a_run_of_format_1_takes_epochs_and_a_rate_and_then_keeps_them():
    again = "train", "toy.data", "toy.cfg", "--resume", "--output", "fp32", "--no-map"
    assert "with batch 4, not 8" in run(*again, "--epochs", "30", "--batch", "8", status=1).stderr
    run(*again, "--epochs", "11", "--rate", "0.001")
    run(*again, "--epochs", "12")
    history, _ = read_state(Path("fp32/toy_resume.npz"), PARAMETERS, "")
    assert [row[2] for row in history.rows] == [0.003] * 40 + [0.001] * 8


@pytest.mark.usefixtures("copied")
def test_a_run_of_format_2_goes_on_with_its_options():
    shutil.copytree(RELEASED.with_name("format2"), "backup")
    said = run("train", "toy.data", "toy.cfg", "--resume", "--epochs", "3", "--no-map").stderr
    assert "Resuming after step 4" in said
    assert "Steps: 6 (3.0 epochs). Batch: 8 in 2 subdivisions. Rate: 0.002." in said


@pytest.mark.usefixtures("copied")
@pytest.mark.parametrize("tile", ["12x1x16", "6x4x16"])
def test_tuning_results_are_used(device, tile):
    """The stored methods may be the defaults too, so their shapes also get another tile."""
    graph = models.load(cfg="toy.cfg", weights="fp32/toy_final.weights").graph
    options, x = Options(PROFILES["cpu16"]), random_input(graph, batch=1)
    expected = Executor(graph, device, options).forward(x)
    text = Path("tuning.json").read_text().replace("12x1x16", tile)
    tuning_file(device).parent.mkdir(exist_ok=True)
    tuning_file(device).write_text(text)
    stored, tuned = json.loads(text)["methods"], Executor(graph, device, options)
    assert load_tuning(device) == stored
    convolutions = tuned.schedule.operations[: len(stored)]
    assert [str(choose_method(one, tuned.place(1))) for one in convolutions] == [*stored.values()]
    assert_close(tuned.forward(x), expected)


@pytest.mark.usefixtures("copied")
@pytest.mark.parametrize("name", ["drawn.jpg", "drawn.png"])
def test_a_drawn_picture_is_known_for_a_result(name):
    assert read_mark(MARKS / name) == Origin(Kind.PLAIN, "01a5522c2fe015db")
    assert has_drawn_boxes(MARKS / name)
    # It is of the same source, so it is replaced and gets no numbered neighbour.
    Path("predictions").mkdir()
    earlier = Path(shutil.copy(MARKS / name, "predictions/0.jpg"))
    run("detect", "toy.cfg", "fp32/toy_final.weights", "set/0.jpg", "--thresh", "0.99")
    assert list(Path("predictions").iterdir()) == [earlier]
    assert earlier.read_bytes() != (MARKS / name).read_bytes()
