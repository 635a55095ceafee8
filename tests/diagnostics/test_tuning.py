"""`tune`, what it stores, and the time of each layer."""

import json
from dataclasses import replace

import numpy as np
import pytest

from cldarknet.diagnostics import tune
from cldarknet.kernels.conv.blocked import Blocked
from cldarknet.kernels.conv.choice import choose_method, methods_for, shape_key
from cldarknet.kernels.conv.winograd import Winograd
from cldarknet.kernels.tuning import load_tuning, save_tuning, tuning_file
from cldarknet.network.executor import Executor, Options
from tests.support.builders import assert_close, cfg_text, random_graph, random_input
from tests.support.commands import run
from tests.support.profiles import PROFILES

LAYER = cfg_text("conv filters=32 size=3 pad=1 activation=leaky", channels=16)
CPU = Options(PROFILES["cpu8"])
KEY = "fp32 2 of 10x6x16 to 10x6x32 by 3x3/1x1 dilation 1 groups 1"


def method_of(executor, batch=2):
    return str(choose_method(executor.schedule.operations[0], executor.place(batch)))


def store(device, content):
    tuning_file(device).parent.mkdir(exist_ok=True)
    tuning_file(device).write_bytes(content)


@pytest.mark.usefixtures("workplace")
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_tune_adds_a_method_for_each_shape(device, precision):
    save_tuning(device, {"another shape": "another method"})
    result = run("tune", "net.cfg", "--batch", "2", "--precision", precision)
    assert "with the defaults" in result.stdout
    assert "wrong result" not in result.stderr
    earlier, *keys = load_tuning(device)
    assert earlier == "another shape"
    assert [key.split(" of ")[0] for key in keys] == [f"{precision} 2"] * 3


def test_format_1_is_obeyed_and_changes_no_result(tmp_path, device):
    graph = random_graph(tmp_path, LAYER)
    default, x = Executor(graph, device, CPU), random_input(graph)
    store(
        device, b'{"format_version": 1, "methods": {"%s": "winograd blocked 8x1x8"}}' % KEY.encode()
    )
    tuned = Executor(graph, device, CPU)
    assert method_of(tuned) == "winograd blocked 8x1x8" != method_of(default)
    assert method_of(tuned, batch=1) == method_of(default, batch=1)
    assert "transform_input" in {launch.kernel for launch in tuned.bind(2)[1].launches}
    assert_close(tuned.forward(x), default.forward(x))


@pytest.mark.parametrize("name", ["a method of the future", 7, ["blocked"]])
def test_unknown_methods_are_passed_over(tmp_path, device, name):
    graph = random_graph(tmp_path, LAYER)
    default = method_of(Executor(graph, device, CPU))
    save_tuning(device, {KEY: name})
    assert method_of(Executor(graph, device, CPU)) == default


@pytest.mark.parametrize(
    "content", [b"", b"\xff\xfe{", b"[]", b'{"format_version": 1}', b"[" * 10**5], ids=len
)
def test_damaged_file_is_reported_and_replaced(device, caplog, content):
    store(device, content)
    assert load_tuning(device) == {}
    assert "is damaged" in caplog.text
    save_tuning(device, {"shape": "method"})
    assert load_tuning(device) == {"shape": "method"}


@pytest.mark.usefixtures("workplace")
def test_newer_file_is_kept(device):
    store(device, content := b'{"format_version": 2}')
    assert "newer cldarknet" in run("tune", "net.cfg", status=1).stderr
    assert tuning_file(device).read_bytes() == content


class Idle(Winograd):
    def launches(self, conv, target):
        return []


class Slow(Blocked):
    def launches(self, conv, target):
        return super().launches(conv, target) * 99


def test_a_quick_wrong_method_is_rejected(tmp_path, device, caplog):
    def offer(conv, target):
        return [Idle(m.inner) if isinstance(m, Winograd) else m for m in methods_for(conv, target)]

    network = Executor(random_graph(tmp_path, LAYER), device, CPU)
    (alike,) = tune.shapes_of(network, 2).values()
    assert tune.tune_shape(alike, network, 2, offer).method.startswith("blocked")
    assert "gives a wrong result" in caplog.text


def test_a_faster_method_beats_the_default(tmp_path, device):
    network = Executor(random_graph(tmp_path, LAYER), device, CPU)
    (conv,), target = network.schedule.operations, network.place(2)
    default, *others = methods_for(conv, target)
    slow = Slow(default.block, default.width)
    winner = tune.tune_shape([conv], network, 2, lambda *_: [slow, *others])
    in_fp16 = Executor(network.graph, device, replace(CPU, precision="fp16")).place(2)
    assert winner.key == shape_key(conv, target) != shape_key(conv, in_fp16)
    assert winner.method != str(default)


@pytest.mark.usefixtures("workplace")
def test_bench_layers():
    record = json.loads(run("bench", "net.cfg", "--layers", "--json", "-").stdout)
    layers = record["layers"]
    assert [one["layer"] for one in layers] == [0, 1, 2, 5]  # the upsampling is folded
    assert layers[0]["flops"] == 2 * 27 * 8 * 32 * 16
    assert layers[1]["bytes"] == 4 * 8 * (32 * 16 + 8 * 4)
    assert np.min([*record["ceilings"].values(), *(one["seconds"] for one in layers)]) > 0
    assert "Of ceiling" in run("bench", "net.cfg", "--layers", "--precision", "fp16").stdout
