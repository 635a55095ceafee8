"""Layers that can be trained, and the checks of their gradients in floats and in halves."""

import numpy as np
import pytest

from cldarknet.models.darknet.layers.layer import Training
from tests.reference.operations import run
from tests.support.builders import cfg_text, write_model
from tests.support.learning import Lesson, flat

BATCH = 3
SMOOTH = "activation=tanh"
LAYERS = [
    f"conv filters=70 size=3 pad=1 {SMOOTH}",
    f"conv filters=5 size=3 stride=2 pad=1 batch_normalize=1 {SMOOTH}",
    f"conv filters=32 size=3 stride_x=3 stride_y=2 {SMOOTH}",
    f"conv filters=4 stride=2 padding=1 {SMOOTH}",
    f"conv filters=4 padding=1 {SMOOTH}",
    f"conv filters=5 {SMOOTH} | conv filters=4 size=3 dilation=2 stride_x=2 stride_y=3 pad=1",
    f"conv filters=9 size=3 pad=1 dilation=2 flipped=1 {SMOOTH}",
    f"conv filters=16 size=3 pad=1 groups=2 {SMOOTH}",
    f"conv filters=12 size=2 groups=4 {SMOOTH}",
    f"conv filters=8 size=3 pad=1 groups=8 stride=2 batch_normalize=1 {SMOOTH}",
    f"conv filters=3 {SMOOTH} | conv filters=3 groups=3 size=5 pad=1 | conv filters=7 size=3",
    f"conv filters=8 size=3 pad=1 stride=2 antialiasing=1 {SMOOTH}",
    f"conv filters=8 {SMOOTH} | conv filters=8 share_index=1 {SMOOTH}",
    f"connected output=7 batch_normalize=1 {SMOOTH} | connected output=5",
    f"batchnorm | conv filters=4 {SMOOTH}",
    "maxpool size=2 stride=2",
    "maxpool size=5 stride=1",
    "maxpool size=3 stride=2 | maxpool maxpool_depth=1 out_channels=3",
    "local_avgpool size=3 stride=2",
    "avgpool",
    "upsample stride=2 scale=0.5 | upsample stride=-3",
    "reorg stride=2",
    "reorg3d stride=2 | batchnorm | reorg3d stride=2 reverse=1",
    "conv filters=5 | route layers=0,1,0",
    "conv filters=4 | route layers=0,1 groups=2 group_id=1",
    "route layers=0 groups=4 group_id=2",
    "conv filters=8 | shortcut from=0 activation=swish | shortcut from=0,1",
    "conv filters=5 | shortcut from=0 alpha=0.5 beta=2",
    "conv filters=13 stride=2 | shortcut from=0",
    "upsample | shortcut from=0 alpha=3",
    "conv filters=8 | shortcut from=0 weights_type=per_feature",
    "conv filters=8 | shortcut from=0 weights_type=per_feature weights_normalization=relu",
    "conv filters=6 | shortcut from=0 weights_type=per_channel weights_normalization=softmax",
    "conv filters=8 | sam from=0",
    "avgpool | scale_channels from=0",
    "conv filters=1 | scale_channels from=0 scale_wh=1",
    "activation activation=normalize_channels",
    "activation activation=normalize_channels_softmax",
]


def lesson_on(folder, device, layers, profile, net="", x=None):
    """With a rate equal to the batch, and no decay, one step adds the gradient to the weights."""
    settings = f"[net]\n{net}\nbatch={BATCH}\nlearning_rate={BATCH}\ndecay=0\nmax_batches=9"
    cfg, weights = write_model(folder, cfg_text(layers, channels=3).replace("[net]", settings))
    x = np.random.default_rng(1).standard_normal((BATCH, 3, 6, 10), np.float32) if x is None else x
    return Lesson(device, cfg, weights, x, [[[0, 0, 0, 0, 0]]] * BATCH, profile), x


def check_gradients(folder, device, layers, profile):
    """A first convolution's gradient shows whether the layers after it pass theirs back."""
    text = f"conv filters=8 activation=linear | {layers} | cost"
    lesson, x = lesson_on(folder, device, text, profile)

    def half_cost(arrays):
        graph = lesson.architecture.lower(arrays, Training())
        miss = run(graph, x)[graph.outputs[0]].reshape(BATCH, -1).copy()
        miss[:, 0] -= 1
        return (miss**2).sum() / 2

    start = {spec: values.astype(np.float64) for spec, values in lesson.start.items()}
    assert lesson.step(1) * BATCH == pytest.approx(2 * half_cost(start), rel=1e-4)
    generator = np.random.default_rng(2)
    for spec, values in lesson.train_step.arrays().items():
        for _ in range(0 if "rolling" in spec.name else 2):
            direction = generator.standard_normal(spec.shape)
            up, down = (
                half_cost(start | {spec: start[spec] + h * direction}) for h in (1e-7, -1e-7)
            )
            pulls = (values - start[spec]) * direction
            assert pulls.sum() == pytest.approx(
                (down - up) / 2e-7, abs=2e-4 * np.linalg.norm(pulls) + 2e-4
            ), spec
    return {launch.kernel for launch in lesson.bound.plan.launches}


def gentle_lesson_on(folder, device, layers, profile, precision, net=""):
    settings = f"[net]\n{net}\nbatch={BATCH}\nlearning_rate=0.01\nmax_batches=9000"
    text = cfg_text(f"conv filters=8 activation=linear | {layers} | cost", 10, 6, 3)
    files = write_model(folder, text.replace("[net]", settings))
    x = np.random.default_rng(1).standard_normal((BATCH, 3, 6, 10), np.float32)
    return Lesson(device, *files, x, [[[0, 0, 0, 0, 0]]] * BATCH, profile, precision=precision)


def check_halves(folder, device, layers, profile):
    """Return the kernels that made the same change as floats do."""
    floats, halves = (
        gentle_lesson_on(folder, device, layers, *how)
        for how in ((None, "fp32"), (profile, "fp16"))
    )
    halves.train_step.optimiser.write({"scaling": np.array([4, 0], np.float32)})
    assert halves.step(1) == pytest.approx(floats.step(1), rel=1e-2)
    whole = np.linalg.norm(floats.values() - flat(floats.start))
    ours = halves.train_step.arrays()
    for spec, theirs in floats.train_step.arrays().items():
        change = np.linalg.norm(theirs - floats.start[spec])
        assert np.linalg.norm(ours[spec] - theirs) < 1e-2 * change + 1e-3 * whole, spec
    return {launch.kernel for launch in halves.bound.plan.launches}
