"""What a cfg says about training, which needs no device."""

import pytest

from cldarknet import CldarknetError
from cldarknet.models.darknet.architecture import Architecture
from cldarknet.train.config import TrainConfig
from tests.support.builders import cfg_text


@pytest.mark.parametrize(
    ("options", "rates"),
    [
        ("policy=constant burn_in=10 power=2", {5: 0.25, 10: 1}),
        ("policy=steps steps=10,20 scales=.1,.5", {9: 1, 10: 0.1, 25: 0.05}),
        ("policy=step step=10 scale=.5", {9: 1, 25: 0.25}),
        ("policy=exp gamma=.5", {3: 0.125}),
        ("policy=poly power=2", {50: 0.25, 100: 0}),
        ("policy=sigmoid gamma=100 step=10", {1: 1, 10: 0.5, 99: 0}),
        ("policy=sgdr sgdr_cycle=10 learning_rate_min=0", {5: 0.5, 10: 0, 20: 0.5, 30: 0}),
        ("policy=random power=2", {1: 0.25}),
    ],
)
def test_rate_policies(tmp_path, options, rates):
    net = "\n".join(["[net]", "batch=2", "max_batches=100", "learning_rate=1", *options.split()])
    (tmp_path / "a.cfg").write_text(cfg_text("conv | cost").replace("[net]", net))
    for steps in (100, 300):  # --steps stretches the whole schedule
        rate = TrainConfig(Architecture(tmp_path / "a.cfg"), steps).rate
        assert {t: rate.at(t * steps // 100, 0.5) for t in rates} == pytest.approx(rates)


@pytest.mark.parametrize(
    "layer", ["local", "implicit", "crop", "conv cbn=1", "dropout dropblock=1"]
)
def test_refused_by_name(tmp_path, layer):
    (tmp_path / "a.cfg").write_text(cfg_text(layer))
    with pytest.raises(
        CldarknetError, match=f"{layer.split()[-1].split('=')[0]}.*cannot be trained"
    ):
        TrainConfig(Architecture(tmp_path / "a.cfg"), 1)
