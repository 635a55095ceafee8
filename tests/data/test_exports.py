"""One set, as each labelling tool exports it, gives the same boxes, split and scores."""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest

from cldarknet.data.dataset import SPLITS
from cldarknet.data.reader import read_dataset
from tests.support import exports
from tests.support.builders import write_model
from tests.support.commands import run
from tests.support.exports import LAYOUTS, WITH_SPLITS, boxes_by_name, photos_of, write
from tests.support.shapes import write_pictures, write_set

CFG = "shapes.cfg"


@pytest.fixture
def original(workplace):
    write_set(6, 3)
    write("set/test.txt", "\n".join(map(str, write_pictures("set/images", 2, 2, "set/labels"))))
    write("set/labels/0-1.txt", "")
    write("set/shapes.data", Path("set/shapes.data").read_text() + "test = test.txt")
    return read_dataset("set/shapes.data")


def export(layout, original, top="x"):
    layout(Path(top), photos_of(original), original.names)
    return top


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def assert_same(dataset, original, is_split):
    for name in SPLITS:
        wanted = original.split(name) if is_split else original.examples * (name == "train")
        assert boxes_by_name(dataset, dataset.split(name)) == boxes_by_name(original, wanted)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_export_gives_the_boxes_and_the_split(original, layout):
    before = contents(export(layout, original))
    dataset = read_dataset("x")
    assert (dataset.problems, sorted(dataset.names)) == ([], ["blue", "red"])
    assert_same(dataset, original, layout in WITH_SPLITS)
    for name in SPLITS if layout in WITH_SPLITS else ():
        alone = read_dataset("x", [name])
        assert boxes_by_name(alone, alone.examples) == boxes_by_name(original, original.split(name))
    assert contents("x") == before


@pytest.mark.parametrize(
    "layout",
    [
        one
        if one in (exports.pascal_voc, exports.cvat_coco)
        else pytest.param(one, marks=pytest.mark.sweep)
        for one in LAYOUTS
    ],
)
def test_inits_files_give_the_same_set_from_elsewhere(original, layout, monkeypatch):
    before = contents(export(layout, original))
    run("init", "x", "--cfg", CFG, "--name", "run/my")
    assert contents("x") == before
    monkeypatch.chdir("set")
    dataset = read_dataset("../run/my.data")
    assert not dataset.problems
    assert boxes_by_name(dataset, dataset.examples) == boxes_by_name(original, original.examples)
    assert [len(dataset.split(s)) for s in SPLITS] == (
        [6, 3, 2] if layout in WITH_SPLITS else [8, 3, 0]
    )


def test_every_command_takes_a_coco_file(original):
    export(exports.coco_2017, original)
    for label in Path("set/labels").glob("0-*"):  # other labels, over which the named file counts
        write(f"x/train2017/{label.name}", "0 .5 .5 .2 .2")
    file = "x/annotations/instances_train2017.json"
    assert "4 pictures train and 2 validate" in run("init", file, "--cfg", CFG).stdout
    project = read_dataset("my.data")
    assert boxes_by_name(project, project.examples) == boxes_by_name(original, original.train)
    assert project.category_ids == [3, 10]
    assert "6 pictures: 0 errors, 0 warnings" in run("check", file, CFG).stdout
    assert run("anchors", file, CFG).stdout == run("anchors", "set/shapes.data", CFG).stdout
    for data, folder in ((file, "a"), ("set/shapes.data", "b")):
        run("train", data, CFG, "--steps", "1", "--no-map", "--output", folder)
    trained = (np.fromfile(f"{one}/shapes_final.weights", np.float32, offset=20) for one in "ab")
    assert np.array_equal(*trained)


def test_a_description_may_name_coco_files(original):
    export(exports.coco_2017, original)
    files = [f"x/annotations/instances_{part}2017.json" for part in ("train", "val", "test")]
    write("a.yaml", "train: {}\nval: {}\ntest: {}".format(*files))
    assert_same(read_dataset("a.yaml"), original, is_split=True)
    run("init", "a.yaml", "--cfg", CFG)
    assert Path("my.data").read_text().count("annotations = ") == 3
    assert_same(read_dataset("my.data"), original, is_split=True)


