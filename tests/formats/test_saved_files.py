"""Every kind of text file, saved or typed another way: the clean file's result, or the cause."""

from pathlib import Path

import numpy as np
import pytest

from cldarknet import CldarknetError
from cldarknet.cli.arguments import sort_arguments
from cldarknet.data.layout.folders import contents
from cldarknet.data.layout.listing import list_pictures
from cldarknet.data.reader import read_dataset
from cldarknet.formats.data import read_data
from cldarknet.formats.labels import label_files
from cldarknet.formats.names import read_names
from cldarknet.formats.xml import read_xml
from cldarknet.media.discovery import expand
from cldarknet.models.darknet.architecture import Architecture
from tests.support.builders import TINY_DETECTOR
from tests.support.commands import run
from tests.support.labels import read_boxes
from tests.support.shapes import write_cfg, write_pictures

NAMES = ["traffic light", "猫"]
PICTURES = [Path("my photos/é 1.png"), Path("my photos/2.png")]
BOXES = [[0, 0.5, 0.25, 0.125, 0.5], [1, 0.75, 0.5, 0.25, 1]]
DESCRIBED = NAMES, 2, [Path("my photos")], [Path("list.txt")]


def layers(path):
    return [str(layer.output) for layer in Architecture(path).layers]


def described(path):
    data = read_data(path)
    return data.names, data.classes, data.train, data.valid


def boxes(path):
    found, problems = read_boxes(Path(path), 2)
    if problems:
        raise CldarknetError(problems[0].text)
    return found.tolist()


def listed(path):
    """For training and for detecting."""
    pictures = list_pictures(read_data("my.data"), [Path(path)]).pictures
    assert pictures == expand(path)
    return [picture.absolute().relative_to(Path.cwd()) for picture in pictures]


CLEAN = {  # the text, its reader and the result
    "my.cfg": (
        TINY_DETECTOR,
        layers,
        ["32x16x8", "8x4x8", "4x2x16", "8x4x16", "8x4x24", "8x4x16", "8x4x16"],
    ),
    "my.names": ("traffic light\n猫\n", read_names, NAMES),
    "my.data": (
        "classes = 2\ntrain = my photos\nvalid = list.txt\nnames = my.names\n",
        described,
        DESCRIBED,
    ),
    "my.yaml": (
        "train: my photos\nval: list.txt\nnc: 2\nnames:\n  0: traffic light\n  1: 猫\n",
        described,
        DESCRIBED,
    ),
    "list.txt": ("my photos/é 1.png\nmy photos/2.png\n", listed, PICTURES),
    "label.txt": ("0 0.5 0.25 0.125 0.5\n1 0.75 0.5 0.25 1\n", boxes, BOXES),
}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("my photos").mkdir()
    for path in PICTURES:
        path.touch()
    for name, (text, _, _) in CLEAN.items():
        Path(name).write_bytes(text.encode())


def read(name, content):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return CLEAN[name][1](name)


SAVED_AS = {
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "CRLF converted twice": lambda text: text.replace("\n", "\r\r\n"),
    "mixed line ends": lambda text: text.replace("\n", "\r\n", 1),
    "BOM": lambda text: "\ufeff" + text,
    "trailing blanks": lambda text: text.replace("\n", "  \n"),
    "empty lines": lambda text: "\n" + text.replace("\n", "\n \n\n"),
    "no final newline": str.rstrip,
}
NOT_FOR_YAML = {  # whose grammar forbids them
    "trailing tabs": lambda text: text.replace("\n", "\t\n"),
    "no-break spaces": lambda text: text.replace("\n", "\xa0\n"),
    "indented": lambda text: text.replace("\n", "\n\t"),
    "joined by copy": lambda text: text.replace("\n", "\n\ufeff") + "\x1a",
    "pasted": lambda text: "\u202a" + text.replace("\n", "\u200b\n"),
}


@pytest.mark.parametrize("name", CLEAN)
def test_saved_another_way(name, caplog):
    text, _, expected = CLEAN[name]
    for way, save in (SAVED_AS | ({} if name == "my.yaml" else NOT_FOR_YAML)).items():
        assert read(name, save(text)) == expected, way
    assert not caplog.messages


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("name", CLEAN)
def test_utf_16_as_powershell_writes_it(name, encoding):
    text, _, expected = CLEAN[name]
    content = ("\ufeff" + text.replace("\n", "\r\n")).encode(encoding)
    assert read(name, content) == expected
    if name != "my.cfg":  # whose comments may be in any encoding
        with pytest.raises(CldarknetError, match="save it as UTF-8"):
            read(name, content[:-1])


