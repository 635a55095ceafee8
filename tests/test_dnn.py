"""cldarknet.dnn against OpenCV 4.14's."""

import runpy
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import pytest

from cldarknet import CldarknetError, dnn
from cldarknet.base.resources import SAMPLE_PHOTO
from cldarknet.formats.darknet.weights import Weights, read_weights, write_weights
from cldarknet.models.catalogue import BUILT_IN
from cldarknet.models.darknet.architecture import Architecture
from tests.support.builders import TINY_DETECTOR, assert_close, cfg_text, random_pixels, write_model
from tests.support.migration import assert_alike, run_both_ways, with_a_blank
from tests.support.published import PHOTOS, SYNTHETIC

TOLERANCE = 1e-4
SCRIPTS = ["row_by_row", "whole_arrays", "detection_model"]
FRAME = random_pixels(150, 110)
CONV = "convolutional filters=8 size=1"
CROP = "crop crop_width=12 crop_height=12"
ANCHOR = "classes=3 num=1 anchors=5,4"
BEYOND_OPENCV = ["Gaussian_yolov3_BDD", "resnet50", "yolov1-tiny"]


def both_nets(cfg, weights, blob):
    nets = [module.readNet(str(cfg), str(weights)) for module in (dnn, cv2.dnn)]
    for net in nets:
        net.setInput(blob)
    return nets


def compare(both, method, *arguments, **named):
    ours, theirs = (getattr(each, method)(*arguments, **named) for each in both)
    assert_alike(ours, theirs, TOLERANCE)
    return ours


def blob_of(width, height, batch=1):
    return np.random.default_rng(0).random((batch, 3, height, width), np.float32)


@pytest.mark.parametrize("script", SCRIPTS)
def test_script_with_the_built_in_model(tmp_path, script):
    files, photos = map(str, (BUILT_IN.cfg, BUILT_IN.weights)), with_a_blank(tmp_path, SAMPLE_PHOTO)
    person, nothing = run_both_ways(script, *files, photos, 192, tolerance=TOLERANCE)
    assert len(person[0])
    assert nothing[-1] == ()


@pytest.mark.extended
@pytest.mark.parametrize("script", SCRIPTS)
@pytest.mark.parametrize(
    ("cfg", "side"), [("yolo-fastest-1.1.cfg", 320), ("cfg/yolov4-tiny.cfg", 416)]
)
def test_script_with_a_published_model(shared, tmp_path, script, cfg, side):
    files = (str(shared(f"models/{name}")) for name in (cfg, f"{Path(cfg).stem}.weights"))
    photos = with_a_blank(tmp_path, *(shared(f"images/{photo}") for photo in PHOTOS))
    *found, nothing = run_both_ways(script, *files, photos, side, tolerance=TOLERANCE)
    assert sum(len(each[0]) for each in found) > 10
    assert nothing[-1] == ()


@pytest.mark.soak
@pytest.mark.parametrize("name", [name for name in SYNTHETIC if name not in BEYOND_OPENCV])
def test_published_cfg(shared, tmp_path, name):
    """Without the floor under scores, since rounding decides the fate of one that lies on it."""
    cfg, weights = tmp_path / "a.cfg", tmp_path / "a.weights"
    cfg.write_text(
        shared(f"models/cfg/{name}.cfg").read_text().replace("[yolo]", "[yolo]\nthresh=0")
    )
    synthetic = runpy.run_path(str(shared("reference/synthetic_weights.py")))
    synthetic["write_weights"](cfg, weights, 1, (128, 128))
    nets = both_nets(cfg, weights, blob_of(128, 128))
    weights.unlink()
    compare(nets, "getLayerNames")
    compare(nets, "getUnconnectedOutLayers")
    compare(nets, "forward", compare(nets, "getUnconnectedOutLayersNames"))


