"""Keras and PyTorch models that an earlier release saved, and what is saved now."""

import io
import re
import zipfile
from pathlib import Path

import numpy as np
import pytest
from cldarknet_prelu import PReLU

from cldarknet import CldarknetError
from tests.support.builders import assert_close

pytestmark = pytest.mark.extended
torch, keras = map(pytest.importorskip, ("torch", "keras"))
for_torch, for_keras = map(pytest.importorskip, ("cldarknet.torch", "cldarknet.keras"))

RELEASED = Path(__file__).with_name("released")
FP16 = 1e-2


def ramp(side):
    return np.linspace(0, 1, 3 * side * side, dtype="f4").reshape(1, 3, side, side)


def saved(thing):
    torch.save(thing, file := io.BytesIO())
    file.seek(0)
    return file


@pytest.mark.parametrize(
    ("name", "output", "side"), [("model", "keras", 64), ("mistakes", "mistakes", 8)]
)
def test_keras_model_gives_its_output_and_is_saved_as_it_was(tmp_path, name, output, side):
    model = keras.saving.load_model(RELEASED / f"{name}.keras")
    model.save(tmp_path / "again.keras")
    expected = np.load(RELEASED / f"{output}-output.npy")
    for one in (model, keras.saving.load_model(tmp_path / "again.keras")):
        found = np.asarray(keras.tree.flatten(one(ramp(side).transpose(0, 2, 3, 1)))[0])
        assert_close([found], [expected])
    with zipfile.ZipFile(RELEASED / f"{name}.keras") as old:
        sections = re.search(rb'"sections": .*?\}\]\]', old.read("config.json"))[0]
    with zipfile.ZipFile(tmp_path / "again.keras") as new:
        assert sections in new.read("config.json")


def test_the_cfg_with_mistakes_is_refused_as_a_file():
    with pytest.raises(CldarknetError, match="line 2: '8px' in width"):
        for_torch.Network(RELEASED / "mistakes.cfg")


def test_a_comment_in_a_list_stays_one_when_saved(tmp_path):
    text = "[net]\nwidth=8\nheight=8\nchannels=3\n[maxpool]\n[maxpool]\n[route]\nlayers=-1 //,-2"
    (tmp_path / "a.cfg").write_text(text)
    net = torch.load(saved(for_torch.Network(tmp_path / "a.cfg")), weights_only=False)
    assert net(torch.tensor(ramp(8)))[0].shape == (1, 3, 8, 8)


def test_torch_model_gives_its_output_and_learns():
    model = for_torch.load(RELEASED / "model.pt").eval()
    (found,) = model(torch.tensor(ramp(64)))
    assert_close([found.detach().numpy()], [np.load(RELEASED / "torch-output.npy")])
    found.sum().backward()
    assert all(parameter.grad.any() for parameter in model.parameters())


def test_every_kind_of_module_is_migrated_and_then_saved_as_plain_data():
    migrated = for_torch.load(RELEASED / "every-kind.pt")
    with zipfile.ZipFile(saved(migrated)) as archive:
        named = set(re.findall(rb"cldarknet[.\w]+", archive.read("archive/data.pkl")))
    assert {name for name in named if b"." in name} == {b"cldarknet.torch"}
    again = torch.load(saved(migrated), weights_only=False), for_torch.load(saved(migrated))
    for one in (migrated, *again):
        (offloaded, _), custom, conv, net = model = one["model"]
        assert one["epoch"] == 3
        states = [module.__getstate__()["cldarknet"] for module in (offloaded, custom, conv, net)]
        assert [(state["format"], state["device"], state["precision"]) for state in states] == [
            (1, None, "fp32"),
            (1, 0, "fp32"),
            (1, "cpu", "fp16"),
            (1, 0, "fp16"),
        ]
        assert repr(PReLU(ceiling=1)) in repr(custom)
        assert_close([model(one["input"])[0].detach().numpy()], [one["output"].numpy()], FP16)


def test_a_newer_format_is_refused():
    conv = for_torch.Conv2d(1, 1, 1)
    state = conv.__getstate__()
    state["cldarknet"]["format"] = 2
    with pytest.raises(CldarknetError, match="another version"):
        conv.__setstate__(state)
