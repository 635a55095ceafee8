import functools
import os
import shutil
import signal
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from cldarknet import Detector
from cldarknet.runtime.selection import select_device
from tests.support.builders import TINY_DETECTOR, write_model
from tests.support.caches import use_cache_in


def pytest_configure():
    """Under nohup or `&` these are ignored, and would be by the commands that tests interrupt."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


def pytest_itemcollected(item):
    if "shared" in item.fixturenames:
        item.add_marker("reference")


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
    root = Path(folder).resolve()  # before a test changes the working directory

    def find(name):
        path = root / name
        assert path.exists(), f"the reference data lacks {name}"
        return path

    return find


@pytest.fixture
def tiny_model(tmp_path):
    return write_model(tmp_path, TINY_DETECTOR)


@pytest.fixture
def detector(tiny_model):
    return Detector(cfg=tiny_model[0], weights=tiny_model[1])


@pytest.fixture
def workplace(tmp_path, tiny_model, monkeypatch):
    """Work in a folder that holds net.cfg and net.weights."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def file_server(tmp_path):
    """The address at which `tmp_path` is served."""
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="module")
def browser():
    """The system's Chromium, without a window. A test that uses it is marked `extended`."""
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "Chromium is not on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-quic"])


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        yield use_cache_in(tmp_path_factory.mktemp("cache"), patch)


@pytest.fixture(autouse=True)
def own_tuning(own_cache):
    """No test, nor a process that it starts, sees the user's tuning or another test's."""
    yield
    tuning = own_cache / "tuning"
    if tuning.is_dir():
        shutil.rmtree(tuning)
    tuning.unlink(missing_ok=True)


@pytest.fixture(autouse=True)
def no_real_downloads(monkeypatch, tmp_path):
    """A mirror with no host makes any download fail before it opens a connection."""
    monkeypatch.setenv("CLDARKNET_MODELS", str(tmp_path / "models"))
    monkeypatch.setenv("CLDARKNET_MIRROR", "http:///none")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