@pytest.mark.parametrize(
    "text",
    [
        TINY_DETECTOR,
        cfg_text(
            f"{CONV} activation=mish | route layers=-1 groups=2 group_id=1 | route layers=0,1 "
            "| shortcut from=0 activation=leaky | dropout | avgpool "
            "| connected output=5 activation=tanh | softmax | cost",
            channels=3,
        ),
    ],
    ids=["detector", "classifier"],
)
def test_every_layer_by_name(tmp_path, text):
    cfg, weights = write_model(tmp_path, text)
    shape = Architecture(cfg).input
    nets = both_nets(cfg, weights, blob_of(shape.width, shape.height, batch=2))
    names = compare(nets, "getLayerNames")
    compare(nets, "getUnconnectedOutLayers")
    compare(nets, "forward", names[::-1])
    compare(nets, "forward", names[-1])
    compare(nets, "forward")
    ours, theirs = ([net.getLayer(net.getLayerId(name)).type for name in names] for net in nets)
    assert ours == theirs
    (ticks, times), (_, expected) = (net.getPerfProfile() for net in nets)
    assert (ticks, times.shape, times.dtype) == (times.sum(), expected.shape, expected.dtype)


@pytest.mark.parametrize(
    "head",
    [
        f"yolo {ANCHOR} mask=0 thresh=0.15 scale_x_y=1.1",
        f"yolo {ANCHOR} mask=0 nms_threshold=0.3",
        f"region {ANCHOR} softmax=1",
        f"region {ANCHOR} softmax=1 thresh=0.1 classfix=-1",
    ],
)
def test_what_opencv_does_to_scores(tmp_path, caplog, head):
    files = write_model(tmp_path, cfg_text(f"{CONV} activation=linear | {head}", channels=3))
    caplog.clear()
    nets = both_nets(*files, blob_of(10, 6, batch=2))
    assert 0 < np.count_nonzero(compare(nets, "forward")[..., 5:]) < 2 * 60 * 3
    assert not caplog.messages
    models = [module.DetectionModel(net) for module, net in zip((dnn, cv2.dnn), nets, strict=True)]
    compare(models, "setInputParams", 1 / 255, (10, 6))
    assert len(compare(models, "detect", FRAME, 0.1)[0])


@pytest.mark.parametrize(
    "layers",
    [
        f"{CROP} | {CONV} activation=leaky | maxpool size=2 stride=2",
        f"{CROP} noadjust=1 | {CONV} activation=leaky",
        f"{CROP} | {CROP} | {CONV} activation=linear | yolo {ANCHOR} mask=0",
    ],
)
def test_the_layers_after_a_crop_have_opencvs_numbers(tmp_path, layers):
    nets = both_nets(*write_model(tmp_path, cfg_text(layers, 16, 16, 3)), blob_of(16, 16))
    names = compare(nets, "getLayerNames")
    compare(nets, "getUnconnectedOutLayers")
    ours, theirs = ([net.getLayer(net.getLayerId(name)).type for name in names] for net in nets)
    assert ours == theirs


def test_a_crop_is_cut_and_then_adjusted(tmp_path):
    nets = both_nets(*write_model(tmp_path, cfg_text(CROP, 16, 16, 3)), blob_of(16, 16))
    cut, adjusted = compare(nets, "forward", ["crop_0", "adjust_crop_1"])
    assert_close([adjusted], [2 * cut - 1])


def test_batch_norm_has_opencvs_epsilon(tmp_path):
    text = cfg_text(f"{CONV} batch_normalize=1 activation=linear", channels=3)
    cfg, weights = write_model(tmp_path, text)
    arrays = read_weights(weights, Architecture(cfg).specs).arrays
    next(values for spec, values in arrays.items() if spec.name == "rolling_variance")[:] = 1e-4
    write_weights(weights, Weights(arrays))
    assert compare(both_nets(cfg, weights, blob_of(10, 6)), "forward").max() > 10


def test_blobs_change_size_and_results_stay(tiny_model):
    nets = both_nets(*tiny_model, blob_of(64, 32))
    first = compare(nets, "forward")
    kept, pixels = first.copy(), dnn.blobFromImage(FRAME, size=(96, 64), ddepth=cv2.CV_8U)
    compare(nets, "setInput", pixels, scalefactor=1 / 255, mean=(10, 20, 30))
    assert len(compare(nets, "forward")) == 3 * len(first)
    assert np.array_equal(first, kept)


def test_half_targets_choose_fp16(tiny_model):
    net = dnn.readNet(*tiny_model)
    net.setInput(blob_of(64, 32))
    exact = net.forward()
    net.setPreferableBackend(dnn.DNN_BACKEND_CUDA)
    net.setPreferableTarget(dnn.DNN_TARGET_CUDA_FP16)
    assert not np.array_equal(net.forward(), exact)
    assert_close([net.forward()[:, :5]], [exact[:, :5]], 5e-3)


