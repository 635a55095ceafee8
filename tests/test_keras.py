"""Our layers against Keras's own."""

import numpy as np
import pytest
from cldarknet_prelu import PReLU

from cldarknet import CldarknetError, Network
from tests.support.builders import assert_close
from tests.support.custom_layers import Blend
from tests.support.twins import write_twin

pytestmark = pytest.mark.extended
tf = pytest.importorskip("tensorflow")
keras = pytest.importorskip("keras")
ours = pytest.importorskip("cldarknet.keras")
layers = keras.layers


@pytest.fixture(autouse=True)
def seeded():
    keras.utils.set_random_seed(0)


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def assert_same(actual, expected, tolerance=1e-4):
    assert_close(*([np.asarray(t) for t in one] for one in (actual, expected)), tolerance)


def results(model, weights=None, traced=True, training=False):
    """Outputs and gradients, with calls at two batch and picture sizes before one backward pass."""

    def compute(*xs):
        with tf.GradientTape() as tape:
            tape.watch(xs)
            ys = [model(x, training=training) for x in xs]
            loss = sum(tf.reduce_sum(tf.sin(y)) for y in ys)
        return [*ys, *tape.gradient(loss, [*xs, *(weights or model.trainable_weights)])]

    channels = model.input_shape[3]
    signature = [tf.TensorSpec((None, None, None, channels))] * 2
    xs = map(tf.constant, (normal(2, 6, 10, channels), normal(5, 8, 6, channels)))
    return (tf.function(compute, signature) if traced else compute)(*xs)


def losses(model):
    """While it learns whether a picture's first or second channel is the brighter."""
    labels = np.arange(14) % 2
    x = normal(14, 6, 10, 3) + np.eye(3)[labels, None, None]
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.SGD(0.05, 0.9), loss)
    history = model.fit(x, labels, 8, epochs=15, shuffle=False, verbose=0).history["loss"]
    assert history[-1] < history[0] / 4
    return history


def stack(*parts, channels=3):
    return keras.Sequential([keras.Input((None, None, channels)), *parts])


def small_model(activation):
    convolutions = layers.Conv2D(8, 3, padding="same"), layers.Conv2D(2, 1)
    return stack(
        convolutions[0], activation, stack(convolutions[1], channels=8), layers.GlobalAvgPool2D()
    )


def native_prelu():
    return layers.PReLU(keras.initializers.Constant(0.25), shared_axes=(1, 2))


def flat(tensors):
    return [np.ravel(tensor) for tensor in tensors]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("Conv2D", {"filters": 5, "kernel_size": (3, 2), "strides": 2, "padding": "same"}),
        ("Conv2D", {"filters": 4, "kernel_size": 3, "dilation_rate": 2, "activation": "tanh"}),
        ("DepthwiseConv2D", {"kernel_size": 3, "depth_multiplier": 2, "activation": "tanh"}),
    ],
)
def test_convolution(name, options):
    native, model = (
        stack(getattr(module, name)(**options, bias_initializer="normal"), channels=6)
        for module in (layers, ours)
    )
    model.set_weights(native.get_weights())
    assert_same(results(model), results(native, traced=False))


def test_a_small_model_matches_its_twin_and_trains():
    native, model = small_model(native_prelu()), small_model(ours.Custom(PReLU()))
    model.set_weights(
        [
            values.reshape(w.shape)
            for values, w in zip(native.get_weights(), model.weights, strict=True)
        ]
    )
    assert ours.offload_convolutions(model) is model
    assert type(model.layers[0]) is type(model.layers[2].layers[0]) is ours.Conv2D
    for traced in (False, True):
        assert_same(flat(results(model, traced=traced)), flat(results(native, traced=False)))
    assert_same(losses(model), losses(native))


