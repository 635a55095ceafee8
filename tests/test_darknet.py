"""Scripts for darknet.py, against Darknet's own detections and against our detector."""

import ctypes
import gc
import json
from pathlib import Path

import numpy as np
import pytest

from cldarknet import CldarknetError, Detector, Network, __version__, darknet
from cldarknet.base.resources import SAMPLE_PHOTO
from cldarknet.compat.darknet import network as darknet_network
from cldarknet.media.images.reader import read_image
from tests.reference.detection import network_input, suppress
from tests.support.builders import (
    assert_close,
    assert_same_boxes,
    cfg_text,
    random_pixels,
    write_model,
)
from tests.support.layers import HEADS
from tests.support.published import listed_rows

PIXELS = random_pixels(90, 70)


@pytest.fixture
def loaded(workplace):
    Path("net.names").write_text("cat\ndog\nzèbre\n", encoding="utf-8")
    Path("net.data").write_text("classes = 3\nnames = net.names\n")
    return darknet.load_network("net.cfg", "net.data", "net.weights", batch_size=1)


def image_of(pixels):
    image = darknet.make_image(*pixels.shape[1::-1], 3)
    darknet.copy_image_from_bytes(image, pixels.tobytes())
    return image


def planes_of(image):
    return np.ctypeslib.as_array(image.data, (image.c, image.h, image.w))


def rows_of(detections, names):
    return np.array([[names.index(name), float(score), *box] for name, score, box in detections])


def low_level(net, names, image, thresh, letter=0, nms=darknet.do_nms_sort):
    """The steps that older scripts take themselves, to boxes in fractions of the picture."""
    count = ctypes.pointer(ctypes.c_int(0))
    (darknet.predict_image_letterbox if letter else darknet.predict_image)(net, image)
    dets = darknet.get_network_boxes(net, image.w, image.h, thresh, 0.5, None, 1, count, letter)
    nms(dets, count[0], len(names), 0.45)
    gc.collect(0)
    rows = [
        [k, dets[j].prob[k], dets[j].bbox.x, dets[j].bbox.y, dets[j].bbox.w, dets[j].bbox.h]
        for j in range(count[0])
        for k in range(len(names))
        if dets[j].prob[k] > 0
    ]
    darknet.free_detections(dets, count[0])
    return np.array(rows)


def test_darknets_own_detections(shared, tmp_path):
    """They were thinned by the cfg's greedynms. darknet.py uses plain IoU, which removes more."""
    golden = json.loads(shared("reference/forward/yolo-fastest-1.1.detections.json").read_text())
    pixels = np.load(shared("reference/forward/dog_input.npz"))["image_u8"]
    cfg, weights = (shared(f"models/yolo-fastest-1.1.{kind}") for kind in ("cfg", "weights"))
    (tmp_path / "coco.data").write_text(f"classes=80\nnames={shared('models/coco.names')}")
    net = darknet.load_net_custom(bytes(cfg), bytes(weights), 0, 1)
    meta, image = darknet.load_meta(bytes(tmp_path / "coco.data")), image_of(pixels)
    names = [meta.names[number].decode() for number in range(meta.classes)]
    for letter, mode in enumerate(("stretch", "letterbox")):
        expected = suppress(listed_rows(golden["images"]["dog.jpg"][mode]), 0.45)
        assert_same_boxes(low_level(net, names, image, golden["thresh"], letter), expected, 1e-4)

    found = darknet.detect_image(net, names, image, thresh=golden["thresh"])
    units = np.array([1, 100, image.w, image.h, image.w, image.h])
    expected = suppress(listed_rows(golden["images"]["dog.jpg"]["stretch"]), 0.45)
    assert_same_boxes(rows_of(found, names) / units, expected, 1e-4)


