"""What users write stays text: in kernels, terminals, JSON, CSV and file names."""

import itertools
import json
import re
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from cldarknet import CldarknetError, models
from cldarknet.base.addresses import without_secrets
from cldarknet.base.errors import harmless
from cldarknet.cli import main
from cldarknet.export.opencl import model_as_opencl
from cldarknet.formats.darknet import results
from cldarknet.kernels.conv.engine import DE5_NET
from cldarknet.models.darknet.architecture import Architecture
from tests.support.builders import TINY_DETECTOR, cfg_text, write_model
from tests.support.commands import MODEL, names_in, run
from tests.support.shapes import write_cfg, write_pictures
from tools.clips import LiveServer, numbered, write_clip

pytestmark = pytest.mark.usefixtures("workplace")

# It would clear the screen, set the title, reverse the line and style it, and end a JSON string.
ODD = '\x1b[2J\x1b]0;t\x07\x9b1m\u202e[bold]$x^$",'
NAMES = [f"=1+1{ODD}\\", f"../../up{ODD}"]
ACTS = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202e]")
CFG, WEIGHTS, DATA, NAMES_FILE = (f"m{ODD}.{end}" for end in ("cfg", "weights", "data", "names"))
CLASSIFIER = f"c{ODD}.cfg", f"c{ODD}.weights"
FOLDER = f"p{ODD}"
PICTURE, VIDEO = f"{FOLDER}/0-0.png", f"v{ODD}.mp4"
FILES = DATA, CFG, WEIGHTS


def output_of(arguments, stdin=None):
    """As on a terminal, where click removes nothing."""
    result = CliRunner().invoke(main, arguments, stdin, catch_exceptions=False, color=True)
    return result.exit_code, result.output


@pytest.fixture
def odd_files(workplace):
    layers = "conv filters=7 stride=16 activation=linear | yolo classes=2 anchors=20,20"
    write_cfg("batch=2 max_batches=1 key\x1b[2J=1", layers=layers)
    write_model(Path(), Path("shapes.cfg").read_text(), f"m{ODD}")
    write_model(Path(), cfg_text("conv filters=2 | avgpool | softmax", 8, 8, 3), f"c{ODD}")
    write_pictures(FOLDER, 2)
    write_clip(Path("clip.mp4"), [numbered(0)])
    Path("clip.mp4").rename(VIDEO)
    Path(NAMES_FILE).write_text("\n".join(NAMES), "utf-8")
    keys = f"train={FOLDER}\nvalid={FOLDER}\nnames={NAMES_FILE}\nbackup=b{ODD}\n"
    Path(DATA).write_text(keys, "utf-8")


COMMANDS = {
    "detect": ["detect", CFG, WEIGHTS, NAMES_FILE, PICTURE, VIDEO, "--track", "--thresh", "0"],
    "classify": ["classify", *CLASSIFIER, NAMES_FILE, PICTURE, VIDEO],
    "info": ["info", CFG, WEIGHTS],
    "init": ["init", FOLDER, "--cfg", CFG, "--names", NAMES_FILE, "--name", f"n{ODD}"],
    "check": ["check", DATA, CFG, "--output", f"s{ODD}.jpg"],
    "anchors": ["anchors", DATA, CFG],
    "train": ["train", *FILES],
    "map": ["map", *FILES, "--output", f"o{ODD}"],
    "export": ["export", "--opencl", CFG, WEIGHTS, NAMES_FILE],
    "detector test": ["detector", "test", *FILES, PICTURE, "-thresh", "0", "-ext_output"],
    "detector demo": ["detector", "demo", *FILES, VIDEO, "-thresh", "0", "-dont_show"],
    "detector train": ["detector", "train", *FILES, "-map"],
    "detector map": ["detector", "map", *FILES],
    "detector valid": ["detector", "valid", *FILES],
    "calc_anchors": ["detector", "calc_anchors", DATA, "-width", "64", "-height", "64"],
    "classifier predict": ["classifier", "predict", DATA, *CLASSIFIER, PICTURE],
    "partial": ["partial", CFG, WEIGHTS, f"w{ODD}", "1"],
}


