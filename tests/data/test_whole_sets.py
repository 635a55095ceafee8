"""A data set is read whole, or refused; and a run says when it has learnt nothing."""

import re
import shutil
import tarfile
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from cldarknet import Trainer
from cldarknet.data.layout.listing import list_pictures
from cldarknet.data.reader import read_dataset
from cldarknet.formats.data import read_data
from tests.support.builders import write_model
from tests.support.commands import run
from tests.support.shapes import BODY, write_cfg, write_pictures, write_set

DATA, CFG = "set/shapes.data", "shapes.cfg"
VOC = (
    "<annotation><filename>{}</filename><object><name>red</name><bndbox><xmin>4</xmin>"
    "<ymin>4</ymin><xmax>30</xmax><ymax>30</ymax></bndbox></object></annotation>"
)


@pytest.fixture(autouse=True)
def cfg(workplace):
    write_cfg()


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text, "utf-8")


def write_squares(folder, labels, side=16):
    """A picture of noise for each label."""
    generator = np.random.default_rng(0)
    for number, label in enumerate(labels):
        write(f"{folder}/{number}.txt", label)
        pixels = generator.integers(0, 60, (side, side, 3), np.uint8)
        Image.fromarray(pixels).save(f"{folder}/{number}.jpg")


def init(folder="set"):
    """What it said, and the pictures that train and that validate."""
    # Without a device, since measuring one for the estimate would take most of the time.
    said = run("init", folder, "--cfg", CFG, "--force", "--device", "absent").stderr
    said = said.partition("Warning: the time of training cannot be estimated")[0]
    data = read_data("my.data")
    return said, *(list_pictures(data, places).pictures for places in (data.train, data.valid))


def folders_of(pictures):
    return Counter(picture.parent.relative_to("set").as_posix() for picture in pictures)


def fill(counts):
    for seed, (folder, count) in enumerate(counts.items()):
        write_pictures(f"set/{folder}", count, seed)


@pytest.mark.parametrize(
    "counts",
    [
        {"bus": 6, "car": 7, "train": 10},
        {"train": 5, "valid": 5, "test": 5},
        {"backup": 5, "predictions": 5, "car": 5},
    ],
)
def test_folders_named_after_classes_are_all_used(counts):
    fill(counts)
    write("set/classes.txt", "\n".join(counts))
    said, train, valid = init()
    assert folders_of(train + valid) == counts
    assert len(folders_of(valid)) > 1
    assert "left out" not in said


@pytest.mark.parametrize(
    ("train", "valid"),
    [
        ({"train": 10, "train2": 13}, {"valid": 4}),
        ({"Train": 2, "night": 3, "train_extra": 1}, {"val": 2, "val2": 1}),
        ({"train2017": 2, "rome": 3, "val_gardena": 2}, {"val_2020": 2}),
        ({"training_set": 2, "rome": 3}, {"Validation Images (2)": 2}),
        ({"train_day": 2, "rome": 3}, {"val_day": 2}),
        ({"train": 2}, {"val_night": 2}),
        ({"a/train": 2, "b/c/train": 3}, {"a/valid": 1, "b/c/val": 2}),
        ({"train/train": 2, "train/bus": 3}, {"test/train": 1, "test/bus": 2}),
        ({"train/train": 2, "bus/train": 3}, {"train/valid": 1, "bus/valid": 2}),
    ],
)
def test_every_folder_of_a_split_set_is_used(train, valid):
    fill(train | valid)
    write("set/classes.txt", "bus\ntrain")
    said, *parts = init()
    assert list(map(folders_of, parts)) == [train, valid]
    assert "Warning" not in said


def test_what_is_left_out_is_named():
    fill({"train": 3, "valid": 2, "test": 4, "more": 5, "train/backup": 1, "train/.old": 2})
    write("set/data.yaml", "train: train\nval: valid\nnames: [a, b]")
    Path("set/train/0-0.png").rename("set/train/0-0.dng")
    said, train, valid = init()
    assert (len(train), len(valid)) == (2, 2)
    assert len(read_dataset("my.data").test) == 4
    assert "labelled pictures are left out: 5 in set/more." in said
    assert "without a picture of a known kind are left out: 1 in set/train." in said
    skipped = "left out: 2 in set/train/.old, 1 in set/train/backup."
    assert skipped in said
    assert skipped in run("anchors", "set/data.yaml", CFG).stderr


