"""Random sequences of every writing command, in a folder of users' files, without --force."""

import random
import re
from pathlib import Path

import pytest
from click.testing import CliRunner
from PIL import Image

from cldarknet.cli import main
from tests.support.builders import random_pixels, write_model
from tests.support.shapes import ONE_LAYER, write_cfg, write_set
from tools.clips import LiveServer, numbered, write_clip

NET, DATA = "shapes.cfg shapes.weights", "set/shapes.data"
CHOICES = {
    "PHOTO": "monday/a.jpg tuesday/a.jpg set/images/0-0.png",
    "VIDEO": "monday/b.mp4 tuesday/b.mp4",
    "DAY": "monday tuesday",
    "FOLDER": "predictions out monday set/images set/labels backup",
    "JPG": "out/a.jpg predictions/a.jpg predictions.jpg tuesday/a.jpg",
    "MP4": "out/b.mp4 predictions/b.mp4 tuesday/b.mp4",
    "JSON": "log.json out/log.json shapes.cfg",
    "CFG": "shapes.cfg other.cfg",
    "DATA": f"{DATA} set/other.data",
    "LOOK": "--thresh=.1 --thresh=.6 --blur --save-labels",
}
COMMANDS = (
    f"detect {NET} DAY LOOK --output FOLDER",
    f"detect {NET} PHOTO LOOK --output FOLDER",
    f"detect {NET} PHOTO LOOK",
    f"detect {NET} set/shapes.names PHOTO --save-labels --no-save --output FOLDER",
    f"detect {NET} PHOTO LOOK --output JPG --json JSON",
    f"detect {NET} VIDEO LOOK --output MP4",
    f"detect {NET} LIVE --max-frames 2 --json JSON --output MP4",
    f"detect {NET} LIVE --max-frames 2 --json JSON",
    f"map DATA {NET} --output FOLDER --json JSON",
    "check DATA shapes.cfg --output JPG",
    "check DATA shapes.cfg",
    "train DATA CFG --output FOLDER",
    "detector train DATA CFG",
    "init set --cfg shapes.cfg",
    f"export --onnx {NET} --output FOLDER/",
    "export --opencl shapes.cfg --output FOLDER/",
    f"detector test DATA {NET} PHOTO -out JSON -save_labels",
    f"detector demo DATA {NET} VIDEO -out_filename MP4 -prefix out/f -json_file_output JSON",
    f"detector valid DATA {NET}",
    "detector calc_anchors DATA -width 64 -height 64",
    f"partial {NET} out/shapes_last.weights 1",
)
# What users have, in any of the folders, under the names that the commands want.
THEIRS = (
    "a.jpg a.txt b.mp4 0-0.png log.json metrics.csv chart.png confusion.png precision_recall.png "
    "samples.jpg predictions.jpg anchors.txt counters_per_class.txt my.names shapes.onnx shapes.cl "
    "shapes_best.weights shapes_metrics.csv f_00000002.jpg comp4_det_test_red.txt classes.names "
    "report.html classes.txt obj.data obj.train.txt"
)
FIXED = r"predictions\.jpg|anchors\.txt|counters_per_class\.txt|comp4_det_test_\w+\.txt"


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def furnish(chance):
    write_set(4, 2)
    Path("set/other.data").write_text(Path(DATA).read_text() + "top = 1\n")
    for name in CHOICES["CFG"].split():
        write_cfg("batch=2 max_batches=1 learning_rate=.0001", layers=ONE_LAYER, name=name)
    write_model(Path(), Path("shapes.cfg").read_text(), "shapes")
    for seed, day in enumerate(("monday", "tuesday")):
        Path(day).mkdir()
        Image.fromarray(random_pixels(80, 60, seed)).save(f"{day}/a.jpg")
        write_clip(Path(day, "b.mp4"), map(numbered, range(seed, seed + 2)))
    for folder in (".", "predictions", "out", "backup", "results"):
        Path(folder).mkdir(exist_ok=True)
        for name in chance.sample(THEIRS.split(), 5):
            Path(folder, name).write_text(f"mine, {chance.random()}")


def plain_result_of(path, words):
    """The source whose plain result a command has put at `path`, or None if it is to be kept."""
    source = next((w for w in words if re.match(r"monday|tuesday|set/i|set/\w+\.data", w)), "")
    if words[0] == "detect" and words[3].startswith("http"):
        return None
    if (re.fullmatch(FIXED, path.name) and "--blur" not in words) or path.suffix == ".json":
        return source
    if "train" in words[:2]:
        return words[words.index("train") + 2] if path.suffix == ".png" else None
    if path.suffix not in (".jpg", ".png", ".mp4") or "--blur" in words or path.stem.isdigit():
        return None
    if words[0] == "detector":
        return words[5]
    return f"{source}/{path.stem[0]}{path.suffix}" if source in ("monday", "tuesday") else source


@pytest.mark.parametrize(
    "seed", [pytest.param(seed, marks=pytest.mark.soak if seed > 1 else ()) for seed in range(60)]
)
def test_nothing_that_the_rule_keeps_is_lost(seed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    furnish(chance := random.Random(seed))
    files, sources, succeeded = contents(), {}, 0
    with LiveServer(rate=50) as server:
        choices = CHOICES | {"LIVE": server.address}
        for command in chance.sample(COMMANDS * 2, 2 * len(COMMANDS)):
            line = re.sub(
                "|".join(choices), lambda w: chance.choice(choices[w[0]].split()), command
            )
            result = CliRunner().invoke(main, words := line.split(), catch_exceptions=False)
            succeeded += result.exit_code == 0
            earlier, files = files, contents()
            assert earlier.keys() <= files.keys(), line
            for path in (path for path in files if files[path] != earlier.get(path)):
                source = plain_result_of(path, words)
                if path in earlier:
                    check_change(path, words, sources.get(path), earlier[path], files)
                sources[path] = source
    assert succeeded > len(COMMANDS) / 2


def check_change(path, words, earlier_source, content, files):
    if path.suffix == ".json" and earlier_source is None:  # only a live run's log, which has grown
        assert b"timestamp" in content, (path, words)
        assert files[path].startswith(content), (path, words)
    elif path.name in ("metrics.csv", "chart.png"):  # another network's, under that one's name now
        assert not content.startswith(b"mine"), (path, words)
        assert content in files.values(), (path, words)
    elif path.name in ("obj.data", "obj.train.txt"):  # the list of a set, which has grown
        assert not content.startswith(b"mine"), (path, words)
    else:
        assert earlier_source is not None, (path, words)
        if str(path) not in words and not re.fullmatch(FIXED, path.name):
            plain = [word for word in words if word != "--blur"]
            assert earlier_source == plain_result_of(path, plain), (path, words)
