"""Which files a command may replace, and what becomes of the others."""

import ast
import json
import os
import shutil
import subprocess
import sys
import threading
from datetime import datetime, timedelta
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image, ImageSequence

import cldarknet
from cldarknet import CldarknetError, Trainer
from cldarknet.formats.marks import read_mark
from cldarknet.media.images.reader import read_image
from tests.support.builders import random_pixels, write_model
from tests.support.commands import MODEL, names_in, run
from tests.support.shapes import ONE_LAYER, write_cfg, write_set
from tools.clips import LiveServer, number_of, numbered, write_clip

DATA, NET = "set/shapes.data", ("shapes.cfg", "shapes.weights")


@pytest.fixture(autouse=True)
def folder(workplace):
    for seed, day in enumerate(("monday", "tuesday")):
        Path(day).mkdir()
        Image.fromarray(random_pixels(80, 60, seed)).save(f"{day}/a.jpg")
        write_clip(Path(day, "b.mp4"), map(numbered, range(seed, seed + 4)))


@pytest.fixture
def data_set():
    write_set(4, 2)
    write_cfg("batch=2 max_batches=2 burn_in=1 learning_rate=.0001", layers=ONE_LAYER)
    write_model(Path(), Path("shapes.cfg").read_text(), "shapes")


def contents(folder="predictions"):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


def detect(*arguments, status=0):
    return run("detect", *MODEL, *arguments, status=status)


def test_another_sources_result_is_kept_and_the_same_sources_is_replaced():
    detect("monday")
    first = contents()
    assert "a.jpg is the result of another source" in detect("tuesday").stderr
    both = contents()
    assert (both.keys(), both | first) == ({"a.jpg", "b.mp4", "a-2.jpg", "b-2.mp4"}, both)
    Path("tuesday").rename("moved")
    detect("moved", "monday", "--thresh", "1")
    assert contents().keys() == both.keys()
    assert all(content != both[name] for name, content in contents().items())
    assert (
        np.abs(read_image("predictions/a-2.jpg") - read_image("moved/a.jpg").astype(int)).mean() < 9
    )
    assert not any(word in b"".join(contents().values()) for word in (b"monday", b"moved"))


def test_another_photo_under_the_same_path_is_another_source():
    detect("monday/a.jpg")
    shutil.copy("tuesday/a.jpg", "monday")
    detect("monday/a.jpg")
    assert names_in("predictions") == ["a-2.jpg", "a.jpg"]


@pytest.mark.parametrize("name", ["a.jpg", "b.mp4"])
def test_a_blurred_copy_is_kept(name):
    source, saved = f"monday/{name}", Path("predictions", name)
    detect(source)
    detect(source, "--blur")
    assert names_in("predictions") == [name]  # the plain one has given way
    blurred = saved.read_bytes()
    detect(source)
    detect(source, "--blur", "--classes", "1")
    assert "is a blurred copy" in detect(source, "--output", str(saved), status=1).stderr
    assert saved.read_bytes() == blurred
    detect(source, "--force")
    assert saved.read_bytes() != blurred


@pytest.mark.parametrize("name", ["a.jpg", "b.mp4"])
def test_a_named_file_replaces_any_plain_result(name):
    Path(name).touch()  # as from mktemp
    detect(f"monday/{name}", "--output", name)
    first = Path(name).read_bytes()
    detect(f"tuesday/{name}", "--output", name)
    assert Path(name).read_bytes() != first
    assert not list(Path().glob("*-2.*"))


def cut_off(path):
    path.write_bytes(Path("monday/b.mp4").read_bytes()[:900])


def edited(path):
    """With its metadata, as editors keep it."""
    with Image.open(path) as image:
        image.rotate(180).save(path, exif=image.getexif())


def remuxed(path):
    with av.open(str(path)) as source, av.open("copy.mp4", "w") as copy:
        copy.metadata.update(source.metadata)
        stream = copy.add_stream_from_template(source.streams.video[0])
        for packet in [packet for packet in source.demux(video=0) if packet.size][:2]:
            packet.stream = stream
            copy.mux(packet)
    Path("copy.mp4").replace(path)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("b.mp4", cut_off),
        ("b.mp4", remuxed),
        ("a.jpg", edited),
        ("a.jpg", lambda path: path.write_text("notes")),
        ("a.jpg", lambda path: path.chmod(0o444)),
    ],
)
def test_what_cannot_be_shown_to_be_a_result_is_kept(name, change):
    detect(f"monday/{name}")
    change(path := Path("predictions", name))
    before = path.read_bytes()
    detect(f"monday/{name}", "--thresh", "1")
    assert "--force" in detect(f"monday/{name}", "--output", str(path), status=1).stderr
    assert (path.read_bytes(), len(contents())) == (before, 2)


