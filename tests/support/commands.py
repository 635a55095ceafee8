"""Running the command line in a test's own folder."""

import json
import subprocess
import sys
from pathlib import Path

from click.testing import CliRunner

from cldarknet.cli import main

MODEL = "net.cfg", "net.weights"


def run(*arguments, status=0):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def records(*arguments, status=0):
    lines = run("detect", *arguments, "--json", "-", status=status).stdout.splitlines()
    return [json.loads(line) for line in lines]


def start(*arguments, **options):
    """`detect` as a process of its own, with JSON lines on a pipe."""
    command = sys.executable, "-m", "cldarknet", "detect", *MODEL, *arguments, "--json", "-"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, text=True, **pipes, **options)


def names_in(folder):
    return sorted(path.name for path in Path(folder).iterdir())