def test_a_second_init_finds_new_pictures(monkeypatch):
    fill({"a": 5})
    shutil.copy(CFG, "set")
    monkeypatch.chdir("set")
    init(".")
    write_pictures("b", 5, 1)
    _, train, valid = init(".")
    assert (len(train), len(valid)) == (8, 2)


@pytest.mark.parametrize("place", ["top/insects", "top"])
def test_a_nested_export_keeps_its_split_and_names(place):
    for seed, part in enumerate(("train", "valid")):
        write_pictures(f"top/insects/{part}/images", 4 - seed, seed, f"top/insects/{part}/labels")
    write(f"{place}/data.yaml", "train: ../train/images\nval: ../valid/images\nnames: [ant, bee]")
    said, train, valid = init("top")
    assert [[p.parts[2] for p in part] for part in (train, valid)] == [["train"] * 4, ["valid"] * 3]
    assert (read_data("my.data").names, said) == (["ant", "bee"], "")


@pytest.mark.parametrize("options", [(), ("--names", "own.names")])
def test_exports_with_different_names_are_not_pooled(options):
    write("own.names", "ant\nbee")
    for name, names in (("a", "[ant, bee]"), ("b", "[bee, ant]")):
        fill({f"{name}/train": 2})
        write(f"set/{name}/data.yaml", f"train: train\nnames: {names}")
    assert "different class names" in run("init", "set", "--cfg", CFG, *options, status=1).stderr


@pytest.mark.parametrize("command", ["init set", "check set", "check", "train", "map"])
@pytest.mark.parametrize("file", ["classes.txt", "images/_darknet.labels", "labels/obj.names"])
def test_a_folder_with_other_names_is_refused(command, file):
    for seed, part in enumerate(("train", "train2")):
        write_pictures(f"set/{part}/images", 3, seed, f"set/{part}/labels")
    folders = "[train/images, train2/images]"
    write("set/data.yaml", f"train: {folders}\nval: {folders}\nnames: [cat, dog]")
    write(f"set/train2/{file}", "dog\ncat")
    write_model(Path(), Path(CFG).read_text(), "shapes")
    rest = {
        "init set": f"--cfg {CFG}",
        "check set": CFG,
        "map": f"set/data.yaml {CFG} shapes.weights",
    }
    said = run(*f"{command} {rest.get(command, f'set/data.yaml {CFG}')}".split(), status=1).output
    assert said.count("class 0 is 'dog' in ") == 1
    assert f"set/train2/{file}, but 'cat' in set/data.yaml" in said


@pytest.mark.parametrize("other", ["sofa", "0\n1", "Couch\nteddy_bear"])
@pytest.mark.parametrize("file", ["data.yaml", "a/classes.txt"])
def test_lists_of_names_that_do_not_conflict(other, file):
    fill({"a": 3, "b": 3})
    is_yaml = file == "data.yaml"
    write(
        f"set/{file}", "train: [a, b]\nnames: [sofa, teddy bear]" if is_yaml else "sofa\nteddy bear"
    )
    write("set/b/classes.txt", other)
    init()
    assert read_data("my.data").names == ["sofa", "teddy bear"]
    assert "0 errors" in run("check", "my.data", CFG).stdout


def test_a_models_names_may_lie_beside_the_pictures():
    write_set(4)
    write("set/images/coco.names", "person\nblue\nred\ncar")
    assert "0 errors, 0 warnings" in run("check", DATA, CFG).stdout


def test_given_names_settle_it_only_if_the_folders_agree():
    fill({"train": 3, "valid": 3})
    write("given.names", "Katze\nHund")
    for part in ("train", "valid"):
        write(f"set/{part}/classes.txt", "cat\ndog")
    command = "init", "set", "--cfg", CFG, "--names", "given.names", "--force"
    run(*command)
    assert "0 errors, 0 warnings" in run("check", "my.data", CFG).stdout
    write("set/valid/classes.txt", "dog\ncat")
    clash = "'dog' in set/valid/classes.txt, but 'cat' in set/train/classes.txt"
    assert clash in run(*command, status=1).stderr
    assert clash in run("train", "my.data", CFG, status=1).stderr


