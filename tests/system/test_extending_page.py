"""The code of docs/extending.md and docs/frameworks.md, as a reader would run it."""

import importlib.util
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from cldarknet_prelu import PReLU

from cldarknet import Network
from tests.support.builders import ROOT

EXAMPLE = ROOT / "examples" / "prelu"


def blocks(language):
    text = "".join((ROOT / "docs" / name).read_text() for name in ("extending.md", "frameworks.md"))
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def test_it_quotes_the_example():
    assert blocks("python")[0] == (EXAMPLE / "cldarknet_prelu/__init__.py").read_text()
    assert blocks("c") == [(EXAMPLE / "cldarknet_prelu" / PReLU.source).read_text()]
    assert blocks("toml")[0] in (EXAMPLE / "pyproject.toml").read_text()


@pytest.mark.extended
@pytest.mark.parametrize(
    ("framework", "device", "first"),
    [
        ("torch", "", "cldarknet"),
        ("torch", "pocl", "framework"),
        ("keras", "", "framework"),
        ("keras", "pocl", "cldarknet"),
        pytest.param("torch", "", "framework", marks=pytest.mark.soak),
        pytest.param("torch", "pocl", "cldarknet", marks=pytest.mark.soak),
        pytest.param("keras", "", "cldarknet", marks=pytest.mark.soak),
        pytest.param("keras", "pocl", "framework", marks=pytest.mark.soak),
    ],
)
def test_it_runs_whichever_loads_first(tmp_path, monkeypatch, framework, device, first):
    """Frameworks and drivers each bring an LLVM."""
    if not importlib.util.find_spec(framework):
        pytest.skip(f"{framework} is not installed")
    monkeypatch.chdir(tmp_path)
    layer, check, *uses = blocks("python")
    (use,) = (block for block in uses if f"import {framework}" in block)
    opening = f"import {framework}" if first == "framework" else ""
    Path("tutorial.py").write_text("\n".join([opening, layer, check, use]))
    Path("prelu.cl").write_text(*blocks("c"))
    Path("small.cfg").write_text(*blocks("ini"))
    with monkeypatch.context() as child:
        if device:
            child.setenv("CLDARKNET_DEVICE", device)
        subprocess.run([sys.executable, "tutorial.py"], check=True)
    (chances,) = Network("small.cfg", "small.weights").forward(np.ones((1, 3, 32, 32)))
    assert chances.sum() == pytest.approx(1)
