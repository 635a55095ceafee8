"""The estimate of a run's time."""

from pathlib import Path

import pytest

from cldarknet import CldarknetError
from cldarknet.data.reader import read_dataset
from cldarknet.kernels.ceilings import Ceilings
from cldarknet.models.darknet.architecture import Architecture
from cldarknet.train.config import TrainConfig
from cldarknet.train.estimate import estimate_seconds, roughly, step_seconds
from tests.support.builders import ROOT
from tests.support.cards import device_with
from tests.support.shapes import BODY, HEAD, write_cfg, write_set

H100 = Ceilings(flops=67e12, bytes=3e12)
SLOW = Ceilings(flops=1e6, bytes=1e6)  # so that launches do not count


@pytest.mark.parametrize(
    ("name", "size", "batch", "recorded"),
    [("yolov4-tiny", 416, 64, 34.3), ("yolov4", 608, 16, 154)],
)
def test_it_agrees_with_recorded_steps(name, size, batch, recorded):
    """Those of docs/performance.md."""
    architecture = Architecture(ROOT / f"cfg/{name}.cfg", size)
    architecture.net.values |= {"batch": str(batch), "subdivisions": "1"}
    architecture.heads[-1].section.values["random"] = "0"
    seconds = step_seconds(TrainConfig(architecture), H100, 1)
    assert 1000 * seconds == pytest.approx(recorded, rel=0.1)


@pytest.mark.usefixtures("workplace")
def test_it_follows_the_cfg():
    def seconds(*options, **more):
        write_cfg(*options, **more)
        return step_seconds(TrainConfig(Architecture("shapes.cfg")), SLOW, 1)

    usual = seconds()
    assert seconds("batch=32") == pytest.approx(2 * usual, rel=1e-3)
    assert 1.5 * usual < seconds(head="random=1") < 4 * usual  # sides of 64 to 128
    assert usual / 3 < seconds(layers=f"{BODY} stopbackward=1 | {HEAD}") < 0.6 * usual


@pytest.mark.usefixtures("workplace")
def test_photos_are_decoded_only_if_the_device_cannot_keep_them(device):
    write_set()
    architecture, train = Architecture("shapes.cfg"), read_dataset("set/shapes.data").train
    for path in Path("set/images").iterdir():
        path.unlink()
    assert estimate_seconds(architecture, train, device_with(device, max_buffer=2**20)) > 0
    with pytest.raises(CldarknetError, match=r"0-\d+\.png"):
        estimate_seconds(architecture, train, device_with(device, max_buffer=2**17))


@pytest.mark.parametrize(
    ("seconds", "words"),
    [(3, "a minute"), (89, "a minute"), (100, "2 minutes"), (2580, "40 minutes"),
     (3600, "60 minutes"), (41_000, "11 hours"), (10**6, "12 days")],
)  # fmt: skip
def test_roughly(seconds, words):
    assert roughly(seconds) == f"about {words}"