@pytest.mark.parametrize(
    "folders",
    ["beaker flask test_tubes train_cars", "rome paris val_gardena", "test_tubes train_cars"],
)
def test_ordinary_folders_are_no_split(folders):
    fill(counts := dict.fromkeys(folders.split(), 5))
    assert "a fifth is held back" in run("init", "set", "--cfg", CFG).stdout
    _, train, valid = init()
    assert (folders_of(train + valid), len(valid)) == (counts, len(counts))


def test_a_yaml_may_list_pictures():
    names = [path.name for path in write_pictures("set", 6)]
    write("set/data.yaml", f"train: {names[:4]}\nval: {names[4:]}\nnames: [a, b]")
    assert "6 pictures: 0 errors, 0 warnings" in run("check", "set/data.yaml", CFG).stdout
    for given in ("set", "set/data.yaml"):
        _, *parts = init(given)
        assert [[path.name for path in part] for part in parts] == [names[:4], names[4:]]


@pytest.mark.parametrize("file", ["classes.txt", "obj.names"])
def test_numbers_are_names_too(file):
    write_squares("set", [f"{k % 3} .5 .5 .4 .4" for k in range(6)])
    write(f"set/{file}", "5\n10\n20\n")
    init()
    assert read_data("my.data").names == ["5", "10", "20"]


def test_the_split_serves_every_class():
    classes = [*range(8), *np.repeat(range(8, 20), 5), *[20] * 32]
    write_squares("set", [f"{k} .5 .5 .4 .4" for k in classes])
    _, *parts = init()
    trained, validated = ({classes[int(path.stem)] for path in part} for part in parts)
    assert (trained, validated, len(parts[1])) == (set(range(21)), set(range(8, 21)), 20)


def test_a_class_that_cannot_be_served_is_named():
    # Each picture of class 0 is the only one of another class.
    shared = [f"0 .3 .3 .2 .2\n{k} .7 .7 .2 .2" for k in range(1, 6)]
    write_squares("set", [*shared, *["6 .5 .5 .4 .4"] * 5])
    write("set/classes.txt", "\n".join(f"c{k}" for k in range(7)))
    said, _, valid = init()
    assert "1 of 7 classes have no picture to validate: 'c0'." in said
    assert min(int(path.stem) for path in valid) >= 5


