"""Sets in which two files, or two readings of one, would give other labels."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from cldarknet.data.reader import read_dataset
from cldarknet.formats.annotations.rle import Rle
from tests.support import exports
from tests.support.commands import run
from tests.support.exports import coco, labelme, photos_of, voc, write
from tests.support.shapes import write_cfg, write_pictures

NAMES = ["red", "blue"]


@pytest.fixture
def photos(workplace):
    """Those of a model's draft, in d/."""
    paths = write_pictures("d", 4)
    write("d/classes.txt", "\n".join(NAMES))
    write("d/obj.train.txt", "\n".join(path.name for path in paths))
    write_cfg()
    return photos_of(read_dataset("d"))


def said(source, is_error=True):
    problems = dict.fromkeys(read_dataset(source).problems)
    return [problem.text for problem in problems if problem.is_error == is_error]


def as_voc(photos, names):
    for photo in photos:
        write(f"d/Annotations/{photo.path.stem}.xml", voc(photo, names))


def as_labelme(photos, names):
    for photo in photos:
        write(photo.path.with_suffix(".json"), labelme(photo, names))


def as_coco(photos, names):
    write("d/annotations/instances_default.json", coco(photos, names, range(1, 9)))


def as_cvats_text(photos, _):
    for photo in photos:
        write(f"d/obj_train_data/{photo.path.stem}.txt", exports.yolo_polygons(photo))


CORRECTIONS = {
    "deleted": lambda rows: rows[1:],
    "added": lambda rows: [*rows, [0, 1, 1, 9, 9]],
    "renamed": lambda rows: [[1 - rows[0][0], *rows[0][1:]], *rows[1:]],
    "moved": lambda rows: [[*rows[0][:4], rows[0][4] - 4], *rows[1:]],
}


@pytest.mark.parametrize("export", [as_voc, as_labelme, as_coco, as_cvats_text])
def test_a_correction_in_another_format_is_not_passed_over(photos, export):
    rounded = [replace(p, objects=[[*row[:4], row[4] - 1] for row in p.objects]) for p in photos]
    export(rounded, NAMES)
    assert said("d") == []
    for correct in CORRECTIONS.values():
        export([replace(photos[0], objects=correct(photos[0].objects)), *photos[1:]], NAMES)
        [error] = said("d")
        assert f"has other boxes or classes in {Path('d/0-0.txt')} and d" in error


def test_a_conversion_may_leave_out_difficult_objects_and_whole_classes(photos):
    more = replace(photos[0], objects=[[0, 1, 1, 9, 9], *photos[0].objects, [2, 3, 3, 9, 9]])
    as_voc([more, *photos[1:]], [*NAMES, "green"])
    file = Path("d/Annotations/0-0.xml")
    file.write_text(file.read_text().replace("<difficult>0", "<difficult>1", 1))
    assert said("d") == []
    assert "label 'green', but" in said("d", is_error=False)[0]


def test_a_set_of_poses_may_leave_out_objects_without_keypoints(photos):
    as_coco(photos[:1], NAMES)
    write("d/data.yaml", "kpt_shape: [1, 3]")
    write("d/0-0.txt", Path("d/0-0.txt").read_text().split("\n")[0] + " 0.3 0.5 2")
    assert said("d") == []


def test_classes_in_other_words_are_compared_by_their_boxes(photos):
    as_voc(photos, ["rot", "blau"])
    assert said("d") == []
    as_voc([replace(photos[0], objects=CORRECTIONS["added"](photos[0].objects))], ["rot", "blau"])
    assert "other boxes" in said("d")[0]


def test_a_coco_file_that_is_named_counts_alone(photos):
    as_coco([replace(photo, objects=photo.objects[:1]) for photo in photos], NAMES)
    dataset = read_dataset("d/annotations/instances_default.json")
    assert (dataset.problems, [len(one.boxes) for one in dataset.train]) == ([], [1] * 4)


def test_a_draft_does_not_train_beside_its_export(photos):
    exports.cvat_coco(Path("d"), photos, NAMES)
    assert any("is a model's draft" in error for error in said("d"))


def test_an_export_without_pictures_says_where_they_go(photos):
    as_cvats_text(photos, NAMES)
    write("d/train.txt", "\n".join(f"data/obj_train_data/{p.path.name}" for p in photos))
    [warning] = said("d", is_error=False)
    assert f"Move the pictures into {Path('d/obj_train_data')}" in warning
    for photo in photos:
        shutil.move(photo.path, "d/obj_train_data")
    assert said("d") == []


