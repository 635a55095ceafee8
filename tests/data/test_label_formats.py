"""What each format of labels can say, and how each is got wrong."""

import base64
import io
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps
from pycocotools import mask as coco_masks

from cldarknet import CldarknetError
from cldarknet.data.reader import read_dataset
from tests.support import exports
from tests.support.exports import Photo, write

SIZE, BOX = (100, 60), [10, 20, 30, 15]


@pytest.fixture(autouse=True)
def picture(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("set").mkdir()
    Image.new("RGB", SIZE).save("set/a.jpg")


def read(**options):
    dataset = read_dataset("set", **options)
    dataset.stop_at_errors()
    return dataset


def objects(**options):
    return read(**options).train[0].objects


def write_coco(*annotations, size=SIZE, **others):
    content = exports.coco([Photo(Path("a.jpg"), "", size, [])], ["cat", "dog"], [2, 90])
    usual = {"image_id": 0, "category_id": 90, "bbox": BOX}
    content["annotations"] = [usual | {"id": 41 + k} | one for k, one in enumerate(annotations)]
    write("set/labels.json", content | others)


def write_voc(*changes, size=SIZE, box=(10, 20, 40, 35), name="a"):
    text = exports.voc(Photo(Path("a.jpg"), "", size, [(0, *box)]), ["cat"])
    write(f"set/{name}.xml", text.replace(*changes) if changes else text)


def write_labelme(*shapes, size=SIZE):
    shapes = [{"label": "cat", "shape_type": "rectangle"} | shape for shape in shapes]
    write("set/a.json", {"shapes": shapes, "imageWidth": size[0], "imageHeight": size[1]})


def test_crowds_and_difficult_objects_are_kept_but_not_trained_on():
    mask = np.zeros(SIZE[::-1], np.uint8, order="F")
    mask[5:50, 40:70] = mask[1, 3] = 1
    packed = coco_masks.encode(mask)
    packed["counts"] = packed["counts"].decode()
    write_coco(
        {"segmentation": [[10, 20, 40, 20, 25, 35]], "area": 7, "keypoints": [12, 22, 2, 0, 0, 0]},
        {"iscrowd": 1, "segmentation": packed, "bbox": []},
        {"ignore": 1, "category_id": "2"},
    )
    dataset = read()
    (example,), rows = dataset.train, dataset.train[0].objects.rows
    assert (dataset.names, dataset.category_ids, example.image_id) == (["cat", "dog"], [2, 90], 0)
    assert np.allclose(example.boxes, [[1, 0.25, 27.5 / 60, 0.3, 0.25]])
    assert example.difficult[:, 0].tolist() == [0]
    assert (rows["is_crowd"].tolist(), rows["area"].tolist()) == ([0, 1, 0], [7, mask.sum(), 450])
    assert rows["box"][1].tolist() == coco_masks.toBbox(packed).tolist()
    assert np.array_equal(example.objects.outlines[1].mask(), mask)
    assert example.objects.outlines[0][0].tolist() == [[10, 20], [40, 20], [25, 35]]
    assert example.objects.keypoints[0].tolist() == [[12, 22, 2], [0, 0, 0]]


def test_vocs_difficult_objects_and_parts():
    part = "<part><name>head</name><bndbox><xmin>1</xmin></bndbox></part>"
    write_voc("<difficult>0</difficult>", f"<difficult>1</difficult>{part}")
    dataset = read()
    assert (dataset.names, len(dataset.train[0].boxes)) == (["cat"], 0)
    assert np.allclose(dataset.train[0].difficult, [[0, 0.25, 27.5 / 60, 0.3, 0.25]])


def test_labelmes_shapes():
    patch = io.BytesIO()
    Image.new("L", (3, 2), 255).save(patch, "PNG")
    write_labelme(
        {"shape_type": "circle", "points": [[50, 30], [53, 34]]},
        {"shape_type": "polygon", "group_id": 1, "points": [[0, 0], [9, 0], [0, 9]]},
        {"shape_type": "point", "points": [[5, 5]]},
        {"shape_type": "polygon", "group_id": 1, "points": [[20, 20], [29, 20], [20, 29]]},
        {
            "shape_type": "mask",
            "points": [[7, 8], [9, 9]],
            "mask": base64.b64encode(patch.getvalue()).decode(),
        },
    )
    dataset = read()
    boxes = dataset.train[0].objects.rows["box"]
    assert np.allclose(boxes, [[45, 25, 10, 10], [0, 0, 29, 29], [7, 8, 3, 2]])
    assert [p.text for p in dataset.problems] == [
        "set/a.json, shape 3: a point is no object, and is left out."
    ]


def test_a_box_that_cvat_has_rotated():
    write_coco({"attributes": {"rotation": 90.0}})
    assert np.allclose(objects().rows["box"], [[17.5, 12.5, 15, 30]])
    assert np.allclose(objects().corners[0, 0], [32.5, 12.5])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (
            lambda: write_coco({}, {"category_id": 3}),
            "labels.json, annotation 42: its `category_id`, 3",
        ),
        (lambda: write_coco({}, {"image_id": 5}), "labels.json, annotation 42: its `image_id`, 5"),
        (lambda: write_coco({"bbox": [1, 2, 3]}), "annotation 41: `bbox` must hold four"),
        (lambda: write_coco({"bbox": [1, 2, "3,5", 4]}), "annotation 41: `bbox` holds '3,5'"),
        (lambda: write_coco({"bbox": [1, 2, float("nan"), 4]}), "annotation 41: `bbox` holds nan"),
        (lambda: write_coco({"bbox": [9, 9, -3, 4]}), "annotation 41: its `bbox` has a negative"),
        (
            lambda: write_coco({"bbox": [0.1, 0.2, 0.3, 0.4]}),
            "annotation 41: the box seems to be in fractions",
        ),
        (
            lambda: write_coco({"bbox": [200, 2, 3, 4]}),
            "annotation 41: the box is outside set/a.jpg",
        ),
        (
            lambda: write_coco(*({"bbox": [k, 9, k + 9, 20 + k % 7]} for k in range(0, 90, 5))),
            "look like corners",
        ),
        (
            lambda: write_coco(*({"bbox": [k, 30, 20, 10]} for k in range(10, 91))),
            "look like centres",
        ),
        (lambda: write_coco({"segmentation": {"size": [2, 2], "counts": [9]}}), "do not add up"),
        (
            lambda: write("set/labels.json", '{"images": [{"id": 1,'),
            "labels.json, line 1, column 22",
        ),
        (lambda: write_voc(">40<", ">4<"), "a.xml, line 4: the box ends before it starts"),
        (lambda: write_voc(">40<", ">40,5<"), "a.xml, line 9: '40,5' is not a number"),
        (lambda: write_voc("<name>cat</name>", ""), "a.xml, line 4: <object> has no <name>"),
        (lambda: write_voc("</annotation>", ""), "a.xml is not whole"),
        (
            lambda: (write_voc(), write("set/classes.txt", "cats")),
            "line 4: there is no class 'cat' in set/classes.txt",
        ),
        (
            lambda: (write_voc(), write_labelme({"points": [[1, 1], [9, 9]]})),
            "two label files that differ",
        ),
        (
            lambda: write_labelme({"points": [[1, 1]]}),
            "a.json, shape 1: a rectangle needs 2 points",
        ),
        (
            lambda: write_labelme({"points": [[1, 1], [5, 5]], "label": ""}),
            "shape 1: it has no class name",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_problem_is_named_with_its_file_and_object(spoil, message):
    spoil()
    with pytest.raises(CldarknetError) as caught:
        read()
    assert message in str(caught.value)


@pytest.mark.parametrize("entity", ['"cat"', 'SYSTEM "secret.txt"'])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_entities_are_not_expanded(entity, encoding):
    write("secret.txt", "swordfish")
    write_voc(">cat<", ">&e;<")
    text = f"<!DOCTYPE annotation [<!ENTITY e {entity}>]>{Path('set/a.xml').read_text()}"
    Path("set/a.xml").write_text(text, encoding)
    with pytest.raises(CldarknetError, match=r"a\.xml has a DOCTYPE\. Entities are not expanded"):
        read()


def write_box(kind, size, left, top, right, bottom):
    if kind == "coco":
        write_coco({"bbox": [left, top, right - left, bottom - top]}, size=size)
    elif kind == "voc":
        write_voc(size=size, box=(left, top, right, bottom))
    else:
        write_labelme({"points": [[left, top], [right, bottom]]}, size=size)


@pytest.mark.parametrize("kind", ["coco", "voc", "labelme"])
@pytest.mark.parametrize(
    ("stated", "corners", "said"),
    [
        ((0, 0), (60, 20, 90, 50), None),
        ((200, 120), (120, 40, 180, 100), "scaled"),  # the picture was shrunk afterwards
        ((50, 30), (30, 10, 45, 25), "scaled"),
        ((640, 480), (60, 20, 90, 50), "as they are"),  # a converter's fixed size
        ((32, 32), (60, 20, 90, 50), "as they are"),
        ((60, 100), (60, 20, 90, 50), "as they are"),  # width and height swapped
    ],
)
def test_a_stated_size_that_is_wrong(kind, stated, corners, said):
    write_box(kind, stated, *corners)
    dataset = read()
    assert np.allclose(dataset.train[0].objects.rows["box"], [[60, 20, 30, 30]])
    assert [said in problem.text for problem in dataset.problems] == [True] * bool(said)


def test_shrunk_pictures_are_judged_together():
    """The second one's box fits the smaller picture by chance."""
    Image.new("RGB", (80, 60)).save("set/b.jpg")
    write_voc(size=(200, 120), box=(120, 40, 180, 100))
    write_voc(size=(160, 120), box=(10, 10, 30, 30), name="b")
    assert read().train[1].objects.rows["box"].tolist() == [[5, 5, 10, 10]]


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
@pytest.mark.parametrize(("kind", "scale"), [("coco", 1), ("voc", 1), ("labelme", 1), ("voc", 3)])
def test_boxes_on_the_stored_pixels_are_turned_upright(orientation, kind, scale):
    stored, exif = Image.new("L", SIZE), Image.Exif()
    stored.paste(255, (70, 10, 95, 25))
    exif[ExifTags.Base.Orientation] = orientation
    stored.save("set/a.jpg", "PNG", exif=exif)
    with Image.open("set/a.jpg") as opened:
        left, top, right, bottom = upright = ImageOps.exif_transpose(opened).getbbox()
    wanted = [[left, top, right - left, bottom - top]]
    write_box(kind, (100 * scale, 60 * scale), *(scale * x for x in (70, 10, 95, 25)))
    assert np.allclose(objects().rows["box"], wanted)
    write_box(kind, (60, 100), *upright)
    assert (objects().rows["box"].tolist(), read().problems) == (wanted, [])


def test_a_picture_that_was_turned_after_it_was_labelled():
    write_voc(size=(60, 100), box=(10, 70, 30, 95))
    with pytest.raises(
        CldarknetError, match=r"says 60x100, but set/a\.jpg is 100x60, and its boxes"
    ):
        read()


def test_a_polygon_trains_as_its_box_and_is_kept():
    write("set/a.txt", "0 .1 .5 .5 .25 .9 .75\n0 .5 .5 .2 .2")
    example = read().train[0]
    assert np.allclose(example.boxes, [[0, 0.5, 0.5, 0.8, 0.5], [0, 0.5, 0.5, 0.2, 0.2]])
    assert np.allclose(example.objects.outlines[0], [[[10, 30], [50, 15], [90, 45]]])


POSE = "0 .5 .5 .4 .4 .4 .4 .6 .6"  # or four corners


@pytest.mark.parametrize(
    ("yaml", "model", "box", "shape"),
    [
        ("kpt_shape: [2, 2]", {}, [30, 18, 40, 24], "keypoints"),
        ("kpt_shape: [2, 2]", {"task": "segment"}, [30, 18, 40, 24], "keypoints"),
        ("", {"task": "pose", "keypoints": 2}, [30, 18, 40, 24], "keypoints"),
        ("task: segment", {}, [40, 24, 20, 12], "outlines"),
        ("", {"task": "segment"}, [40, 24, 20, 12], "outlines"),
        ("task: obb", {}, [40, 24, 20, 12], "corners"),
        ("", {"task": "obb"}, [40, 24, 20, 12], "corners"),
    ],
)
def test_the_set_or_the_model_tells_what_a_long_line_is(yaml, model, box, shape):
    write("set/a.txt", POSE)
    write("set/data.yaml", yaml)
    own = objects(**model)
    assert np.allclose(own.rows["box"], [box])
    assert [s for s in ("keypoints", "outlines", "corners") if getattr(own, s) is not None] == [
        shape
    ]


@pytest.mark.parametrize(
    ("line", "yaml", "message"),
    [
        (POSE, "", "may be a polygon, or a box with keypoints"),
        ("0 .5 .5 .4 .4 .4 .4 1 .6 .6 0", "", "may be a polygon, or a box with keypoints"),
        ("0 .5 .5 .4 .4 .4 .4 2 .6 .6 1", "", "It may hold keypoints"),
        ("0 .5 .5 .4 .4 .4 .4 2", "task: segment", "It may hold keypoints"),
        (POSE, "kpt_shape: [17, 3]", "a box with 17 keypoints has 56"),
    ],
)
def test_an_ambiguous_line_is_refused(line, yaml, message):
    write("set/a.txt", f"\n{line}")
    write("set/data.yaml", yaml)
    with pytest.raises(CldarknetError, match=f"a.txt, line 2: .*{message}"):
        read(task="detect")


def test_numbered_and_named_classes_need_a_list():
    Image.new("RGB", SIZE).save("set/b.jpg")
    write("set/b.txt", "0 .5 .5 .2 .2")
    write_voc()
    with pytest.raises(CldarknetError, match=r"b\.txt numbers its classes, but set/a\.xml names"):
        read()
    write("set/classes.txt", "dog\nCat")
    assert [example.boxes[0, 0] for example in read().train] == [1, 0]


def test_results_are_no_coco_file():
    write("set/found.json", json.dumps([{"image_id": 1, "category_id": 1, "bbox": BOX}]))
    with pytest.raises(CldarknetError, match="is not a COCO file"):
        read_dataset("set/found.json")


def test_pictures_that_a_coco_file_names_must_be_there():
    write_coco({})
    Path("set/a.jpg").rename("set/b.jpg")
    with pytest.raises(CldarknetError, match=r"1 of the 1 pictures of .* The first is a\.jpg"):
        read_dataset("set/labels.json").stop_at_errors()


def test_only_the_cause_is_given_for_a_broken_file():
    write_coco({})
    write("set/labels.json", Path("set/labels.json").read_text() + ",")
    (problem,) = read_dataset("set").problems
    assert "this is not whole, valid JSON" in problem.text
    write("set/data.yaml", "```\nnames: [cat, dog]\n```")
    with pytest.raises(CldarknetError, match=r"data\.yaml, line 1: .* Remove the ``` lines"):
        read_dataset("set")


def test_two_polygons_may_have_one_box():
    write("set/a.txt", "0 .1 .1 .9 .1 .9 .9\n0 .1 .1 .1 .9 .9 .9\n0 .1 .1 .9 .1 .9 .9")
    dataset = read()
    assert dataset.train[0].objects.rows["place"].tolist() == [1, 2]
    assert "line 3: the box is there twice" in dataset.problems[0].text


def test_vocs_masks_are_no_photos():
    write_voc()
    Path("set/Annotations").mkdir()
    Path("set/a.xml").rename("set/Annotations/a.xml")
    Path("set/SegmentationClass").mkdir()
    Image.new("P", SIZE).save("set/SegmentationClass/a.png")
    assert ([example.image.name for example in read().train], read().problems) == (["a.jpg"], [])