def test_a_network_matches_its_twin_trains_and_is_saved(tmp_path):
    cfg, weights = write_twin(tmp_path)
    net, x = ours.Network(cfg, weights), keras.Input((None, None, 3))
    model = keras.Model(x, layers.Flatten()(layers.GlobalAvgPool2D()(net(x)[0])))
    y = layers.Conv2D(8, 3, padding="same", use_bias=False)(x)
    y = layers.MaxPool2D()(layers.LeakyReLU(0.1)(layers.BatchNormalization(epsilon=1e-5)(y)))
    y = layers.GlobalAvgPool2D()(y + native_prelu()(layers.Conv2D(8, 1)(y)))
    native = keras.Model(x, layers.Dense(2)(y))
    names = "weights_0 scales_0 biases_0 rolling_mean_0 rolling_variance_0 weights_2 biases_2"
    by_name = {weight.name: weight for weight in net.weights}
    own = [by_name[name] for name in f"{names} slopes_3 weights_6 biases_6".split()]

    def as_native(arrays):
        arrays = list(map(np.asarray, arrays))
        return [a.transpose(2, 3, 1, 0) if a.ndim == 4 else a.T for a in arrays]

    for values, weight in zip(as_native(w.numpy() for w in own), native.weights, strict=True):
        weight.assign(values.reshape(weight.shape))
    for training in (False, True):
        actual = results(model, [w for w in own if w.trainable], training=training)
        expected = results(native, traced=False, training=training)
        assert_same(flat([*actual[:4], *as_native(actual[4:])]), flat(expected))
    assert_same(losses(model), losses(native))
    assert_same(flat(as_native(w.numpy() for w in own)), flat(native.get_weights()))

    net.save_darknet(tmp_path / "new.weights")
    x = normal(2, 6, 10, 3)
    (chances,) = Network(cfg, tmp_path / "new.weights").forward(x.transpose(0, 3, 1, 2))
    assert_same([chances[..., 0, 0]], [tf.nn.softmax(native(x))])


def test_a_saved_model_needs_no_other_file(tmp_path, device):
    files, x = write_twin(tmp_path), keras.Input((12, 20, 3))
    y = ours.Custom(Blend(filters=3), device=device)(layers.Conv2D(8, 3, padding="same")(x))
    model = ours.offload_convolutions(keras.Model(x, ours.Network(*files)(y)[0]))
    model.save(tmp_path / "model.keras")
    for file in files:
        file.unlink()
    loaded, x = keras.saving.load_model(tmp_path / "model.keras"), normal(2, 12, 20, 3)
    assert type(loaded.layers[1]) is ours.Conv2D
    assert_same([loaded(x)], [model(x)], 0)


def test_a_model_from_another_machine_or_version(caplog):
    config = ours.Custom(PReLU()).get_config()
    layer = ours.Custom.from_config(config | {"device": "no such card"})
    assert_same([layer(-np.ones((1, 1, 1, 1)))], [np.full((1, 1, 1, 1), -0.25)], 0)
    assert "'no such card', is not available" in caplog.text
    with pytest.raises(CldarknetError, match="another version"):
        ours.Custom.from_config(config | {"format": 2})


def test_a_model_that_has_run_is_traced_again(caplog):
    model, x = (
        stack(layers.Conv2D(8, 3, padding="same"), layers.Conv2DTranspose(2, 1)),
        normal(2, 6, 10, 3),
    )
    model.compile(jit_compile=True)
    before = model.predict(x, verbose=0)
    ours.offload_convolutions(model, precision="fp16")
    assert 1e-5 < np.abs(model.predict(x, verbose=0) - before).max() < 1e-2
    assert "it is a Conv2DTranspose" in caplog.text


@pytest.mark.parametrize("trace", [lambda call: call, tf.function], ids=["eager", "traced"])
def test_a_tape_can_be_used_again_but_gives_no_second_derivative(trace):
    conv, x = ours.Conv2D(2, 1), tf.Variable(normal(2, 6, 10, 8))
    conv.build(x.shape)
    with tf.GradientTape() as outer:
        with tf.GradientTape(persistent=True) as tape:
            y = trace(conv)(x.value())
        dx = tape.gradient(y, x)
    assert_same([dx[0, 0, 0]], [conv.kernel.numpy().sum((0, 1, 3))])
    assert_same([tape.gradient(y, conv.bias)], [np.full(2, 2 * 6 * 10)])
    with pytest.raises((CldarknetError, tf.errors.UnknownError), match="no second derivatives"):
        outer.gradient(dx, conv.kernel)


def test_refusals(tmp_path):
    with pytest.raises(CldarknetError, match="takes 3 channels, not 10"):
        ours.Network(*write_twin(tmp_path))(normal(1, 3, 6, 10))
    with pytest.raises(CldarknetError, match="floats, not of uint8"):
        ours.Custom(PReLU())(np.ones((1, 6, 10, 3), np.uint8))
    with pytest.raises(CldarknetError, match="not a str"):
        ours.offload_convolutions("model.keras")
    with pytest.raises(ValueError, match="SavedModel cannot hold"):
        stack(ours.Custom(PReLU())).export(tmp_path / "exported", verbose=False)
    with pytest.raises(CldarknetError, match="dilation"):
        ours.Conv2D(1, 3, dilation_rate=(1, 2))