@pytest.mark.parametrize("suffix", [".png", ".webp", ".tif"])
def test_the_mark_leaves_a_picture_sound(suffix):
    detect("monday/a.jpg", "--output", f"out{suffix}")
    with Image.open(f"out{suffix}") as image:
        image.verify()
    assert read_mark(Path(f"out{suffix}"))


def test_pages_are_saved_as_pages():
    first, *others = (Image.fromarray(numbered(number)) for number in range(3))
    first.save("scan.tif", save_all=True, append_images=others)
    for _ in range(2):
        assert "scan.tif, page 3: 0 objects" in detect("scan.tif", "--thresh", "1").stdout
    with Image.open("predictions/scan.tif") as image:
        assert [number_of(np.array(page)) for page in ImageSequence.Iterator(image)] == [0, 1, 2]
    assert names_in("predictions") == ["scan.tif"]


def test_a_picture_that_its_format_cannot_hold_costs_no_other_its_result():
    Image.new("L", (17000, 8)).save("wide.webp", "PNG")
    assert "17000x8" in detect("wide.webp", "monday/a.jpg", status=1).stderr
    assert names_in("predictions") == ["a.jpg"]


@pytest.mark.parametrize(
    "text",
    ['{"source": "my notes"}\n', '[{"frame_id": 1, "by": "me"}]', "a,b\n1,2\n", '{"map50": 1}'],
)
def test_a_users_json_is_kept(text):
    Path("log.json").write_text(text)
    detect("monday/a.jpg", "--json", "log.json", status=1)
    assert Path("log.json").read_text() == text


def test_a_restarted_live_run_adds_to_its_log():
    detect("monday/a.jpg", "--json", "log.json")
    with LiveServer(rate=50) as server:
        detect(server.address, "--json", "log.json", "--max-frames", "7")
        first = Path("log.json").read_text()
        assert "live source" in detect("monday/a.jpg", "--json", "log.json", status=1).stderr
        Path("log.json").write_text(first.rstrip())  # as after a power cut
        detect(server.address, "--json", "log.json", "--max-frames", "3")
    text = Path("log.json").read_text()
    assert text.startswith(first)
    times = [datetime.fromisoformat(json.loads(line)["timestamp"]) for line in text.splitlines()]
    assert (len(times), times) == (10, sorted(times))
    assert timedelta(0) <= datetime.now().astimezone() - times[0] < timedelta(minutes=10)


def test_a_feed_through_a_pipe_is_live():
    write_clip(Path("feed.ts"), map(numbered, range(5)))
    os.mkfifo("pipe")
    for _ in range(2):
        feed = threading.Thread(
            target=Path("pipe").write_bytes, args=[Path("feed.ts").read_bytes()]
        )
        feed.start()
        detect("pipe", "--json", "log.json")
        feed.join()
    assert Path("log.json").read_text().count("timestamp") == 10
    assert names_in("predictions") == ["pipe-2.mp4", "pipe.mp4"]


def test_not_even_force_turns_an_input_into_json():
    before = contents("monday")
    detect("monday", "--json", "monday/b.mp4", "--force", status=1)
    assert contents("monday") == before


def test_a_video_on_a_server_is_no_live_source(file_server):
    for _ in range(2):
        detect(f"{file_server}/monday/b.mp4", "--json", "log.json")
    assert (len(Path("log.json").read_text().splitlines()), len(contents())) == (4, 1)


def test_darknets_demo_keeps_what_it_saw_live():
    Path("net.data").write_text("classes=3")
    with LiveServer(rate=50) as server:
        demo = "detector", "demo", "net.data", *MODEL, server.address, "-time_limit_sec", ".5"
        counts = []
        for flags in (["-prefix", "f", "-out_filename", "live.mkv"], ["-dont_show"]):
            run(*demo, "-json_file_output", "log.json", *flags)
            counts.append(len(json.loads(Path("log.json").read_text())))
        assert 0 < counts[0] < counts[1]
        for flags in (["-prefix", "f"], ["-dont_show", "-out_filename", "live.mkv"]):
            assert "record of a live source" in run(*demo, *flags, status=1).stderr


