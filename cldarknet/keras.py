"""Layers for Keras on TensorFlow that compute on any OpenCL device. See docs/frameworks.md."""

import random
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from cldarknet import custom
from cldarknet.base.errors import CldarknetError, StrPath, logger
from cldarknet.base.extras import needing
from cldarknet.graph.tensors import Floats, Shape
from cldarknet.models.darknet import plugins
from cldarknet.models.darknet.user_layer import options_of
from cldarknet.offload import functions
from cldarknet.offload.operator import Operator, Placement, refuse_second_derivatives, saved_device
from cldarknet.runtime.selection import DeviceSpec

with needing("tensorflow", "keras"):
    import keras
    import tensorflow as tf

__all__ = ["Conv2D", "Custom", "DepthwiseConv2D", "Network", "offload_convolutions"]

log = logger(__name__)

_Model = TypeVar("_Model", bound=keras.Layer)
_Sides = tuple[int | None, ...]

_TO_NCHW, _TO_NHWC = (0, 3, 1, 2), (0, 2, 3, 1)
_ANY_SIDE = 256  # stands in for a height or width that is not known yet
_NOT_EXPORTABLE = "A SavedModel cannot hold cldarknet's layers. Save a .keras file instead."
_FORMAT = 1  # of what our layers put in a saved model
_saved = keras.saving.register_keras_serializable("cldarknet")


class _OnOpenCL(keras.Layer):
    """Adds the keywords `device` and `precision` to a layer."""

    def __init__(
        self, *arguments: Any, device: DeviceSpec = None, precision: str = "fp32", **options: Any
    ) -> None:
        super().__init__(*arguments, **options)
        self._place(Placement(device, precision))

    def get_config(self) -> dict[str, Any]:
        placement = {"device": self._placement.spec, "precision": self._placement.precision}
        return {**super().get_config(), **placement, "format": _FORMAT}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Any:
        config = dict(config)
        if config.pop("format", None) != _FORMAT:
            raise CldarknetError("this model was saved by another version of cldarknet.")
        return cls(device=saved_device(config.pop("device")), **config)

    def _place(self, placement: Placement) -> None:
        _check_backend()
        self._placement = placement
        self.supports_jit = False  # XLA cannot call out to us


class _Convolving(_OnOpenCL):
    def _place(self, placement: Placement) -> None:
        _geometry(self, 1)  # refuses what we cannot do
        super()._place(placement)

    def _convolve(self, x: tf.Tensor, weights: tf.Tensor, groups: int) -> tf.Tensor:
        if getattr(self, "_operator", None) is None:
            self._operator = Operator(_geometry(self, groups), self._placement)
        return _call(self._operator, x, [weights], self.data_format == "channels_last")[0]


