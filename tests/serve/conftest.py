import pytest

from cldarknet import Detector
from tests.support.builders import TINY_DETECTOR, write_model
from tests.support.serving import serving


@pytest.fixture(scope="module")
def noisy(tmp_path_factory):
    """It finds many boxes of three classes in any picture."""
    cfg, weights = write_model(tmp_path_factory.mktemp("model"), TINY_DETECTOR)
    return Detector(cfg=cfg, weights=weights, names=["parcel", "sofa", "Person"])


@pytest.fixture(scope="module")
def client(noisy):
    with serving(noisy) as client:
        yield client