@pytest.mark.usefixtures("odd_files")
@pytest.mark.parametrize("name", COMMANDS)
def test_names_and_paths_cannot_act_on_a_terminal(name):
    status, output = output_of(COMMANDS[name])
    assert status == 0, output
    assert not ACTS.search(output)
    assert "\\x1b[2J" in output or name == "calc_anchors"


def test_nor_can_they_through_a_python_callers_log_or_traceback(caplog):
    Path(CFG).write_text(TINY_DETECTOR.replace("[net]", "[net]\nkey\x1b[2J=1"))
    Architecture(CFG)
    Path(CFG).write_text("[net]\nwidth=8\x1b[2J")
    with pytest.raises(CldarknetError, match="in width is not a number") as error:
        Architecture(CFG)
    (warning,) = caplog.messages
    assert not ACTS.search(f"{warning}{error.value}")


def every_command(group=main, path=()):
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        if hasattr(command, "commands"):
            yield from every_command(command, (*path, name))
        else:
            yield " ".join((*path, name))


@pytest.mark.parametrize("command", ["", "detector", *every_command()])
def test_no_error_lets_an_argument_act_or_shows_its_password(command):
    """FFmpeg knows no such protocol, so nothing is connected to."""
    address = "nosuch://me:hunter2@127.0.0.1/a?key=hunter2"
    for word, count in itertools.product((ODD, f"{ODD}.cfg", address, f"-x{ODD}"), (1, 2, 3, 5)):
        arguments = [*command.split(), *[word] * count]
        status, output = output_of(
            [*arguments, "--cascade", word] if command == "faces" else arguments
        )
        assert status in (1, 2), arguments
        assert not ACTS.search(output), arguments
        assert "hunter2" not in output, arguments


@pytest.mark.usefixtures("odd_files")
def test_json_gives_names_and_paths_back_as_they_are():
    for command, key in (("detect", "detections"), ("classify", "classes")):
        words = [word for word in COMMANDS[command] if word != "--track"]  # a box has every class
        text = run(*words, "--json", "-").stdout
        assert text.isascii()
        still, frame = map(json.loads, text.splitlines())
        assert (still["source"], frame["source"]) == (PICTURE, VIDEO)
        assert {entry["label"] for entry in still[key]} == set(NAMES)
    scores = json.loads(run("map", *FILES, "--no-save", "--json", "-").stdout)
    assert [entry["label"] for entry in scores["classes"]] == NAMES
    run(*COMMANDS["detector test"], "-out", "o.json")
    (entry,) = json.loads(Path("o.json").read_text())
    assert (entry["filename"], {one["name"] for one in entry["objects"]}) == (PICTURE, set(NAMES))


@pytest.mark.usefixtures("odd_files")
def test_the_only_csv_holds_only_numbers():
    run("train", *FILES, "--output", "out")
    assert re.fullmatch(r"step,loss,rate,map50\n[\d.,e\n+-]+", Path("out/metrics.csv").read_text())


@pytest.mark.usefixtures("odd_files")
def test_no_name_leads_out_of_the_output_folder():
    Path(VIDEO).rename("...mp4")
    before = names_in(".")
    run("detector", "valid", *FILES)
    run("detect", CFG, WEIGHTS, "...mp4", "--save-labels", "--output", "results/new")
    assert names_in(".") == sorted([*before, "results"])
    assert len(names_in("results")) == len(NAMES) + 1
    assert names_in("results/new/labels")[:2] == ["000000.jpg", "000000.txt"]


def test_no_text_of_a_cfg_reaches_kernel_source():
    """Each line in turn gets a tail. It is refused."""

    def source(lines):
        Path("marker.cfg").write_text("\n".join(lines))
        return model_as_opencl(models.load(cfg="marker.cfg", random=True), DE5_NET, "fp32").text

    lines = [*TINY_DETECTOR.split(), "scale_x_y=1.05", "nms_kind=diounms", "beta_nms=.6"]
    lines = "\n".join(lines).replace(",\n", ",").split()
    assert "marker" not in source(lines)
    for number, line in enumerate(lines):
        with pytest.raises(CldarknetError):
            source([*lines[:number], f"{line})marker(", *lines[number + 1 :]])