@pytest.mark.parametrize(
    ("names", "save"),
    [
        (["{}.png", "{} (1).png", "{} (2).png"], lambda image, path, _: image.save(path)),
        (
            [f"{{}}_jpg.rf.{digit * 32}.jpg" for digit in "a7"],
            lambda image, path, k: image.rotate(180 * k).point(lambda v: v // (k + 1)).save(path),
        ),
        (
            ["{}.png", "{}-x.jpg"],
            lambda image, path, k: image.resize((96 << k, 80 << k)).save(path),
        ),
    ],
    ids=["same bytes", "Roboflow", "saved again"],
)
def test_copies_stay_on_one_side(names, save):
    for number, source in enumerate(write_pictures("originals", 20)):
        for k, name in enumerate(names):
            path = Path("set", name.format(f"p{number:02}"))
            write(path.with_suffix(".txt"), source.with_suffix(".txt").read_text())
            with Image.open(source) as image:
                save(image, path, k)
    _, train, valid = init()
    trained, validated = ({path.name[:3] for path in part} for part in (train, valid))
    assert (len(trained), len(validated), len(train + valid)) == (16, 4, 20 * len(names))
    write("my.valid.txt", "\n".join(map(str, [*valid, train[0]])))
    write("my.train.txt", "\n".join(map(str, train[1:])))
    assert "1 picture is in both train and valid" in run("check", "my.data", CFG).stdout


@pytest.mark.parametrize(
    ("names", "flips"),
    [
        ("left,right,stop", False),
        ("turn_left,turn_right,stop", False),
        ("LeftHand,RightHand,foot", False),
        ("noleftturn,norightturn", False),
        ("keep right,stop", False),
        ("kidney_L,kidney_R", False),
        ("b,d,o", False),
        ("左转,右转", False),
        ("clockwise,counter-clockwise", False),
        ("cat,dog", True),
        ("copyright,leftovers,right whale,traffic light", True),
    ],
)
def test_init_mirrors_only_what_stays_the_same(names, flips):
    fill({"a": 3})
    write("set/classes.txt", names.replace(",", "\n"))
    init()
    assert ("flip=0" not in Path("my.cfg").read_text()) == flips


def test_training_does_not_mirror_left_into_right(caplog):
    def weights(net, names):
        write_cfg(net)
        write("set/shapes.names", names)
        return Trainer(DATA, CFG, steps=2, force=True).run().read_bytes()

    write_set()
    plain, mirrored = weights("flip=0", "a\nb"), weights("", "a\nb")
    assert weights("", "left\nright") == plain != mirrored
    assert "flip" not in caplog.text
    assert weights("flip=1", "left\nright") == mirrored
    assert "changes the class 'left'. Set flip=0" in caplog.text


READERS = [
    f"train {DATA} {CFG} --steps 1",
    f"map {DATA} {CFG} shapes.weights",
    f"check {DATA} {CFG}",
    f"init set --cfg {CFG}",
    f"anchors {DATA} {CFG}",
    f"detector train {DATA} {CFG}",
    f"detector map {DATA} {CFG} shapes.weights",
    f"detector calc_anchors {DATA} -width 64 -height 64",
]


@pytest.mark.parametrize("command", READERS)
def test_predictions_do_not_hide_true_labels(command):
    write_set()
    write_model(Path(), Path(CFG).read_text(), "shapes")
    for stem in ("0-1", "1-1"):
        write(f"set/images/{stem}.txt", "0 .5 .5 .2 .2\n")
    said = run(*command.split(), status=1).output
    assert re.search(r"two label files that differ: set/images/(.-1).txt and \S*labels/\1", said)


def test_two_label_files_may_agree():
    write_set()
    rows = np.loadtxt("set/labels/0-1.txt")[::-1]
    np.savetxt("set/images/0-1.txt", rows, "%.4f")
    assert "0 errors, 0 warnings" in run("check", DATA, CFG).stdout


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("images/0-3.png.txt", "0 .5 .5 .2 .2"),
        ("annotations/0-3.txt", "0 .5 .5 .2 .2"),
        ("images/_annotations.csv", "filename,class,xmin,ymin,xmax,ymax\n0-3.png,red,1,2,3,4"),
        ("boxes.csv", "images/0-3.png,1,2,30,40,red"),
        ("cvat.xml", '<annotations><image name="0-3.png"><box xtl="1"/></image></annotations>'),
    ],
    ids=lambda value: value[:16],
)
def test_labels_that_are_not_read_stop_training(file, text):
    write_set(8)
    for number in range(2, 8):
        Path(f"set/labels/0-{number}.txt").unlink()
    write(f"set/{file}", text)
    said = run("train", DATA, CFG, "--steps", "1", status=1).stderr
    assert re.search(f"0-3.png has .*labels in set/{file}, which is not read", said)


def test_labels_may_be_in_a_file_too_large_to_look_into():
    write_set(8)
    Path("set/labels/0-3.txt").unlink()
    with Path("set/instances.json").open("wb") as file:
        file.truncate(2**27)
    assert "only in set/instances.json" in run("anchors", DATA, CFG, status=1).stderr


def test_background_pictures_may_have_other_files():
    write_set(8)
    Path("set/labels/0-3.txt").unlink()
    write("set/Annotations/0-3.xml", "<camera><filename>0-3.png</filename></camera>")
    write("set/images/0-3.png.json", '{"title": "0-3.png", "geoData": {"latitude": 1.5}}')
    write("set/photos.csv", "name,iso,day,width,height\n0-3.png,100,4,96,80")
    assert "1 of 8 pictures" in run("anchors", DATA, CFG).stderr