def test_detect_image(loaded):
    network, names, colors = loaded
    assert list(colors) == names == ["cat", "dog", "zèbre"]
    assert (darknet.network_width(network), darknet.network_height(network)) == (64, 32)
    found = darknet.detect_image(network, names, image_of(PIXELS), thresh=0.05)
    kinds = {(type(name), type(score), type(box), *map(type, box)) for name, score, box in found}
    assert kinds == {(str, str, tuple, float, float, float, float)}
    scores = rows_of(found, names)[:, 1]
    assert scores.tolist() == sorted(scores.round(2))
    native = Detector(cfg="net.cfg", weights="net.weights")(PIXELS, 0.05)
    assert np.abs(scores[::-1] - 100 * native.confidence).max() <= 0.0051
    assert len(darknet.detect_image(network, names, image_of(PIXELS), 0.05, nms=0)) > len(found)
    assert darknet.detect_image(network, names, image_of(PIXELS), thresh=1) == []

    older = darknet.detect_image(network, darknet.load_meta(b"net.data"), image_of(PIXELS), 0.05)
    assert [name for name, _, _ in older] == [names[k].encode() for k in native.class_id]
    assert_close([np.array([score for _, score, _ in older])], [native.confidence])


@pytest.mark.parametrize("layers", HEADS[1:])
def test_every_kind_of_head(tmp_path, layers):
    cfg, weights = write_model(tmp_path, cfg_text(layers, channels=3))
    rows = low_level(darknet.load_net(cfg, weights, 0), "abc", image_of(PIXELS), 0.1)
    low, high = (np.clip(rows[:, 2:4] + side * rows[:, 4:] / 2, 0, 1) for side in (-1, 1))
    native = Detector(cfg=cfg, weights=weights)(PIXELS, 0.1)
    expected = np.column_stack((native.class_id, native.confidence, native.xyxy / ([90, 70] * 2)))
    assert len(expected)
    assert_same_boxes(np.hstack((rows[:, :2], low, high)), expected, 1e-4)


def test_a_batch(loaded):
    network, names, _ = loaded
    pictures = [random_pixels(64, 32, seed) for seed in range(3)]
    planes = np.ascontiguousarray(np.transpose(pictures, (0, 3, 1, 2)), np.float32) / 255
    batch = darknet.IMAGE(64, 32, 3, planes.ctypes.data_as(darknet.POINTER(darknet.c_float)))
    pairs = darknet.network_predict_batch(network, batch, 3, 64, 32, 0.2, 0.5, None, 0, 0)
    gc.collect(0)
    for pair, pixels in zip(pairs, pictures, strict=True):
        darknet.do_nms_sort(pair.dets, pair.num, len(names), 0.45)
        found = darknet.decode_detection(darknet.remove_negatives(pair.dets, names, pair.num))
        alone = darknet.detect_image(network, names, image_of(pixels), 0.2)
        assert found
        assert_same_boxes(rows_of(found, names), rows_of(alone, names), 1e-3)
    darknet.free_batch_detections(pairs, 3)


def float_pointer(array):
    return array.ctypes.data_as(darknet.POINTER(darknet.c_float))


def batch_of(pictures, stated):
    """As in Darknet's example, only the IMAGE outlives this call."""
    planes = np.ascontiguousarray(np.transpose(pictures, (0, 3, 1, 2)), np.float32) / 255
    return darknet.IMAGE(*stated, 3, float_pointer(planes))


@pytest.mark.parametrize("stated", [(32, 16), (64, 32), (768, 576)])
def test_a_batch_is_read_at_the_networks_size(loaded, stated):
    network, names, colors = loaded
    pictures = [random_pixels(64, 32, seed) for seed in range(3)]
    batch = batch_of(pictures, stated)
    litter = [np.full((3, 3, 32, 64), np.nan, np.float32) for _ in range(9)]  # in any freed memory
    pairs = darknet.network_predict_batch(network, batch, 3, *stated, 0.2, 0.5, None, 0, 0)
    del litter
    for pair, pixels in zip(pairs, pictures, strict=True):
        found = darknet.remove_negatives(pair.dets, names, pair.num)
        alone = rows_of(darknet.detect_image(network, names, image_of(pixels), 0.2, nms=0), names)
        alone[:, 2:] *= np.tile(np.divide(stated, (64, 32)), 2)
        assert_same_boxes(rows_of(darknet.decode_detection(found), names), alone, 1e-3)
        darknet.do_nms_obj(pair.dets, pair.num, len(names), 0.45)
        found = darknet.remove_negatives(pair.dets, names, pair.num)
        assert darknet.draw_boxes(found, np.zeros((*stated[::-1], 3), np.uint8), colors).any()