def test_training_refuses_an_order_that_the_cfgs_names_contradict(photos):
    write("shapes.names", "Blue\nRed")
    for command in ("train", "check"):
        output = " ".join(run(command, "d", "shapes.cfg", status=1).output.split())
        assert "is class 0 in shapes.names, but class 1 in" in output


@pytest.mark.parametrize(("is_cvats", "boxes"), [(True, 2), (False, 1)])
def test_only_cvats_masks_are_no_crowds(photos, is_cvats, boxes):
    content = coco(photos[:1], NAMES, [1, 2])
    mask = {"counts": Rle.of(np.ones((80, 96), bool)).counts.tolist(), "size": [80, 96]}
    content["licenses"] = [{"name": "" if is_cvats else "CC BY", "id": 0, "url": ""}]
    content["annotations"][0] |= {"iscrowd": 1, "segmentation": mask}
    write("d/a.json", content)
    assert len(read_dataset("d/a.json").train[0].boxes) == boxes
    content["annotations"][1] |= {"iscrowd": 1, "segmentation": mask}
    write("d/a.json", content)
    assert ["set `iscrowd` to 0" in error for error in said("d/a.json")] == [True] * (not is_cvats)


@pytest.mark.parametrize("other", ["images", "train"])
def test_test_pictures_never_train_and_stay_the_test(workplace, other):
    write_cfg()
    trained, tested = write_pictures(f"x/{other}", 4), write_pictures("x/test", 2, 1)
    run("init", "x", "--cfg", "shapes.cfg")
    for source in ("x", "my.data"):
        assert [one.image for one in read_dataset(source).train] == trained
        assert [one.image for one in read_dataset(source, ["test"]).test] == tested
    assert "in both" not in run("check", "my.data", "my.cfg").output


def test_test_pictures_without_labels_are_no_background(workplace):
    trained = write_pictures("x/photos", 2)
    write_pictures("x/test", 2, 1, labels="elsewhere")
    assert [one.image for one in read_dataset("x").train] == trained


@pytest.mark.parametrize("ending", ["0.91 1", "0.91 0", "0.91 17", "2 0.91"])
def test_a_box_with_a_score_and_an_id_is_no_triangle(photos, ending):
    write("d/0-0.txt", f"0 0.5 0.5 0.2 0.2 {ending}")
    assert "a score and an id" in said("d")[0]
    write("d/0-0.txt", "0 0.5 0.5 0.2 0.2 0.91 0.3")
    assert said("d") == []


def test_label_studios_own_copies_of_the_pictures_do_not_count(photos):
    exports.label_studio_coco(Path("x"), photos, NAMES)
    write("x/result.json", coco(photos, NAMES, [0, 1], "../d/{}"))
    for source in ("x", "x/result.json"):
        dataset = read_dataset(source)
        assert dataset.problems == []
        assert {(one.image.parent, len(one.boxes)) for one in dataset.train} == {
            (Path("x/images"), 2)
        }


def test_a_coco_file_that_is_out_of_reach_is_not_called_another_format(photos):
    exports.cvat_coco(Path("x"), photos, NAMES)
    assert "Give that file as DATA" in said("x/images/Train")[0]


def test_a_folder_without_a_description_is_called_by_its_own_name(photos):
    write("d/classes.txt", "left\nright")
    assert "no class of d is one of" in run("map", "d", status=1).stderr


def test_labelmes_xml_gets_one_error(photos):
    points = "<object><name>red</name><polygon><pt><x>1</x><y>2</y></pt></polygon></object>"
    for photo in photos:
        photo.path.with_suffix(".txt").unlink()
        write(photo.path.with_suffix(".xml"), f"<annotation><imagesize/>{points}</annotation>")
    [error] = said("d")
    assert "CVAT exports as `LabelMe`" in error


def test_a_stated_size_of_one_pixel_does_not_mean_fractions(photos):
    Path("d/a.json").write_text(
        json.dumps(coco([replace(photo, size=(1, 1)) for photo in photos], NAMES, [1, 2]))
    )
    assert [p.objects for p in photos_of(read_dataset("d/a.json"))] == [p.objects for p in photos]
