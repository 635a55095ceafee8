"""A set of Darknet labels, written again as each labelling tool exports it."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from xml.sax.saxutils import escape

import numpy as np

from cldarknet.data.dataset import SPLITS

_CVAT_PARTS = {"train": "Train", "valid": "Validation", "test": "Test"}
_SHORT_PARTS = {"train": "train", "valid": "val", "test": "test"}


@dataclass
class Photo:
    path: Path
    part: str
    size: tuple
    objects: list  # (class, left, top, right, bottom), on whole pixels


def photos_of(dataset):
    def objects(example):
        centre, half = example.boxes[:, 1:3], example.boxes[:, 3:] / 2
        corners = np.hstack((centre - half, centre + half)) * (example.size * 2)
        return np.column_stack((example.boxes[:, 0], corners)).round().astype(int).tolist()

    parts = [(part, example) for part in SPLITS for example in dataset.split(part)]
    return [Photo(one.image, part, one.size, objects(one)) for part, one in parts]


def write(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    text = content if isinstance(content, str) else json.dumps(content, indent=1)
    Path(path).write_text(text, "utf-8")


def _copy(photo, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(photo.path, path)


def _polygon(left, top, right, bottom):
    """A pentagon that touches each side of the box."""
    x, y = (left + right) / 2, (top + bottom) / 2
    return [[left, y], [x, top], [right, y], [right, bottom], [x, bottom]]


def voc(photo, names, first=1, mark=""):
    objects = "".join(
        f"\n <object>\n  <name>{escape(names[k])}</name>\n  <difficult>0</difficult>\n  <bndbox>\n"
        f"   <xmin>{left + first}</xmin><ymin>{top + first}</ymin>\n"
        f"   <xmax>{right}</xmax><ymax>{bottom}</ymax>\n  </bndbox>\n </object>"
        for k, left, top, right, bottom in photo.objects
    )
    size = "<size><width>{}</width><height>{}</height><depth>3</depth></size>".format(*photo.size)
    head = f"<filename>{photo.path.name}</filename>{mark}\n {size}"
    return f"<annotation>\n {head}{objects}\n</annotation>\n"


def coco(photos, names, ids, file_name="{}", others=()):
    images, annotations = [], []
    for number, photo in enumerate(photos):
        name, (width, height) = file_name.format(photo.path.name), photo.size
        images.append({"id": number, "file_name": name, "width": width, "height": height})
        for k, left, top, right, bottom in photo.objects:
            box = [left, top, right - left, bottom - top]
            keys = {"id": len(annotations) + 1, "image_id": number, "category_id": ids[k]}
            rest = {"area": box[2] * box[3], "segmentation": [], "iscrowd": 0}
            annotations.append({**keys, "bbox": box, **rest})
    parent = others[0]["name"] if others else ""
    own = [{"id": ids[k], "name": name, "supercategory": parent} for k, name in enumerate(names)]
    return {"categories": [*others, *own], "images": images, "annotations": annotations}


def labelme(photo, names):
    """Rectangles that were dragged from their bottom right, and polygons, in turn."""
    shapes = [
        {
            "label": names[k],
            "points": _polygon(*box) if number % 2 else [box[2:], box[:2]],
            "group_id": None,
            "shape_type": "polygon" if number % 2 else "rectangle",
            "flags": {},
        }
        for number, (k, *box) in enumerate(photo.objects)
    ]
    size = dict(zip(("imageWidth", "imageHeight"), photo.size, strict=True))
    return {"version": "5.5.0", "shapes": shapes, "imagePath": photo.path.name, **size}


def yolo_polygons(photo):
    rows = ((k, np.divide(_polygon(*box), photo.size).ravel()) for k, *box in photo.objects)
    return "".join(f"{k} {' '.join(f'{x:.6f}' for x in points)}\n" for k, points in rows)


def _by_part(photos):
    parts = {part: [photo for photo in photos if photo.part == part] for part in SPLITS}
    return {part: own for part, own in parts.items() if own}.items()


def _stems(photos):
    return "".join(f"{photo.path.stem}\n" for photo in photos)


def pascal_voc(top, photos, names):
    for photo in photos:
        _copy(photo, top / "JPEGImages" / photo.path.name)
        write(top / f"Annotations/{photo.path.stem}.xml", voc(photo, names))
    for part, own in _by_part(photos):
        write(top / f"ImageSets/Main/{_SHORT_PARTS[part]}.txt", _stems(own))
        write(
            top / f"ImageSets/Main/cat_{_SHORT_PARTS[part]}.txt", _stems(own).replace("\n", " -1\n")
        )
    write(top / "ImageSets/Main/trainval.txt", _stems(p for p in photos if p.part != "test"))


def cvat_voc(top, photos, names):
    mark = "<source><database>Unknown</database><annotation>Unknown</annotation></source>"
    for photo in photos:
        _copy(photo, top / "JPEGImages" / photo.path.name)
        write(top / f"Annotations/{photo.path.stem}.xml", voc(photo, names, 0, mark))
    for part, own in _by_part(photos):
        write(top / f"ImageSets/Main/{_CVAT_PARTS[part]}.txt", _stems(own))
    lines = "".join(f"{name}:1,2,3::\n" for name in ("background", *names))
    write(top / "labelmap.txt", f"# label:color_rgb:parts:actions\n{lines}")


def roboflow_voc(top, photos, names):
    for photo in photos:
        _copy(photo, path := top / photo.part / photo.path.name)
        write(path.with_suffix(".xml"), voc(photo, names))


def label_studio_voc(top, photos, names):
    mark = "<owner><flickrid>NULL</flickrid><name>Label Studio</name></owner>"
    for photo in photos:
        _copy(photo, top / "images" / photo.path.name)
        write(top / f"Annotations/{photo.path.stem}.xml", voc(photo, names, 0, mark))


def labelimg(top, photos, names):
    for photo in photos:
        _copy(photo, path := top / photo.path.name)
        write(path.with_suffix(".xml"), voc(photo, names))


def coco_2017(top, photos, names):
    for part, own in _by_part(photos):
        subset = f"{_SHORT_PARTS[part]}2017"
        for photo in own:
            _copy(photo, top / subset / photo.path.name)
        content = coco(own, names, range(3, 999, 7))
        write(top / f"annotations/instances_{subset}.json", content)
        write(top / f"annotations/captions_{subset}.json", content | {"annotations": []})


def cvat_coco(top, photos, names):
    for part, own in _by_part(photos):
        for photo in own:
            _copy(photo, top / "images" / _CVAT_PARTS[part] / photo.path.name)
        path = top / f"annotations/instances_{_CVAT_PARTS[part]}.json"
        write(path, coco(own, names, range(1, 999)))


def roboflow_coco(top, photos, names):
    parent = {"id": 0, "name": "things", "supercategory": "none"}
    for part, own in _by_part(photos):
        for photo in own:
            _copy(photo, top / part / photo.path.name)
        write(
            top / part / "_annotations.coco.json", coco(own, names, range(1, 999), others=[parent])
        )


def label_studio_coco(top, photos, names):
    for photo in photos:
        _copy(photo, top / "images" / photo.path.name)
    content = coco(photos, names, range(999), "../../label-studio/media/upload/1\\{}")
    write(top / "result.json", content | {"info": {"contributor": "Label Studio"}})


def labelme_folders(top, photos, names):
    for photo in photos:
        _copy(photo, path := top / photo.part / photo.path.name)
        write(path.with_suffix(".json"), labelme(photo, names))


def roboflow_polygons(top, photos, names):
    for photo in photos:
        _copy(photo, top / photo.part / "images" / photo.path.name)
        write(top / photo.part / f"labels/{photo.path.stem}.txt", yolo_polygons(photo))
    paths = "train: ../train/images\nval: ../valid/images\ntest: ../test/images"
    write(top / "data.yaml", f"{paths}\nnc: {len(names)}\nnames: {json.dumps(names)}\n")


def cvat_polygons(top, photos, names):
    for part, own in _by_part(photos):
        subset = _SHORT_PARTS[part]
        for photo in own:
            _copy(photo, top / "images" / subset / photo.path.name)
            write(top / f"labels/{subset}/{photo.path.stem}.txt", yolo_polygons(photo))
        write(top / f"{subset}.txt", "".join(f"data/images/{subset}/{p.path.name}\n" for p in own))
    listed = "".join(f"  {k}: {json.dumps(name)}\n" for k, name in enumerate(names))
    write(top / "data.yaml", f"path: .\ntrain: train.txt\nval: val.txt\nnames:\n{listed}")


def label_studio_polygons(top, photos, names):
    for photo in photos:
        _copy(photo, top / "images" / photo.path.name)
        write(top / f"labels/{photo.path.stem}.txt", yolo_polygons(photo))
    write(top / "classes.txt", "\n".join(names))
    write(top / "notes.json", {"categories": [{"id": k, "name": n} for k, n in enumerate(names)]})


WITH_SPLITS = (
    *(pascal_voc, cvat_voc, roboflow_voc, coco_2017, cvat_coco, roboflow_coco),
    *(labelme_folders, roboflow_polygons, cvat_polygons),
)
WITHOUT_SPLITS = label_studio_voc, labelimg, label_studio_coco, label_studio_polygons
LAYOUTS = WITH_SPLITS + WITHOUT_SPLITS


def boxes_by_name(dataset, examples):
    """Each picture's boxes in whole pixels, with their classes' names."""
    names = dataset.names
    return {
        example.image.name: [
            (names[row["class_id"]], *row["box"].round(2).tolist())
            for row in example.objects.rows[example.objects.is_ordinary]
        ]
        for example in examples
    }
