import os
from pathlib import Path

import pytest
from support import TINY_DETECTOR, write_model

from cldarknet.runtime.devices import select_device


@pytest.fixture(scope="session")
def device():
    """The fastest one, or the one that CLDARKNET_DEVICE names."""
    return select_device()


@pytest.fixture(scope="session")
def shared():
    """Finds a file of the reference data. Once that is asked for, a missing file is a failure."""
    folder = os.environ.get("CLDARKNET_REFERENCE")
    if not folder:
        pytest.skip("CLDARKNET_REFERENCE does not name the reference data")

    def find(name):
        path = Path(folder, name).resolve()
        assert path.exists(), f"the reference data lacks {name}"
        return path

    return find


@pytest.fixture
def tiny_model(tmp_path):
    return write_model(tmp_path, TINY_DETECTOR)


@pytest.fixture(autouse=True)
def no_real_downloads(monkeypatch, tmp_path):
    """A mirror with no host makes any download fail before it opens a connection."""
    monkeypatch.setenv("CLDARKNET_MODELS", str(tmp_path / "models"))
    monkeypatch.setenv("CLDARKNET_MIRROR", "http:///none")