ADDRESSES = {
    "rtsp://me@work.example:hunter2@cam/1": "rtsp://***@cam/1",
    "rtsp://me:hun#ter?2=x@cam/1": "rtsp://me:***@cam/1",
    "rtsp://me:hunter 2@cam/1": "rtsp://me:***@cam/1",
    "http://cam:80/a?pwd=hun@ter2&channel=1": "http://***",
    "http://cam/a?pwd=hun@ter2": "http://cam/a?pwd=***",
    "http://cam/a?pwd=hun&ter2": "http://cam/a?pwd=***&***",
    "http://cam/a?hunter2": "http://cam/a?***",
    "rtsp://cam/channel=1_password=hunter2": "rtsp://cam/channel=***",
    "rtsp://cam/user=me&password=hunter2&stream=0.sdp": "rtsp://cam/user=***&password=***&stream=0.sdp",
    "rtsp://me:hun ter/2@cam/1": "rtsp://me:***@cam/1",
    "http://host/date=1/a.mp4": "http://host/date=1/a.mp4",
    "http://host/date=1/token=hunter2/a.mp4": "http://host/date=1/token=***/a.mp4",
    "https://host/@me/clip.mp4": "https://host/@me/clip.mp4",
}


@pytest.mark.parametrize(("address", "shown"), ADDRESSES.items())
def test_passwords_as_people_write_them(address, shown):
    assert without_secrets(address) == shown
    assert harmless(f"cannot read {address}: gone.") == f"cannot read {shown}: gone."


def test_a_password_is_not_shown_or_saved_wherever_the_address_is_put(detector):
    Path("a.data").write_text("classes=3\n")
    darknet = "a.data", *MODEL
    with LiveServer(rate=50) as server:
        address = server.address.replace("//", "//me:hunter2@")
        Path("list.txt").write_text(address)
        Path("b.data").write_text("train=list.txt\n")
        demo = "-dont_show", "-time_limit_sec", ".3", "-json_file_output", "b.json"
        for status, arguments in (
            (0, ["detect", *MODEL, "list.txt", "--max-frames=1", "--save-labels", "--json=a.json"]),
            (0, ["detector", "demo", *darknet, address, *demo, "-out_filename", "a.mp4"]),
            (1, ["detector", "test", *darknet, address]),
            (1, ["detector", "test", *darknet]),
            (1, ["check", "b.data"]),
            (1, ["detect", *MODEL, address.removeprefix("http://")]),
            (1, ["detect", *MODEL, f"souphttpsrc location={address} user-pw=hunter2 ! appsink"]),
            (2, ["detect", *MODEL, address, "--output", address]),
            (2, ["detector", "demo", *darknet, address, "-prefix", address]),
        ):
            code, output = output_of(arguments, stdin=address)
            assert (code, "hunter2" in output) == (status, False), output
    Path("list.txt").unlink()
    for path in Path().rglob("*"):
        assert "hunter2" not in path.name
        assert path.is_dir() or b"hunter2" not in path.read_bytes()
    with pytest.raises(CldarknetError, match=r"me:\*\*\*@.* is an address") as error:
        detector(address)
    assert error.value.__context__ is None


def test_vocs_files_take_any_class_and_picture_name(tmp_path):
    paths = results.voc_paths(tmp_path / "comp4_", ["猫" * 300, "猫" * 301])
    found = results.Found("a\nb", (9, 9), np.array([0]), np.array([0.5]), np.zeros((1, 4)))
    for path in paths:
        results.write_voc(results.results_file(path, force=False), [found], 0)
    assert len(set(paths)) == 2
    assert paths[0].read_text() == "a\\nb 0.500000 1.000000 1.000000 1.000000 1.000000\n"