def test_the_log_of_a_running_process_is_kept():
    with LiveServer(rate=50) as server:
        command = "detect", *MODEL, server.address, "--json", "log.json"
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen([sys.executable, "-m", "cldarknet", *command], **pipes) as other:
            assert other.stdout.readline()
            message = run(*command, "--max-frames", "1", status=1).stderr
            other.terminate()
    assert "log.json is being written by another process" in message


@pytest.mark.parametrize("name", ["metrics.csv", "chart.png"])
@pytest.mark.usefixtures("data_set")
def test_training_keeps_a_users_table_and_chart(name):
    Path("backup").mkdir()
    Path("backup", name).write_text(mine := "step,loss,rate,map50\n1,2,3,\n")
    assert f"shapes_{name}" in run("train", DATA, *NET).stderr
    earlier = contents("backup")
    run("train", DATA, NET[0], "--resume", "--steps", "3")
    assert contents("backup").keys() == earlier.keys()
    assert contents("backup")[f"shapes_{name}"] != earlier[f"shapes_{name}"]
    assert Path("backup", name).read_text() == mine


@pytest.mark.usefixtures("data_set")
def test_resuming_keeps_another_runs_weights():
    for folder, seed in (("backup", "1"), ("other", "2")):
        run("train", DATA, NET[0], "--output", folder, "--seed", seed)
    shutil.copy("other/shapes_final.weights", "backup")
    before = contents("backup")
    resumed = run("train", DATA, NET[0], "--resume", "--steps", "3", status=1)
    assert ("shapes_final.weights exists" in resumed.stderr, contents("backup")) == (True, before)


@pytest.mark.usefixtures("data_set")
@pytest.mark.parametrize("has_hashes", [True, False], ids=["today", "released"])
@pytest.mark.parametrize(("kind", "steps"), [("best", 1), ("best", 3), ("final", 1), ("last", 1)])
@pytest.mark.sweep
def test_resuming_keeps_foreign_weights_of_another_step(kind, steps, has_hashes):
    Trainer(DATA, NET[0], steps=2).run()
    Trainer(DATA, NET[0], steps=steps, seed=2, output="other").run()
    if not has_hashes:
        with np.load("backup/shapes_resume.npz") as stored:
            entries = {key: stored[key] for key in stored if key != "checkpoints"}
        np.savez("backup/shapes_resume.npz", **entries)
    assert Trainer(DATA, NET[0], resume=True, steps=4).step == 2
    shutil.copy(f"other/shapes_{kind}.weights", "backup")
    with pytest.raises(CldarknetError, match=f"shapes_{kind}.weights exists"):
        Trainer(DATA, NET[0], resume=True, steps=4)


@pytest.mark.usefixtures("data_set")
def test_resuming_keeps_a_foreign_run_that_is_further():
    Trainer(DATA, NET[0], steps=2).run()
    Trainer(DATA, NET[0], steps=3, seed=2, output="other").run()
    for path in Path("other").glob("*.weights"):
        shutil.copy(path, "backup")
    with pytest.raises(CldarknetError, match="weights exists"):
        Trainer(DATA, NET[0], resume=True, steps=4)


@pytest.mark.usefixtures("data_set")
def test_a_running_training_keeps_its_files():
    shutil.copy("shapes.cfg", "other.cfg")

    def meanwhile(_):
        earlier = contents("backup")
        with pytest.raises(CldarknetError, match="being written by another process"):
            Trainer(DATA, "shapes.cfg", resume=True, steps=3)
        Trainer(DATA, "other.cfg").run()
        assert contents("backup") | earlier == contents("backup")

    Trainer(DATA, "shapes.cfg", steps=1).run(meanwhile)
    assert {"other_metrics.csv", "other_chart.png"} < contents("backup").keys()