def test_no_call_goes_past_the_end_of_a_buffer(loaded):
    network, names, _ = loaded
    small, floats = darknet.make_image(2, 2, 3), (darknet.c_float * 12)()
    pointers = (
        small.data,
        float_pointer(np.zeros(12, np.float32)),
        ctypes.cast(floats, darknet.POINTER(darknet.c_float)),
    )
    calls = [(darknet.predict, network, pointer) for pointer in pointers]
    for image in (darknet.IMAGE(64, 32, 3, data) for data in (floats, *pointers)):
        calls += [
            (darknet.detect_image, network, names, image),
            (darknet.rgbgr_image, image),
            (darknet.copy_image_from_bytes, image, bytes(64 * 32 * 3)),
            (darknet.network_predict_batch, network, image, 1, 64, 32, 0.2, 0.5, None, 0, 0),
        ]
    for data in (ctypes.create_string_buffer(48), float_pointer(np.zeros(12, np.float32))):
        calls.append((darknet.copy_image_from_bytes, darknet.make_image(9, 9, 3), data))
    for call, *arguments in calls:
        with pytest.raises(CldarknetError, match=r"the buffer that was given has 48\."):
            call(*arguments)
    (pair,) = darknet.network_predict_batch(network, image_of(PIXELS), 1, 1, 1, 0.2, 0, None, 0, 0)
    with pytest.raises(CldarknetError, match=f"a list of {pair.num + 1} detections"):
        darknet.do_nms_obj(pair.dets, pair.num + 1, 3, 0.45)


def test_a_surplus_name_is_an_error(loaded):
    network, names, _ = loaded
    with pytest.raises(CldarknetError, match="4 names were given, but the network has 3"):
        darknet.detect_image(network, ["background", *names], image_of(PIXELS))
    found = darknet.detect_image(network, [*names, ""], image_of(PIXELS), 0.05)
    assert found == darknet.detect_image(network, names, image_of(PIXELS), 0.05) != []


def test_the_calls_of_hank_ais_darknet(workplace, capsys):
    darknet.set_verbose(True)
    darknet.show_version_info()
    network = darknet.load_net_custom(b"net.cfg", b"net.weights", 0, 1)
    darknet.set_verbose(False)
    darknet.load_net(b"net.cfg", b"net.weights", 0)
    first, *_, last = (said := capsys.readouterr().out).splitlines()
    assert (first, said.count("Loaded")) == (f"cldarknet {__version__}", 1)
    assert last.startswith("Loaded net.cfg, 7 layers")
    assert darknet.network_dimensions(network) == (64, 32, 3)

    every = darknet.detect_image(network, "abc", image_of(PIXELS), 0.05)
    darknet.add_skipped_class(network, "abc".index(every[0][0]))
    others = [one for one in every if one[0] != every[0][0]]
    assert darknet.detect_image(network, "abc", image_of(PIXELS), 0.05) == others != []
    darknet.clear_skipped_classes(network)
    assert darknet.detect_image(network, "abc", image_of(PIXELS), 0.05) == every

    images = [darknet.load_image(SAMPLE_PHOTO, 9, 9, channels) for channels in (3, 1)]
    colour, grey = map(planes_of, images)
    assert_close([grey[0]], [0.299 * colour[0] + 0.587 * colour[1] + 0.114 * colour[2]], 0.01)


def test_whole_boxes_and_best_classes(loaded):
    network, names, _ = loaded
    darknet.predict_image(network, image_of(PIXELS))
    count = darknet.c_int()
    dets = darknet.get_network_boxes(network, 1, 1, 0.1, 0.5, None, 1, darknet.byref(count), 0)
    best = [max(one.prob[:3]) for one in dets if any(one.prob[:3])]
    assert [one[1] for one in darknet.remove_negatives_faster(dets, names, count.value)] == best
    rows = np.array([[0, one.objectness, *np.frombuffer(one.bbox, "f4")] for one in dets])
    darknet.do_nms_obj(dets, count.value, 3, 0.2)
    left = sorted((one.objectness for one in dets if one.objectness), reverse=True)
    assert count.value > len(left) > 0
    assert left == suppress(rows, 0.2)[:, 1].tolist()
    assert not any(any(one.prob[:3]) for one in dets if not one.objectness)