@pytest.mark.parametrize(
    ("cause", "lowest", "columns"),
    [
        (None, 0, lambda x, y, w, h: (x + w / 2, y + h / 2, w, h)),
        (None, 0, lambda x, y, w, h: (0.4 + x / 4, 0.4 + y / 4, 0.7 + w, 0.7 + h)),  # close-ups
        (None, 0, lambda x, y, w, h: (1.5 * x, 1.5 * y, w, h)),  # not clipped
        ("corners", 0, lambda x, y, w, h: (x, y, x + w, y + h)),
        ("corners", 14, lambda x, y, w, h: (x, y, x + w, y + h)),
        ("the top left corner and the size", 0, lambda x, y, w, h: (x, y, w, h)),
        ("left, right, top and bottom", 0, lambda x, y, w, h: (x, x + w, y, y + h)),
        ("size and then centre", 0, lambda x, y, w, h: (w, h, x + w / 2, y + h / 2)),
        ("fractions that were divided", 0, lambda *box: np.divide(box, 64)),
    ],
)
def test_other_coordinates_are_told_from_the_whole_set(cause, lowest, columns):
    generator = np.random.default_rng(0)
    corner, size = generator.integers(lowest, 42, (2, 200)), generator.integers(8, 13, (2, 200))
    rows = np.column_stack(columns(*corner / 64, *size / 64))
    write_squares("set", [f"0 {' '.join(map(str, row))}" for row in rows], side=4)
    write("a.data", "train = set")
    if cause is None:
        assert "look like" not in run("anchors", "a.data", CFG).stderr
    else:
        assert f"look like {cause}" in run("train", "a.data", CFG, "--steps", "1", status=1).stderr


def test_published_sets_draw_nothing(shared):
    with tarfile.open(shared("data/voc/voc-valid.tar")) as archive:
        archive.extractall(filter="data")
    for path in (
        shared("data/bccd/bccd.data"),
        shared("data/coco-sample/coco.data"),
        "voc/voc.data",
    ):
        assert not read_dataset(path, ["valid"]).problems


def test_labels_that_may_count_from_one():
    write_squares("set", [f"{1 + k % 2} .5 .5 .4 .4" for k in range(4)])
    write("set/classes.txt", "ant\nbee\nfly")
    assert "has no box. Do the labels count from 1?" in run("check", "set", CFG).stdout


def test_init_and_check_do_not_send_each_other_in_a_circle():
    write_squares("my set", ["0 48 40 20 20"] * 12)
    said = run("init", "my set", "--cfg", CFG, status=1).stderr
    assert "`cldarknet check 'my set'` lists all" in said
    listed = run("check", "my set", CFG, status=1).output
    assert (listed.count("in pixels"), "init" in listed) == (12, False)


def test_boxes_under_a_pixel_and_a_run_that_learnt_nothing():
    write_squares("set", [f"0 .{k + 1} .5 {10 / 1280} {10 / 1280}" for k in range(8)])
    write("set/classes.txt", "a\nb")
    small = "8 of 8 boxes are under a pixel wide or high at the network's size, 64x64"
    assert small in init()[0]
    assert small in run("check", "my.data", CFG).stdout
    result = run("train", "my.data", CFG, "--steps", "3")
    before, after = result.stderr.split("nothing was learnt")
    assert small in before
    assert "boxes are under a pixel" in after
    assert "A larger size would help" in after
    assert "The best score is 0.0000. The weights are" in result.stdout


def test_a_run_without_scores_says_that_it_learnt_nothing(caplog):
    write_set()
    write_cfg("learning_rate=0 max_batches=2")
    Trainer(DATA, CFG, evaluate=False, output="python").run()
    assert re.search("nothing was learnt: even on training .* rate was 0", caplog.text)
    assert "nothing was learnt" in run("detector", "train", DATA, CFG).stderr
    assert "The best score is 0.0" in run("detector", "train", DATA, CFG, "-map", "--force").stderr


def test_a_classifier_that_guesses_says_so():
    for seed, name in enumerate(("cat", "dog")):
        for path in write_pictures("cats_and_dogs", 2, seed):
            path.rename(path.with_stem(f"{name}.{path.stem}"))
    write("a.labels", "cat\ndog")
    write("a.data", "train = cats_and_dogs\nvalid = cats_and_dogs\nlabels = a.labels")
    write_cfg(
        "learning_rate=0 max_batches=1", layers=f"{BODY} | conv filters=2 | avgpool | softmax"
    )
    said = run("classifier", "train", "a.data", CFG, "-topk").stderr
    assert "nothing was learnt: the best score is 0.5000, no better than chance" in said


def test_no_box_of_a_crowd_is_dropped():
    crowd = "\n".join(f"0 {k % 15 / 16 + 0.05} {k // 15 / 16 + 0.05} .05 .05" for k in range(210))
    write_squares("set", [crowd] * 3)
    write("set/classes.txt", "a\nb")
    init()
    assert "max=210" in Path("my.cfg").read_text()
    assert "2 pictures have more than 200 boxes" in run("check", "my.data", CFG).stdout