@pytest.mark.parametrize("layout", [exports.roboflow_voc, exports.roboflow_coco])
def test_a_models_own_names_order_the_classes(original, layout):
    """Its weights hold no names, and the labels' own order may be another."""
    photos = photos_of(original)
    for photo in photos:
        photo.objects = [(1 - k, *box) for k, *box in photo.objects]
    layout(Path("x"), photos, ["blue", "red"])
    write_model(Path(), Path(CFG).read_text(), "shapes")
    shutil.copy("set/shapes.names", "shapes.names")
    assert read_dataset("x").names == ["blue", "red"]
    assert_same(dataset := read_dataset("x", cfg=CFG), original, is_split=True)
    assert dataset.names == ["red", "blue"]
    ours, theirs = (
        json.loads(run("map", data, CFG, "shapes.weights", "--no-save", "--json", "-").stdout)
        for data in ("x", "set/shapes.data")
    )
    assert ours["classes"] == theirs["classes"]


def test_vocs_trainval_is_not_also_validated_with(original):
    export(exports.pascal_voc, original)
    Path("x/ImageSets/Main/train.txt").unlink()
    Path("x/ImageSets/Main/cat_train.txt").unlink()
    assert_same(read_dataset("x"), original, is_split=True)
    write("x/ImageSets/Main/val.txt", "1-0\n1-1\n1-2\ngone")
    (problem,) = read_dataset("x").problems
    assert problem.is_error
    assert "1 of the 4 pictures of x/ImageSets/Main/val.txt are not there" in problem.text


@pytest.mark.parametrize("layout", [exports.roboflow_voc, exports.roboflow_coco])
def test_splits_may_use_the_same_names_for_other_pictures(original, layout):
    photos = photos_of(original)
    for photo in photos:
        renamed = Path("renamed", photo.part, photo.path.name.partition("-")[2])
        renamed.parent.mkdir(parents=True, exist_ok=True)
        photo.path = Path(shutil.copy(photo.path, renamed))
    layout(Path("x"), photos, original.names)
    dataset = read_dataset("x")
    ours, theirs = (
        [list(boxes_by_name(one, one.split(name)).values()) for name in SPLITS]
        for one in (dataset, original)
    )
    assert (ours, dataset.problems) == (theirs, [])


def test_bccds_own_xml_gives_its_darknet_labels(shared, workplace):
    original = read_dataset(shared("data/bccd/bccd.data"))
    with tarfile.open(shared("data/bccd/voc-labels.tar.gz")) as archive:
        archive.extractall("x", filter="data")
    shutil.copytree(shared("data/bccd/images"), "x/JPEGImages")
    dataset = read_dataset("x")
    assert (len(dataset.test), sum(len(e.boxes) for e in dataset.examples)) == (72, 4886)
    for name in ("train", "valid"):
        assert boxes_by_name(dataset, dataset.split(name)) == boxes_by_name(
            original, original.split(name)
        )
    assert [p.text.partition(": ")[2] for p in dataset.problems] == [
        "the box has no size, and is left out."
    ] * 2


def test_cocos_own_file_gives_its_darknet_labels(shared):
    original = read_dataset(shared("data/coco-sample/coco.data"), ["valid"])
    dataset = read_dataset(shared("data/coco-sample/instances_val2017_sample.json"))
    theirs = {example.image.name: example.boxes for example in original.examples}
    assert (len(dataset.train), dataset.problems, dataset.category_ids[-1]) == (200, [], 90)
    assert all(np.allclose(e.boxes, theirs[e.image.name], atol=1e-5) for e in dataset.train)
    assert sum(e.objects.rows["is_crowd"].sum() for e in dataset.train) == 21


def test_init_keeps_what_long_lines_hold(original):
    write_pictures("x", 3)
    for label in Path("x").glob("*.txt"):
        write(label, "0 .5 .5 .4 .4 .4 .4 .6 .6")
    write("x/data.yaml", "kpt_shape: [2, 2]")
    run("init", "x", "--cfg", CFG)
    assert [e.objects.keypoints.shape for e in read_dataset("my.data").examples] == [(1, 2, 3)] * 3


def test_a_part_of_an_export_as_data(original):
    export(exports.coco_2017, original)
    dataset = read_dataset("x/val2017")
    assert boxes_by_name(dataset, dataset.examples) == boxes_by_name(original, original.valid)
    assert "holds both the pictures" in run("check", "x/annotations", CFG, status=1).stderr


def test_a_coco_file_takes_its_own_pictures_before_its_neighbours(original):
    export(exports.label_studio_coco, original, "labelled")
    dataset = read_dataset("labelled/result.json")
    assert {example.image.parent for example in dataset.train} == {Path("labelled/images")}
    assert (len(dataset.train), dataset.problems) == (11, [])