def test_utf_16_files_are_told_apart_by_their_content():
    Path("cfg.txt").write_text(TINY_DETECTOR, "utf-16")
    Path("names.txt").write_text(CLEAN["my.names"][0], "utf-16")
    Path("list.txt").write_text(CLEAN["list.txt"][0], "utf-16")
    given = sort_arguments(["list.txt", "names.txt", "cfg.txt"])
    assert (given.sources, given.names, given.cfg) == (["list.txt"], "names.txt", "cfg.txt")


def test_xml_in_utf_16_that_still_declares_utf_8():
    Path("a.xml").write_text('<?xml version="1.0" encoding="UTF-8"?><!-- -- --><a>é</a>', "utf-16")
    assert read_xml("a.xml").text == "é"


@pytest.mark.parametrize("name", CLEAN)
def test_what_is_not_plain_text_is_named(name):
    text = CLEAN[name][0]
    contents = {
        "save it as UTF-8": text.encode("utf-16-le"),  # without its mark
        "a web page": f"\n\n<!DOCTYPE html>\n<html>{text}",
        "rich text": "{\\rtf1\\ansi\\cocoartf2639\n" + text,
        "git lfs pull": "version https://git-lfs.github.com/spec/v1\nsize 625\n",
    }
    for cause, content in contents.items():
        with pytest.raises(CldarknetError, match=f"{name} is .*{cause}"):
            read(name, content)


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("my.data", "classes = 2", "CLASSES=2#80"),
        ("my.data", "classes = 2", 'classes\t=\t"2"'),
        ("my.data", "classes = 2", "# one\n; two\nclasses = 2 ; three"),
        ("my.data", "classes = 2", "backup = # none"),
        ("my.data", "my photos", "'my photos' # all"),
        ("my.data", "my photos", ".\\my photos\\"),
        ("my.data", "valid", "Val"),
        ("my.data", "my.names", "my.yaml"),
        ("my.yaml", "train:", "---\npath:\ntest: null\nTrain:"),
        ("my.yaml", "my photos", "[my photos]  # all"),
        ("my.yaml", "val:", "val: null\nvalid:"),
        ("my.yaml", "nc: 2", "roboflow:\n  version: 1\ndownload: |\n  print(1)"),
        ("my.yaml", "\n  0: traffic light\n  1: 猫", " ['traffic light', \"\\u732b\"]"),
        ("my.yaml", "  0: traffic light\n  1: 猫", "- traffic light\n- 猫"),
        ("list.txt", "my photos/2.png", '"my photos\\2.png"'),
        ("list.txt", "my photos/2.png", "# a note\n'my photos/2.png'"),
        ("list.txt", "my photos/2.png", "~/my photos/2.png"),
        ("list.txt", "my photos/é 1.png", "file://HERE/my%20photos/%C3%A9%201.png"),
        ("label.txt", " ", "\t"),
        ("label.txt", " ", "\xa0 "),
        ("label.txt", "0 0.5 0.25", "0.0 .5 2.500000e-01"),
        ("label.txt", "0.25 1\n", "0.25 1 # a cat, I think\n# the end\n"),
    ],
)
def test_typed_another_way(name, old, new, caplog, monkeypatch):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    text, _, expected = CLEAN[name]
    assert old in text
    assert read(name, text.replace(old, new.replace("HERE", str(Path.cwd())))) == expected
    assert not caplog.messages


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("my.cfg", "=64", '="64"', "line 2: width needs a number"),
        ("my.cfg", "20,14, ", "\n20,14, ", r"line 39: expected \[section\] or key=value"),
        ("my.names", "traffic light\n猫\n", "\n", "holds no class names"),
        ("my.names", "traffic light\n猫", '["traffic light",\n"猫"]', "JSON or code"),
        ("my.names", "traffic light\n猫", "{0: 'traffic light',\n 1: '猫'}", "JSON or code"),
        ("my.data", "= 2", "= two", "line 1: classes is a number above 0, not 'two'"),
        ("my.data", "= 2", "= 3", "says 3 classes, but has 2 names"),
        ("my.data", " = ", ": ", "line 1: expected key = value.* must end in .yaml"),
        ("my.data", "valid", "vaild", "line 3: there is no option 'vaild'. Did you mean 'valid'"),
        ("my.yaml", "names", "name", "there is no option 'name'. Did you mean 'names'"),
        ("my.yaml", "nc: 2", "valid: other.txt", "'valid' and 'val' name different pictures"),
        ("label.txt", "1 0.75 0.5 0.25 1", "2 .7 .5 .2 1", "line 2: .* count from 1"),
        ("label.txt", "1 0.75 0.5 0.25 1", ".7 .5 .2 .4 1", "line 2: .* Is the class last"),
        ("my.yaml", "nc: 2", "nc: two", "nc is a number above 0, not 'two'"),
        ("my.yaml", "  1:", "  0:", "line 6: '0' is there twice"),
        ("my.yaml", "my photos", "[" * 99, "nests too deeply: the limit is 20 levels"),
        ("my.yaml", "train:", "%YAML 1.9\n---\ntrain:", "an unknown version of YAML"),
        ("my.yaml", "train:", "[[a]]: b\ntrain:", "line 1: .* unhashable key"),
        ("my.yaml", "  0:", "  2:", "numbered from 0 without gaps"),
        ("my.yaml", "traffic light", "", "an entry of names is empty"),
        ("my.yaml", "traffic light", "[a, b]", "not plain text"),
        ("my.yaml", "  ", "\t", "line 5: .* Use spaces, not tabs"),
        ("my.yaml", "val: ", "val:\xa0", "no-break space"),
        ("my.yaml", "train", "```yaml\ntrain", "line 1: .* Remove the ``` lines"),
        ("my.yaml", "my photos", '"C:\\Users\\me"', "line 1: .* Write paths with /"),
        ("my.yaml", "my photos", '"D:\\new\\train"', "control character. Write paths with /"),
        ("label.txt", "0.25 1", "0.25 1 0.93", "line 2: it has 6 columns.* Is one a score"),
        ("label.txt", "0 0.5", "class x y w h\n0 0.5", "line 1: it must hold five numbers"),
        ("label.txt", "0 0.5", "<annotation>\n0 0.5", "line 1: it is XML or JSON"),
        ("label.txt", "0.75 0.5 0.25 1", ".6 .7 .9 .95", "line 2: .* its centre and size"),
    ],
)
def test_the_cause_is_named(name, old, new, message):
    with pytest.raises(CldarknetError, match=f"{name}.*{message}"):
        read(name, CLEAN[name][0].replace(old, new))


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("my.data", "valid", "train2 = old\nvalid", "line 3: there is no option 'train2'; it is"),
        ("my.data", "names", "train", "line 4: 'train' is already set"),
        ("my.yaml", "names", "name: pets\nnames", "Did you mean 'names'"),
    ],
)
def test_a_key_that_has_no_effect_draws_a_warning(name, old, new, message, caplog):
    read(name, CLEAN[name][0].replace(old, new, 1))
    assert message in caplog.text