@_saved
class Conv2D(_Convolving, keras.layers.Conv2D):
    """keras.layers.Conv2D, with the same arguments, and `device` and `precision`."""

    def convolution_op(self, inputs: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        return self._convolve(inputs, tf.transpose(kernel, (3, 2, 0, 1)), self.groups)


@_saved
class DepthwiseConv2D(_Convolving, keras.layers.DepthwiseConv2D):
    """keras.layers.DepthwiseConv2D, with the same arguments, and `device` and `precision`."""

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        rows, columns, channels, _ = self.kernel.shape
        weights = tf.reshape(tf.transpose(self.kernel, (2, 3, 0, 1)), (-1, 1, rows, columns))
        y = self._convolve(inputs, weights, channels)
        if self.use_bias:
            y = tf.nn.bias_add(
                y, self.bias, "NHWC" if self.data_format == "channels_last" else "NCHW"
            )
        return y if self.activation is None else self.activation(y)


@_saved
class Custom(_OnOpenCL):
    """A custom layer, on NHWC tensors."""

    def __init__(self, layer: custom.Layer, **options: Any) -> None:
        super().__init__(**options)
        self._layer = layer

    def build(self, input_shape: _Sides) -> None:
        function = functions.CustomLayer(self._layer, Shape(*_known(_nchw(input_shape))[1:]))
        start = function.fitted.start(np.random.default_rng(_seed()))
        self._operator = Operator(function, self._placement)
        self._arrays = [_add_weight(self, name, values, True) for name, values in start.items()]

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return _call(self._operator, inputs, self._arrays)[0]

    def get_config(self) -> dict[str, Any]:
        layer = {"section": self._layer.section, "options": options_of(self._layer)}
        return {**super().get_config(), "layer": layer}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Any:
        section, options = config["layer"]["section"], config["layer"]["options"]
        if (kind := plugins.find(section)) is None:
            raise CldarknetError(
                f"this model has a [{section}] layer. Install or register it first."
            )
        return super().from_config(config | {"layer": kind(**options)})


@_saved
class Network(_OnOpenCL):
    """A Darknet network on NHWC. It returns a list: what each head reads, or its last logits."""

    def __init__(self, cfg: StrPath, weights: StrPath | None = None, **options: Any) -> None:
        super().__init__(**options)
        self._darknet = darknet = (
            functions.Darknet.from_data(cfg) if isinstance(cfg, dict) else functions.Darknet(cfg)
        )
        self._operator = Operator(darknet, self._placement)
        self._arrays = [
            _add_weight(self, darknet.names[number], values, number not in darknet.statistics)
            for number, values in enumerate(darknet.start(weights, _seed()))
        ]
        self.built = True

    def call(self, inputs: tf.Tensor, training: bool | None = False) -> list[tf.Tensor]:
        return _call(self._operator, inputs, self._arrays, True, bool(training and self.trainable))

    def save_darknet(self, path: StrPath, *, force: bool = False) -> None:
        """Write a .weights file. One that exists is replaced only with `force`."""
        self._darknet.save(path, [array.numpy() for array in self._arrays], force)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "cfg": self._darknet.to_data(), "weights": None}


_TWINS = {keras.layers.Conv2D: Conv2D, keras.layers.DepthwiseConv2D: DepthwiseConv2D}


def offload_convolutions(
    model: _Model, *, device: DeviceSpec = None, precision: str = "fp32"
) -> _Model:
    """Make every Conv2D and DepthwiseConv2D of a model ours, in place. Its weights are kept."""
    _check_backend()
    if not isinstance(model, keras.Layer):
        raise CldarknetError(f"the model must be a Keras one, not a {type(model).__name__}.")
    placement = Placement(device, precision)
    layers = model._flatten_layers()
    for layer in layers:
        if ours := next((new for old, new in _TWINS.items() if type(layer) in (old, new)), None):
            try:
                _geometry(layer, 1)
            except CldarknetError as error:
                log.warning(f"'{layer.name}' stays with TensorFlow: {error}")
                continue
            layer.__class__, layer._operator = ours, None
            layer._place(placement)
        elif hasattr(layer, "kernel_size"):
            log.warning(f"'{layer.name}' stays with TensorFlow: it is a {type(layer).__name__}.")
    for layer in layers:
        if isinstance(layer, keras.Model):  # forget what was traced
            layer.train_function = layer.test_function = layer.predict_function = None
            layer.jit_compile = False
    return model


def _geometry(conv: keras.Layer, groups: int) -> functions.Convolution:
    padding = None if conv.padding == "same" else (0, 0)
    return functions.Convolution(tuple(conv.strides), padding, tuple(conv.dilation_rate), groups)