def test_a_classifier(tmp_path):
    files = write_model(tmp_path, cfg_text("conv filters=5 | avgpool | softmax", channels=3))
    net, x = darknet.load_net(*files, 0), network_input(PIXELS, 10, 6).astype(np.float32, "C")
    expected = Network(*files).forward(x[None])[0].ravel()
    inputs = x, x.ctypes.data_as(darknet.POINTER(darknet.c_float))
    outputs = (
        darknet.predict_image(net, image_of(PIXELS)),
        *(darknet.predict(net, i) for i in inputs),
    )
    assert_close([np.array(output[:5]) for output in outputs], [expected] * 3)
    with pytest.raises(CldarknetError, match="no layer that finds boxes"):
        darknet.detect_image(net, "abcde", image_of(PIXELS))


def test_images():
    photo = read_image(SAMPLE_PHOTO)
    whole, small = (darknet.load_image(bytes(SAMPLE_PHOTO), *size) for size in ((0, 0), (30, 20)))
    boxed = darknet.letterbox_image(image_of(PIXELS), 33, 48)
    darknet.rgbgr_image(whole)
    expected = network_input(photo, 30, 20), network_input(PIXELS, 33, 48, letterbox=True)
    assert_close(map(planes_of, (small, boxed)), expected)
    assert_close([planes_of(whole)], [photo.transpose(2, 0, 1)[::-1] / 255])
    image = darknet.make_image(90, 70, 3)
    darknet.copy_image_from_bytes(image, PIXELS.ctypes.data_as(darknet.c_char_p))
    assert_close([planes_of(image)], [PIXELS.transpose(2, 0, 1) / 255])


def test_helpers(capsys):
    found = [("a", "9.5", (20.4, 30, 20, 30)), ("b", "64.93", (22, 32, 20, 30))]
    found.append(("a", "80.0", (90, 5, 30, 30)))  # it leaves the picture
    assert darknet.bbox2points(found[0][2]) == (10, 15, 30, 45)
    assert darknet.non_max_suppression_fast(found, 0.5) == found[1:]
    assert darknet.non_max_suppression_fast([], 0.5) == []
    darknet.print_detections(found[:1])
    darknet.print_detections(found[1:2], coordinates=True)
    place = "(left_x: 22   top_y:  32   width:   20   height:  30)"
    assert capsys.readouterr().out == f"\nObjects:\na: 9.5%\n\nObjects:\nb: 64.93%    {place}\n"
    picture = np.zeros((70, 90, 3), np.uint8)
    assert darknet.draw_boxes(found[1:], picture, {"a": (1, 2, 3), "b": (9, 8, 7)}) is picture
    assert picture[[46, 35, 19], [22, 22, 89]].tolist() == [[9, 8, 7], [0, 0, 0], [1, 2, 3]]


def test_mistakes_are_errors_and_not_crashes(loaded, monkeypatch):
    network, names, _ = loaded
    monkeypatch.setattr(darknet_network, "_chosen", None)  # to undo set_gpu afterwards
    Path("two.data").write_text("classes=2")
    for words, call, *arguments in [
        ("before a prediction", darknet.get_network_boxes, network, 1, 1, 0, 0, None, 0, None),
        (
            "takes 12 bytes, not 3",
            darknet.copy_image_from_bytes,
            darknet.make_image(2, 2, 3),
            b"abc",
        ),
        ("must come from make_image", darknet.detect_image, network, names, PIXELS),
        ("must come from make_image", darknet.predict_image, network, darknet.IMAGE()),
        ("3 channels, not 1", darknet.predict_image, network, darknet.make_image(2, 2, 1)),
        ("6,144 values, but 2", darknet.predict, network, (darknet.c_float * 2)()),
        ("cannot read no.jpg", darknet.load_image, b"no.jpg", 0, 0),
        ("has 2 classes, but", darknet.load_network, "net.cfg", "two.data", "net.weights"),
        ("no GPU 99", darknet.set_gpu, 99),
    ]:
        with pytest.raises(CldarknetError, match=words):
            call(*arguments)
    darknet.set_gpu(0)
    monkeypatch.setenv("CLDARKNET_DEVICE", "no such device")  # which that choice overrules
    assert darknet.load_network("net.cfg", "net.data", "net.weights")
    darknet.free_network_ptr(network)
    with pytest.raises(CldarknetError, match="has been freed"):
        darknet.predict_image(network, image_of(PIXELS))
