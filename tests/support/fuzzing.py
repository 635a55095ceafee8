"""Seeded mutations of valid files, each given to our readers and to what uses their results."""

import copy
import io
import json
import logging
import math
import random
import re
import signal
import traceback
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
from onnx import numpy_helper
from PIL import Image

from cldarknet import CldarknetError
from cldarknet.data.reader import read_dataset
from cldarknet.formats.cascade import read_cascade
from cldarknet.formats.darknet.weights import pictures_seen
from cldarknet.formats.data import read_data
from cldarknet.graph.backward import with_gradients
from cldarknet.graph.fusion import INFERENCE_PASSES
from cldarknet.graph.memory import schedule
from cldarknet.kernels import tuning
from cldarknet.kernels.cascade import tables as cascade_tables
from cldarknet.kernels.train.optimiser import live_parameters
from cldarknet.models import load
from cldarknet.models.darknet.architecture import Architecture
from cldarknet.models.darknet.layers.layer import KEYS_OF_ANY_LAYER, Training
from cldarknet.models.darknet.start import starting_weights
from cldarknet.train.augment.augmentation import Augmentation
from cldarknet.train.checkpoints import Checkpoints
from cldarknet.train.config import TrainConfig
from cldarknet.train.resume_state import History, write_state
from tests.support import exports
from tests.support.builders import TINY_DETECTOR, cfg_text, write_model
from tests.support.cascades import write_cascade
from tests.support.labels import read_boxes
from tests.support.networks import random_network
from tests.support.onnx_models import Design, build
from tests.support.shapes import BODY, HEAD

NUMBERS = (
    *"0 -0 1 -1 2 3 -2 7 0.5 -0.5 1.5 255 1024 65536 1000000 2147483647 -2147483647".split(),
    *"2147483648 1e9 1e-9 1e-320 1e38 1e39 1e400 nan inf -inf 0x10 1_0 1,5 1,1 1. .".split(),
    *("", "\u0663", "\u00b2", "9" * 5000),
)
SCRAPS = (
    *(bytes([byte]) for byte in b"\0\r\n\t []{}<>=,:#&*!|\"'\\/~%-\x1b\xff"),
    *(b"\xef\xbb\xbf", b"\xff\xfe", b"\xed\xa0\x80", b"\\ud800", b"\\0", b"&a ", b"*a", b"? "),
    *(b"[" * 3000, b"<_>" * 3000, b"x" * 5000, b"\xff" * 8, b"\0" * 8, b"\xff\xff\xff\x7f"),
)
_NUMBER = re.compile(rb"-?\d[\d.e-]*")
_SECONDS = 2  # of the processor, for each input
_MOST_LOWERED = 2**21  # values: a valid cfg can ask for more than a test should allocate


def mutated(content, dice):
    for _ in range(dice.choice([1, 1, 1, 2, 4])):
        at, lines = dice.randrange(len(content) + 1), content.split(b"\n")
        one, other = dice.randrange(len(lines)), dice.randrange(len(lines))
        match dice.randrange(10):
            case 0:
                content = content[:at] + content[at + dice.choice([1, 4, 50, len(content)]) :]
            case 1 | 2:
                content = content[:at] + dice.randbytes(1) + content[at + 1 :]
            case 3 | 4:
                scrap = dice.choice(SCRAPS)
                content = content[:at] + scrap + content[at + dice.choice([0, len(scrap)]) :]
            case 5:
                lines[one : one + dice.randrange(2)] = [lines[other]] * dice.randrange(3)
                content = b"\n".join(lines)
            case _ if numbers := [*_NUMBER.finditer(content)]:
                start, end = dice.choice(numbers).span()
                content = content[:start] + dice.choice(NUMBERS).encode() + content[end:]
    return content