def _call(
    operator: Operator,
    inputs: tf.Tensor,
    arrays: Sequence[Any],
    is_nhwc: bool = True,
    is_training: bool = False,
) -> list[tf.Tensor]:
    if not inputs.dtype.is_floating:
        raise CldarknetError(f"the input must be a tensor of floats, not of {inputs.dtype.name}.")
    sides = _nchw(inputs.shape) if is_nhwc else tuple(inputs.shape)
    shapes = _output_shapes(operator, sides, [tuple(array.shape) for array in arrays])
    statistics = operator.function.statistics if is_training else ()
    seed = tf.random.uniform((), 0, 2**31 - 1, tf.int32) if is_training else tf.constant(0)

    def forward(seed: int, x: Floats, *values: Floats) -> list[Floats]:
        outputs, updates = operator.forward(x, values, int(seed) if is_training else None)
        return outputs + (updates or [values[number] for number in statistics])

    def backward(seed: int, x: Floats, *more: Floats) -> list[Floats]:
        values, dys = more[: len(arrays)], more[len(arrays) :]
        dx, others = operator.backward(x, values, dys, int(seed) if is_training else None)
        return dx + others

    @tf.custom_gradient
    def pulled_back(*given: tf.Tensor) -> tuple[list[tf.Tensor], Any]:
        # TensorFlow traces this in case it is wanted, so it may fail only when it runs.
        def gradients(*more: tf.Tensor) -> list[tf.Tensor]:
            return _on_host(refuse_second_derivatives, more, sizes)

        sizes = [tensor.shape for tensor in given]
        return _on_host(backward, [seed, *given], sizes[: 1 + len(arrays)]), gradients

    @tf.custom_gradient
    def offloaded(*given: tf.Tensor) -> tuple[list[tf.Tensor], Any]:
        def gradients(*dys: tf.Tensor) -> list[tf.Tensor]:
            return list(pulled_back(*given, *dys[: len(shapes)]))

        updated = [arrays[number].shape for number in statistics]
        return _on_host(forward, [seed, *given], [*shapes, *updated]), gradients

    x = tf.transpose(inputs, _TO_NCHW) if is_nhwc else inputs
    results = offloaded(*(tf.cast(tf.convert_to_tensor(t), tf.float32) for t in (x, *arrays)))
    for number, update in zip(statistics, results[len(shapes) :], strict=True):
        arrays[number].assign(tf.stop_gradient(update))
    outputs = [tf.cast(y, inputs.dtype) for y in results[: len(shapes)]]
    return [tf.transpose(y, _TO_NHWC) for y in outputs] if is_nhwc else outputs


def _on_host(function: Any, tensors: Sequence[tf.Tensor], shapes: Sequence[Any]) -> list[tf.Tensor]:
    if tf.executing_eagerly():  # so that our errors reach the caller as they are
        return [tf.convert_to_tensor(y) for y in function(*(t.numpy() for t in tensors))]
    if tf.inside_function():  # or it would be written, and fail when another process ran it
        tf.compat.v1.get_default_graph().mark_as_unsaveable(_NOT_EXPORTABLE)
    results = tf.numpy_function(function, tensors, [tf.float32] * len(shapes))
    return list(map(tf.ensure_shape, tf.nest.flatten(results), shapes))


def _output_shapes(
    operator: Operator, x: _Sides, arrays: Sequence[tuple[int, ...]]
) -> list[_Sides]:
    shapes = operator.output_shapes(_known(x), arrays)
    return [(x[0], c, *((None, None) if None in x[2:] else sides)) for _, c, *sides in shapes]


def _nchw(nhwc: Sequence[int | None]) -> _Sides:
    if len(nhwc) != 4 or nhwc[3] is None:
        raise CldarknetError(f"the input must be NHWC with known channels, not {tuple(nhwc)}.")
    return tuple(nhwc[axis] for axis in _TO_NCHW)


def _known(sides: _Sides) -> tuple[int, ...]:
    return tuple(_ANY_SIDE if side is None else side for side in sides)


def _add_weight(layer: keras.Layer, name: str, values: Floats, is_trainable: bool) -> Any:
    return layer.add_weight(
        shape=values.shape,
        initializer=lambda *_, **__: values,
        dtype="float32",
        trainable=is_trainable,
        autocast=False,
        name=name,
    )


def _check_backend() -> None:
    if (backend := keras.backend.backend()) != "tensorflow":
        raise CldarknetError(f"cldarknet.keras needs KERAS_BACKEND=tensorflow, not {backend}.")


def _seed() -> int:
    """From Python's generator, so that keras.utils.set_random_seed repeats a run."""
    return random.getrandbits(31)