@pytest.mark.parametrize("label", ["images/a.TXT", "Labels/a.txt", "images/labels/a.txt"])
def test_label_files_in_other_letter_case(label):
    Path(label).parent.mkdir(parents=True)
    Path(label).touch()
    assert label_files(Path("images/a.JPG"))[0].samefile(label)


def test_linked_folders_are_followed_once():
    Path("set").mkdir()
    Path("set/train").symlink_to("../my photos")
    Path("set/train/again").symlink_to("../set")
    Path("set/folder.jpg").mkdir()
    assert contents(Path("set")).pictures == [Path("set/train/2.png"), Path("set/train/é 1.png")]


def test_init_writes_lists_that_give_its_pictures_back():
    write_cfg()
    paths = [*write_pictures("#1", 2), *write_pictures("#1/'a' ", 2)]
    Path("#1/classes.txt").touch()
    run("init", "#1", "--cfg", "shapes.cfg", "--name", "#new")
    examples = read_dataset("#new.data").examples
    assert sorted(example.image for example in examples) == sorted(paths)
    assert np.shape([example.boxes for example in examples]) == (4, 2, 5)
    write_pictures("#1/two\nlines", 1)
    assert "Rename it" in run("init", "#1", "--cfg", "shapes.cfg", "--name", "b", status=1).stderr
    assert not list(Path().glob("b.*"))


@pytest.mark.parametrize("labels", ["Annotations/all.xml", "my photos/_annotations.csv"])
def test_labels_in_another_format_are_pointed_out(labels):
    Path(labels).parent.mkdir(exist_ok=True)
    Path(labels).touch()
    assert f"If {labels} holds labels" in run("init", "my photos", status=1).stderr