@pytest.mark.usefixtures("data_set")
def test_plots_are_replaced_only_for_the_same_set():
    Path("predictions").mkdir()
    Image.new("L", (4, 4)).save("predictions/confusion.png")
    mine = contents()
    for _ in range(2):
        assert "Saved precision_recall.png and confusion-2.png" in run("map", DATA, *NET).stderr
    shutil.copytree("set", "other")
    assert (
        "precision_recall-2.png and confusion-3.png" in run("map", "other/shapes.data", *NET).stderr
    )
    assert contents() | mine == contents()


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (f"detector test {DATA} {' '.join(NET)} monday/a.jpg", "predictions.jpg"),
        (f"detector calc_anchors {DATA} -width 64 -height 64", "anchors.txt"),
        (f"detector valid {DATA} {' '.join(NET)}", "results/comp4_det_test_red.txt"),
    ],
)
@pytest.mark.usefixtures("data_set")
def test_darknets_fixed_names_replace_only_results(command, name):
    run(*command.split())
    run(*command.replace("monday", "tuesday").split())
    Path(name).write_text("10,14, 23,27")
    assert f"{name} exists" in run(*command.split(), status=1).stderr
    assert Path(name).read_text() == "10,14, 23,27"
    run(*command.split(), "--force")
    assert Path(name).read_bytes() != b"10,14, 23,27"


@pytest.mark.parametrize("force", [[], ["--force"]])
@pytest.mark.usefixtures("data_set")
def test_predictions_never_hide_true_labels(force):
    options = "--save-labels", "--no-save", *force
    shutil.copy("set/images/0-0.png", "monday")
    for source in ("set/images", "monday/0-0.png"):
        result = run("detect", *NET, source, *options, "--output", "set/images", status=1)
        assert "would hide the labels in" in result.stderr
    assert not list(Path("set/images").glob("*.txt"))
    Path("monday/a.xml").write_text("<annotation><object><bndbox/></object></annotation>")
    assert "a.xml" in detect("monday/a.jpg", *options, "--output", "monday", status=1).stderr
    test = "detector", "test", DATA, *NET, "monday/a.jpg", "-save_labels"
    assert "a.xml" in run(*test, *force, status=1).stderr
    assert not Path("monday/a.txt").exists()
    Path("set/labels/0-0.txt").unlink()
    shutil.copy("monday/a.xml", "set/images/0-0.xml")
    into_the_set = "monday/0-0.png", *options, "--output", "set/labels"
    assert "0-0.xml" in run("detect", *NET, *into_the_set, status=1).stderr


@pytest.mark.usefixtures("data_set")
def test_saved_labels_can_be_trained_on():
    named = *NET, "set/shapes.names", "--save-labels"
    run("detect", *named, "monday/b.mp4")
    assert names_in("predictions/b")[6:9] == ["000003.jpg", "000003.txt", "classes.txt"]
    assert number_of(read_image("predictions/b/000003.jpg")) == 3
    run("init", "predictions/b", "--cfg", "shapes.cfg")
    assert Path("my.names").read_text() == "red\nblue\n"

    Path("monday/classes.txt").write_text("cat\ndog\n")
    beside = "monday/a.jpg", "--no-save", "--output", "monday"
    assert "other classes" in run("detect", *named, *beside, status=1).stderr

    others = *NET, "--names", "monday/classes.txt", "--save-labels", *beside[:-1], "set/labels"
    assert "shapes.names has other classes" in run("detect", *others, status=1).stderr

    run("detect", *named, "set/images", "--output", "drawn", "--no-save")
    run("detect", *NET, "set/images", "--output", "drawn")
    assert "boxes drawn" in run("check", "drawn", "shapes.cfg", status=1).stdout


def test_every_writer_goes_through_the_rule():
    """These write only into what an Output has given them, or into temporary files."""
    allowed = {
        "base/output",
        "cli/run/result_files",
        "cli/commands/datasets",
        "compat/opencv/model",
    }
    allowed |= {"formats/darknet/results", "formats/darknet/weights", "train/resume_state"}
    allowed |= {"media/images/writer", "media/video/writer", "evaluation/report/plots"}
    allowed |= {"formats/coco_results"}
    allowed |= {"base/locks"}  # which writes nothing
    package = Path(cldarknet.__file__).parent
    writers = set()
    for path in package.rglob("*.py"):
        for call in ast.walk(ast.parse(path.read_text())):
            if isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute):
                modes = {getattr(one, "value", None) for one in call.args}
                opens = call.func.attr == "open" and modes & {"w", "wb", "w+b", "r+b", "a", "ab"}
                if opens or call.func.attr in (
                    "write_text",
                    "write_bytes",
                    "copyfile",
                    "savez",
                    "savefig",
                ):
                    writers.add(path.relative_to(package).with_suffix("").as_posix())
    assert writers == allowed