def cfg_cases(dice):
    """Half are mutated as bytes. The others get odd values for options that the layer reads."""
    path, boxes = Path("net.cfg"), "conv filters=14 activation=linear"
    texts = [
        cfg_text(layers, 32, 32, 3)
        for layers in (
            f"{BODY} | {HEAD} random=1",
            f"{boxes} | yolo classes=2 num=2 iou_loss=ciou counters_per_class=5,9",
            "conv filters=22 | Gaussian_yolo classes=2 num=2 anchors=3,4,5,6",
            f"{boxes} | region classes=2 num=2 anchors=1,2,3,4",
            "maxpool stride=8 | connected output=48 | detection side=2 num=2 classes=2 coords=4",
            "conv filters=4 | dropout | avgpool | softmax | cost",
            "implicit filters=4 | conv filters=2",
        )
    ]
    for seed in range(7):
        random_network(path, seed)
        texts.append(path.read_text())
    policies = "constant steps step exp poly sigmoid sgdr random".split()
    while True:
        net = f"batch=4 max_batches=500 burn_in=5 steps=9 scales=.1 policy={dice.choice(policies)}"
        net += f" {dice.choice(['mosaic', 'mixup', 'letter_box', 'adam'])}=1"
        lines = dice.choice(texts).replace("[net]", "\n".join(["[net]", *net.split()])).split("\n")
        path.write_text("\n".join(lines))
        if dice.random() < 0.5:
            yield path, mutated(path.read_bytes(), dice), _use_cfg
            continue
        architecture = Architecture(path)
        layer = dice.choice([architecture.layers[-1], dice.choice(architecture.layers)])
        section, keys = layer.section, [*layer.training_keys, *KEYS_OF_ANY_LAYER]
        if dice.random() < 0.4:
            section, keys = architecture.net, []
            _use_cfg(path, architecture)  # so that its options have all been asked for
        for key in dice.choices(sorted({*section.asked, *keys}), k=dice.randint(1, 3)):
            lines.insert(section.line, f"{key}={dice.choice(NUMBERS[:22])}")  # the first wins
        yield path, "\n".join(lines).encode(), _use_cfg


