"""`Classifier` and `cldarknet classify`."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from cldarknet import Classifier, CldarknetError, Network, darknet
from tests.reference.detection import resize
from tests.support.builders import cfg_text, random_pixels, write_model
from tests.support.commands import names_in, run
from tools.clips import write_clip

pytestmark = pytest.mark.usefixtures("workplace")

# No pooling, so that every pixel's place matters.
LAYERS = "connected output=6 activation=linear | softmax"
NAMES = ["ant", "bee", "cat", "döner", "eel", "fox"]
FILES = "kinds.cfg", "kinds.weights", "kinds.list"


def make(width=8, height=8, **options):
    cfg, weights = write_model(Path(), cfg_text(LAYERS, width, height, 3), "kinds")
    Path("kinds.list").write_text("\n".join(NAMES), encoding="utf-8")
    return Classifier(cfg=cfg, weights=weights, **{"names": "kinds.list"} | options)


@pytest.mark.parametrize(
    ("network", "picture", "resized"),
    [
        ((8, 8), (31, 18), (13, 8)),  # an odd number of columns is cut off
        ((8, 8), (18, 41), (8, 18)),
        ((8, 8), (5, 3), (13, 8)),
        ((8, 8), (8, 8), (8, 8)),
        ((8, 8), (1, 1), (8, 8)),
        ((12, 6), (30, 20), (18, 12)),  # the short side becomes the width even here
        ((6, 12), (30, 20), (18, 12)),
    ],
)
def test_the_centre_is_cut_out_as_in_darknet(network, picture, resized):
    classifier, pixels = make(*network), random_pixels(*picture)
    planes = resize(pixels.transpose(2, 0, 1) / 255, *resized)
    left, top = (np.array(resized) - network) // 2
    centre = planes[None, :, top : top + network[1], left : left + network[0]]
    expected = Network(*FILES[:2]).forward(centre)[0].ravel()
    best = classifier(pixels, top=99)
    assert best.class_id.tolist() == np.argsort(-expected).tolist()
    assert best.labels == [NAMES[k] for k in best.class_id]
    assert np.abs(best.confidence - expected[best.class_id]).max() < 1e-5


def test_batches_threads_and_every_kind_of_image_agree():
    classifier = make()
    pictures = [random_pixels(9 + 7 * n, 40 - n, n) for n in range(7)]
    alone = [classifier(pixels).confidence for pixels in pictures]
    assert (len(alone[0]), classifier.size, classifier.names) == (5, (8, 8), NAMES)
    with ThreadPoolExecutor(4) as pool:
        threaded = list(pool.map(classifier, map(Image.fromarray, pictures)))
    batched = classifier.batch((pixels[:, :, ::-1] for pixels in pictures), batch=3, bgr=True)
    for results in (threaded, batched):
        assert np.allclose([best.confidence for best in results], alone, atol=1e-6)
    assert classifier.batch([]) == []


def test_a_surplus_name_is_an_error():
    with pytest.raises(CldarknetError, match=r"has 7 names, but kinds\.cfg has 6 classes"):
        make(names=["background", *NAMES])
    Path("kinds.list").write_text("\n".join(["background", *NAMES]), encoding="utf-8")
    Image.fromarray(random_pixels(8, 8)).save("a.png")
    commands = [("classify", *FILES)]
    for number, keys in enumerate(["names=kinds.list", "classes=6\nlabels=n\nnames=kinds.list"]):
        Path("n").write_text("\n".join(NAMES), encoding="utf-8")
        Path(data := f"{number}.data").write_text(keys)
        commands.append(("classifier", "predict", data, *FILES[:2]))
        with pytest.raises(CldarknetError, match=r"7 names, but .* has 6 classes"):
            darknet.load_network(FILES[0], data, FILES[1])
    Path("2.data").write_text("classes=6\nlabels=kinds.list\nnames=n\ntrain=.\nvalid=.")
    for command in ("predict", "valid", "train"):
        said = run("classifier", command, "2.data", *FILES[:2], status=1).stderr
        assert "kinds.list has 7 names, but 2.data has 6 classes" in said
    for command in commands:
        assert "7 names, but kinds.cfg has 6" in run(*command, "a.png", status=1).stderr


def test_darknets_imagenet_lists_fit_a_thousand_classes():
    write_model(Path(), cfg_text(LAYERS.replace("=6", "=1000"), 8, 8, 3), "kinds")
    names = [f"n{number:05}" for number in range(21_842)]
    Path("kinds.list").write_text("\n".join(names))
    Path("kinds.data").write_text("classes=1000\nlabels=kinds.list\nnames=kinds.list")
    Image.fromarray(random_pixels(8, 8)).save("a.png")
    classifier = Classifier(cfg=FILES[0], weights=FILES[1], names=FILES[2])
    assert classifier.names == names[:1000]
    assert darknet.load_network(FILES[0], "kinds.data", FILES[1])[1] == names[:1000]
    for command in (("classify", *FILES), ("classifier", "predict", "kinds.data", *FILES[:2])):
        result = run(*command, "a.png")
        assert classifier("a.png").labels[0] in result.stdout
        assert "Warning" not in result.stderr


def test_errors():
    with pytest.raises(CldarknetError, match="has 5 names"):
        make(names=NAMES[1:])
    with pytest.raises(CldarknetError, match="top is a whole number"):
        make()(random_pixels(8, 8), top=0)
    with pytest.raises(CldarknetError, match="For one, call the classifier"):
        make().batch(random_pixels(8, 8))
    with pytest.raises(CldarknetError, match="is a detector"):
        Classifier(cfg="net.cfg", weights="net.weights")
    cfg, weights = write_model(Path(), cfg_text("max size=2", channels=3))
    with pytest.raises(CldarknetError, match="not in one score for each class"):
        Classifier(cfg=cfg, weights=weights)


def test_the_command():
    classifier, pixels = make(), random_pixels(30, 20)
    Path("in").mkdir()
    Image.fromarray(pixels).save("in/a.png")
    Path("in/broken.jpg").write_text("?")
    write_clip(Path("in/clip.mp4"), [pixels] * 4)
    best, before = classifier(pixels, top=2), names_in(".")

    result = run("classify", "in", *FILES, "--top", "2", "--stride", "2", "--json", "-", status=1)
    assert "broken.jpg is not a picture" in result.stderr
    still, *frames = map(json.loads, result.stdout.splitlines())
    entries = still.pop("classes")
    assert still == {"source": "in/a.png", "frame": 0, "time": None, "width": 30, "height": 20}
    assert [(e["class_id"], e["label"]) for e in entries] == [
        *zip(best.class_id, best.labels, strict=True)
    ]
    assert [e["confidence"] for e in entries] == pytest.approx(best.confidence, abs=1e-6)
    assert [frame["frame"] for frame in frames] == [0, 2]

    lines = run("classify", *FILES, "in/a.png", "in/clip.mp4").stdout.splitlines()
    assert lines[0] == f"in/a.png: {best.labels[0]}"
    assert lines[1].split() == [best.labels[0], f"{best.confidence[0]:.1%}"]
    assert lines[6].startswith("in/clip.mp4 at 0:00.00, frame 0: ")
    assert names_in(".") == before
    assert "cfg and its weights" in run("classify", "in/a.png", status=2).stderr