def test_constants():
    for name in (name for name in dnn.__all__ if name.startswith("DNN_")):
        assert getattr(dnn, name) == getattr(cv2.dnn, name)


def test_every_way_to_read(tiny_model):
    cfg, weights = (np.fromfile(path, np.uint8) for path in tiny_model)
    outputs = []
    for net in (
        dnn.readNet(*tiny_model[::-1], "Darknet"),
        dnn.readNet(config=tiny_model[0], model=tiny_model[1]),
        dnn.readNet("darknet", weights, cfg),
        dnn.readNet(framework="darknet", bufferModel=weights, bufferConfig=cfg),
        dnn.readNetFromDarknet(bytes(cfg), bytes(weights)),
    ):
        assert not net.empty()
        net.setInput(blob_of(64, 32))
        outputs.append(net.forward())
    assert_close(outputs[1:], outputs[:-1], 0)


@pytest.fixture
def models(tiny_model):
    both = [module.DetectionModel(*map(str, tiny_model)) for module in (dnn, cv2.dnn)]
    for model in both:
        model.setInputSize(64, 32).setInputScale(1 / 255).setInputSwapRB(True)
    return both


@pytest.mark.parametrize("across", [False, True])
def test_detection_model(models, across):
    for model in models:
        model.setNmsAcrossClasses(across)
    compare(models, "predict", FRAME)
    settings = (0, 0), (0, 0.4), (0.05, 0), (0.2, 0), (0.3, 0.4), (0.3, 0.1), (1, 0), (1, 0.4)
    counts = [len(compare(models, "detect", FRAME, *pair)[0]) for pair in settings]
    assert counts[0] == 64 > counts[2] == counts[3] >= counts[4] > counts[5] > counts[6] == 0


@pytest.mark.parametrize("scale", [(0.004, 0, 0), (0.004, 0.002, 0.001)])
def test_a_scale_for_each_channel(models, scale):
    for model in models:
        model.setInputScale(scale)
    compare(models, "predict", FRAME)


def test_detection_models_preprocessing(models):
    for model in models:
        model.setInputSize((32, 32)).setInputMean((90, 100, 110)).setInputCrop(True)
    compare(models, "predict", FRAME)
    compare(models, "setInputParams", scale=0.01, size=(64, 32), mean=50)
    compare(models, "predict", FRAME)


def test_threads_share_a_detection_model(models):
    frames = [random_pixels(80, 60, seed) for seed in range(12)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(models[0].predict, frames))
    assert_alike(together, [models[0].predict(frame) for frame in frames], 0)


def test_mistakes_are_named(tiny_model, tmp_path):
    def forward(blob, *names, files=tiny_model):
        net = dnn.readNet(*files)
        net.setInput(blob)
        return net.forward(*names)

    flat = write_model(tmp_path, cfg_text("connected output=2", channels=3), "flat")
    model, cfg = dnn.DetectionModel(*tiny_model), tiny_model[0].read_bytes()
    for words, call in {
        "Did you mean 'yolo_6'": lambda: forward(blob_of(64, 32), "yolo_7"),
        "cannot take a size of 70x40": lambda: forward(blob_of(70, 40)),
        "fit only an input of 10x6": lambda: forward(blob_of(12, 6), files=flat),
        "as blobFromImage gives it": lambda: forward(FRAME),
        "call setInput": dnn.readNet(*tiny_model).forward,
        "call forward": dnn.readNet(*tiny_model).getPerfProfile,
        "Net is empty": dnn.Net().forward,
        "both a cfg and its weights": lambda: dnn.readNet(tiny_model[0]),
        "only Darknet models": lambda: dnn.readNet("a.onnx"),
        "cannot read no.cfg": lambda: dnn.readNet("no.cfg", "no.weights"),
        "^the weights buffer is not a Darknet": lambda: dnn.readNetFromDarknet(cfg, cfg),
        "Net from cldarknet": lambda: dnn.DetectionModel(cv2.dnn.Net()),
        "size first": lambda: model.detect(FRAME),
        "no picture": lambda: model.setInputSize(64, 32).detect(None),
        "no .yolo. or": lambda: dnn.DetectionModel(*flat).detect(FRAME),
    }.items():
        with pytest.raises(CldarknetError, match=words):
            call()