def _use_cfg(path, architecture=None):
    architecture = architecture or Architecture(path)
    if sum(spec.size for spec in architecture.specs) > _MOST_LOWERED:
        return
    graph = architecture.lower({s: np.ones(s.shape, np.float32) for s in architecture.specs})
    for rewrite in INFERENCE_PASSES:
        graph = rewrite(graph)
    schedule(graph)
    if not all(layer.can_train for layer in architecture.layers):
        return

    config, augmentation = TrainConfig(architecture), Augmentation(architecture)
    config.spans()
    for step in (1, 7, config.steps // 2 + 1, config.steps):
        assert not math.isnan(config.rate.at(step, 0.0))
        assert 0 < 1 - config.optimiser.b1**step <= 1
        config.averaging(step)
    size, generator = augmentation.size_at(20, config.steps, 0), np.random.default_rng(0)
    architecture = architecture.resized(size)
    _, is_used = augmentation.choose(generator, min(config.mini_batch, 4), 9)
    boxes = [np.array([[1, 0.5, 0.5, 0.3, 0.2]], np.float32)] * is_used.sum()
    sizes = np.full((*is_used.shape, 2), (64, 48))
    samples, _, truths = augmentation.arrange(generator, is_used, sizes, boxes, size)
    for values in (samples["photos"]["to_photo"], samples["photos"]["colour"], truths["xywh"]):
        assert np.isfinite(values).all()
    if sum(spec.size for spec in architecture.specs) <= _MOST_LOWERED:
        places = live_parameters([spec.shape for spec in architecture.specs])
        arrays = dict(zip(architecture.specs, places, strict=True))
        training = Training(config.phase(1).frozen_below, config.label_smooth_eps)
        schedule(with_gradients(architecture.lower(arrays, training), set()))


def weights_cases(dice):
    cfg, path = write_model(Path(), TINY_DETECTOR)
    architecture, good = Architecture(cfg), path.read_bytes()

    def use(path):
        pictures_seen(path)
        arrays, _ = starting_weights(architecture, path, 0)
        assert all(np.isfinite(a).all() and a.shape == spec.shape for spec, a in arrays.items())
        graph = architecture.load(path)
        assert path.stat().st_size in (len(good), len(good) - 4)  # an old header is shorter
        for rewrite in INFERENCE_PASSES:
            graph = rewrite(graph)

    while True:
        cut = dice.choice([20, 200, len(good)])
        yield path, mutated(good[:cut], dice) + good[cut:], use


def data_cases(dice):
    Path("a.names").write_text("cat\ndog\n")
    files = {
        "a.data": "classes = 2\ntrain = t.txt # all\nvalid = v\\w.txt\nnames = a.names\ntop = 5\n",
        "b.data": "classes=2\ntrain='t.txt'\nlabels=a.names\nbackup=runs/\n",
        "a.yaml": "path: ../set\ntrain: [a, b]\nval: images/val\nnc: 2\nnames: ['cat', \"dog\"]\n",
        "b.yaml": "train: &a images\nval:\n  - *a\nnames:\n  0: cat\n  1: dog\n",
    }

    def use(path):
        data = read_data(path)
        data.count("top", 1)
        assert all(isinstance(name, str) for name in data.names or [])

    while True:
        name = dice.choice([*files])
        yield Path(name), mutated(files[name].encode(), dice), use


def labels_cases(dice):
    def use(path):
        boxes, problems = read_boxes(path, dice.choice([3, None]))
        assert (boxes[:, 0] % 1 == 0).all()
        assert (boxes >= 0).all()
        assert (boxes[:, 1:] < 1.02).all()
        if errors := [problem.text for problem in problems if problem.is_error]:
            raise CldarknetError(errors[0])

    good = b"0 0.5 0.5 0.25 0.125\n2 0.1 0.9 0.2 0.2\n1 .3 .3 1e-1 1\n"
    while True:
        yield Path("a.txt"), mutated(good, dice), use


def annotations_cases(dice):
    Path("set").mkdir()
    Image.new("RGB", (100, 60)).save("set/a.png")
    photo = exports.Photo(Path("a.png"), "", (100, 60), [(0, 5, 6, 30, 40), (1, 50, 9, 90, 30)])
    coco = exports.coco([photo], ["cat", "dog"], [1, 7])
    coco["annotations"][0] |= {"segmentation": [[5, 6, 30, 6, 9, 40]], "keypoints": [7, 8, 2]}
    coco["annotations"][1] |= {"segmentation": {"size": [60, 100], "counts": [900, 100, 5000]}}
    records = {"labels.json": coco, "a.json": exports.labelme(photo, ["cat", "dog"])}
    texts = {name: json.dumps(record) for name, record in records.items()}
    texts |= {"a.xml": exports.voc(photo, ["cat", "dog"]), "a.txt": exports.yolo_polygons(photo)}
    odd = None, True, -1, 0, 1, 1.5, 1e300, 10**14, 10**30, "", "7", "\ud800", [], [[]], [0], {}

    def with_odd_value(record):
        inner = changed = copy.deepcopy(record)
        while True:
            key = dice.choice(list(inner) if isinstance(inner, dict) else range(len(inner)))
            if not isinstance(inner[key], dict | list) or not inner[key] or dice.random() < 0.15:
                inner[key] = dice.choice(odd)
                return json.dumps(changed).encode()
            inner = inner[key]

    def use(path):
        try:
            dataset = read_dataset("set")
            dataset.stop_at_errors()
        finally:
            path.unlink()
        (example,) = dataset.train
        assert np.isfinite(example.boxes).all()
        assert set(example.boxes[:, 0]) <= set(range(len(dataset.names)))

    while True:
        name = dice.choice([*texts, *records])
        is_record = name in records and dice.random() < 0.7
        content = (
            with_odd_value(records[name]) if is_record else mutated(texts[name].encode(), dice)
        )
        yield Path("set", name), content, use


def cascade_cases(dice):
    path, kinds = Path("a.xml"), ("stumps", "trees", "tilted", "lbp", "lbp trees", "old")
    files = [write_cascade(path, kind, stages=1).read_bytes() for kind in kinds]

    def use(path):
        cascade = read_cascade(path)
        planes = cascade_tables.Planes.of(cascade, 4, 4)
        cascade_tables.stage_table(cascade)
        table = cascade_tables.node_table(cascade, planes)
        assert table["edges" if cascade.is_lbp else "corners"].max() < planes.words

    while True:
        yield path, mutated(dice.choice(files), dice), use


def resume_cases(dice):
    """Damage gives an error or the very same state. Odd values are saved with good checksums."""
    files, history = Checkpoints(Path(), "net"), History(3, 9, 0.5, [(1, 2.0, 0.1, 0.5)])
    arrays = {name: np.arange(6, dtype=np.float32) for name in ("values", "gradients", "means")}
    write_state(files.state, history, arrays)
    good = files.state.read_bytes()
    with np.load(files.state) as stored:
        entries = dict(stored)
    odd = [-1, 0, 0.5, math.nan, math.inf, 1e300, 2**63, "7", "x", 1j, None]

    def use_damaged(_):
        np.testing.assert_equal(files.load_state(6), (history, arrays))

    def use_odd(_):
        history, arrays = files.load_state(6)
        np.random.default_rng([history.seed, history.step])
        assert history.steps > 0
        assert all(np.isfinite(a).all() and a.dtype == np.float32 for a in arrays.values())

    while True:
        yield files.state, mutated(good, dice), use_damaged
        key, file = dice.choice([*entries]), io.BytesIO()
        shape = dice.choice([entries[key].shape] * 3 + [(), (0,), (2, 3)])
        np.savez(file, **entries | {key: np.full(shape, dice.choice(odd))})
        yield files.state, file.getvalue(), use_odd


def tuning_cases(dice):
    methods = {"fp32 1 of 8x8x3 to 8x8x4 by 3x3/1x1": "direct 4", "other": 5}
    good = json.dumps({"format_version": 1, "methods": methods}, indent=1).encode()
    while True:
        yield Path("a.json"), mutated(good, dice), tuning.read_tuning


def onnx_cases(dice):
    """Most of a file is weights, so most mutations are of one node or one small constant."""
    designs = Design(task="segment", block="attention", dynamic=True), Design("yolox")
    models = [*map(build, designs), build(Design(task="obb", choice="nms"))]
    odd = [-7, -1, 0, 1, 2, 3, 5, 64, 10**6, 2**31, 2**62]

    def use(path):
        graph = load(path).graph
        for rewrite in INFERENCE_PASSES:
            graph = rewrite(graph)
        schedule(graph)

    while True:
        model = copy.deepcopy(dice.choice(models))
        node, other = dice.choice(model.graph.node), dice.choice(model.graph.node)
        small = [one for one in model.graph.initializer if math.prod(one.dims) < 8]
        small += [one.t for each in model.graph.node for one in each.attribute if one.t.raw_data]
        match dice.randrange(7):
            case 0:
                node.op_type = other.op_type
            case 1 if node.input:
                node.input[dice.randrange(len(node.input))] = dice.choice([other.output[0], ""])
            case 2:
                del dice.choice([node.input, node.attribute, node.output])[-1:]
            case 3:
                for one in node.attribute:
                    one.i = dice.choice(odd)
                    one.ints[-1:] = [dice.choice(odd)] * len(one.ints[-1:])
            case 4 | 5:
                tensor = dice.choice(small)
                values = numpy_helper.to_array(tensor).copy()
                values.flat[-1:] = dice.choice(odd)
                tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
            case _:
                yield Path("a.onnx"), mutated(model.SerializeToString(), dice), use
                continue
        yield Path("a.onnx"), model.SerializeToString(), use


def fuzz(kind, count):
    """Count what was accepted and refused, and keep the first input for each other outcome.

    It takes over the process's timer, warnings and working folder, so give it one of its own.
    """
    logging.disable()
    warnings.simplefilter("error")

    def give_up(*_):
        raise AssertionError(f"over {_SECONDS} seconds")

    signal.signal(signal.SIGPROF, give_up)
    counts, faults = Counter(), {}
    cases = globals()[f"{kind}_cases"](random.Random(0))
    for number, (path, content, use) in zip(range(count), cases, strict=False):
        path.write_bytes(content)
        signal.setitimer(signal.ITIMER_PROF, _SECONDS)
        try:
            use(path)
            counts["accepted"] += 1
        except CldarknetError:
            counts["refused"] += 1
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            ours = [frame for frame in frames if "/cldarknet/" in frame.filename] or frames
            where = f"{type(error).__name__} at {Path(ours[-1].filename).name}:{ours[-1].lineno}"
            if where not in faults:
                Path(f"{number}{path.suffix}").write_bytes(content)
                faults[where] = f"{number}{path.suffix}: {str(error)[:100]}"
        signal.setitimer(signal.ITIMER_PROF, 0)
    return {**counts, "faults": faults}
