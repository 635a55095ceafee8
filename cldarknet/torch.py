"""Modules for PyTorch that compute on any OpenCL device. docs/frameworks.md describes them."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from cldarknet import custom
from cldarknet.base.arguments import check_count
from cldarknet.base.errors import CldarknetError, StrPath, logger
from cldarknet.base.extras import needing
from cldarknet.graph.tensors import Floats, Shape
from cldarknet.offload import functions, migration
from cldarknet.offload.operator import Operator, Placement, refuse_second_derivatives
from cldarknet.runtime.selection import DeviceSpec

with needing("torch"):
    import torch

__all__ = ["Conv2d", "Custom", "Network", "load", "offload_convolutions"]

log = logger(__name__)

_Model = TypeVar("_Model", bound=torch.nn.Module)

_FORMAT = 1  # of what our modules put in a saved model


class _OnOpenCL(torch.nn.Module):
    """Is saved and copied as plain data, from which its operator is made anew."""

    _operator: Operator

    def __getstate__(self) -> dict[str, Any]:
        state, placement = super().__getstate__(), self._operator.placement
        saved = {"format": _FORMAT, "device": placement.spec, "precision": placement.precision}
        others = {k: v for k, v in state.items() if k not in ("_operator", "_darknet", "_layer")}
        return others | {"cldarknet": saved | self._describe()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        saved = state.pop("cldarknet", None) or migration.migrated(state)
        if saved["format"] != _FORMAT:
            raise CldarknetError("this model was saved by another version of cldarknet.")
        super().__setstate__(state)
        self._restore(saved, Placement(saved["device"], saved["precision"], is_saved=True))

    def _describe(self) -> dict[str, Any]:
        """What `_restore` needs beyond PyTorch's own attributes."""
        return {}


class Conv2d(_OnOpenCL, torch.nn.Conv2d):
    """torch.nn.Conv2d, with the same arguments, but `device` is an OpenCL one."""

    def __init__(
        self, *arguments: Any, device: DeviceSpec = None, precision: str = "fp32", **options: Any
    ) -> None:
        super().__init__(*arguments, **options)
        self._operator = _convolution(self, Placement(device, precision))

    def forward(self, input: torch.Tensor) -> torch.Tensor:  # PyTorch's name for it
        if (x := _checked(input)).dim() == 3:
            return self.forward(x[None])[0]
        if self.padding_mode != "zeros":
            x = torch.nn.functional.pad(x, self._reversed_padding_repeated_twice, self.padding_mode)
        arrays = [self.weight] if self.bias is None else [self.weight, self.bias]
        return _call(self._operator, x, arrays)[0]

    def _restore(self, saved: dict[str, Any], placement: Placement) -> None:
        self._operator = _convolution(self, placement)


class Custom(_OnOpenCL):
    """A custom layer, with the parameters that it has for an input of (channels, height, width)."""

    def __init__(
        self,
        layer: custom.Layer,
        input_shape: tuple[int, int, int],
        *,
        device: DeviceSpec = None,
        precision: str = "fp32",
    ) -> None:
        super().__init__()
        if not (isinstance(input_shape, Sequence) and len(input_shape) == 3):
            raise CldarknetError(f"input_shape is (channels, height, width), not {input_shape!r}.")
        shape = tuple(check_count("each of input_shape", side) for side in input_shape)
        function = functions.CustomLayer(layer, Shape(*shape))
        self._operator = Operator(function, Placement(device, precision))
        self._layer, self._input_shape = layer, shape
        self._names = list(function.fitted.array_shapes)
        for name, values in function.fitted.start(np.random.default_rng(_seed())).items():
            if hasattr(self, name):
                raise CldarknetError(f"a torch.nn.Module cannot have a parameter named {name!r}.")
            self.register_parameter(name, torch.nn.Parameter(torch.from_numpy(values)))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return _call(self._operator, _checked(x), [getattr(self, name) for name in self._names])[0]

    def extra_repr(self) -> str:
        return repr(self._layer)

    def _describe(self) -> dict[str, Any]:
        return {"layer": self._layer}  # its class is the user's, and need not be registered

    def _restore(self, saved: dict[str, Any], placement: Placement) -> None:
        self._layer = saved["layer"]
        function = functions.CustomLayer(self._layer, Shape(*self._input_shape))
        self._operator = Operator(function, placement)


class Network(_OnOpenCL):
    """A Darknet network. It returns a list: what each head reads, or else its last logits."""

    def __init__(
        self,
        cfg: StrPath,
        weights: StrPath | None = None,
        *,
        device: DeviceSpec = None,
        precision: str = "fp32",
    ) -> None:
        super().__init__()
        self._darknet = darknet = functions.Darknet(cfg)
        self._operator = Operator(darknet, Placement(device, precision))
        for number, values in enumerate(darknet.start(weights, _seed())):
            name, tensor = darknet.names[number], torch.tensor(values)
            if number in darknet.statistics:
                self.register_buffer(name, tensor)
            else:
                self.register_parameter(name, torch.nn.Parameter(tensor))

    def forward(self, x: torch.Tensor) -> list[torch.Tensor]:
        return _call(self._operator, _checked(x), self._arrays(), self.training)

    def save_darknet(self, path: StrPath, *, force: bool = False) -> None:
        """Write a .weights file. One that exists is replaced only with `force`."""
        self._darknet.save(path, _floats(self._arrays()), force)

    def extra_repr(self) -> str:
        return str(self._darknet.architecture.cfg)

    def _arrays(self) -> list[torch.Tensor]:
        return [getattr(self, name) for name in self._darknet.names]

    def _describe(self) -> dict[str, Any]:
        return {"cfg": self._darknet.to_data()}

    def _restore(self, saved: dict[str, Any], placement: Placement) -> None:
        self._darknet = functions.Darknet.from_data(saved["cfg"])
        self._operator = Operator(self._darknet, placement)


def load(file: Any, map_location: Any = None) -> Any:
    """torch.load with weights_only=False, which also opens what earlier releases saved."""
    return torch.load(file, map_location, pickle_module=migration, weights_only=False)


def offload_convolutions(
    model: _Model, *, device: DeviceSpec = None, precision: str = "fp32"
) -> _Model:
    """Make every torch.nn.Conv2d of a model ours, in place. Its parameters and hooks are kept."""
    if not isinstance(model, torch.nn.Module):
        raise CldarknetError(f"the model must be a torch.nn.Module, not {type(model).__name__}.")
    placement = Placement(device, precision)
    for name, module in model.named_modules():
        if type(module) in (torch.nn.Conv2d, Conv2d):
            try:
                module._operator = _convolution(module, placement)
                module.__class__ = Conv2d
            except CldarknetError as error:
                log.warning(f"'{name}' stays with PyTorch: {error}")
        elif isinstance(module, torch.nn.modules.conv._ConvNd):
            log.warning(f"'{name}' stays with PyTorch: it is a {type(module).__name__}.")
    return model


def _convolution(conv: torch.nn.Conv2d, placement: Placement) -> Operator:
    padding = conv.padding if conv.padding_mode == "zeros" else "valid"
    sides = (0, 0) if padding == "valid" else None if padding == "same" else conv.padding
    return Operator(
        functions.Convolution(conv.stride, sides, conv.dilation, conv.groups), placement
    )


def _checked(x: object) -> torch.Tensor:
    if not (isinstance(x, torch.Tensor) and x.is_floating_point()):
        kind = x.dtype if isinstance(x, torch.Tensor) else type(x).__name__
        raise CldarknetError(f"the input must be a tensor of floats, not {kind}.")
    return x


def _call(
    operator: Operator, x: torch.Tensor, arrays: Sequence[torch.Tensor], is_training: bool = False
) -> list[torch.Tensor]:
    if torch.compiler.is_dynamo_compiling():  # torch.compile cannot follow us into a driver
        return list(torch.compiler.disable(_call)(operator, x, arrays, is_training))
    if torch.jit.is_tracing() or torch._subclasses.fake_tensor.is_fake(x):
        # An export would take this call's results for constants.
        raise CldarknetError("cldarknet's modules cannot be traced or exported.")
    return list(_Offloaded.apply(operator, _seed() if is_training else None, x, *arrays))


class _Offloaded(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, operator: Operator, seed: int | None, x: torch.Tensor, *arrays: torch.Tensor
    ) -> tuple[torch.Tensor, ...]:
        statistics = operator.function.statistics
        values, *others = _floats([x, *arrays])
        outputs, updates = operator.forward(values, others, seed)
        # Statistics are saved as copies, since a later call may update them before our backward.
        context.save_for_backward(
            x, *(array.clone() if n in statistics else array for n, array in enumerate(arrays))
        )
        context.operator, context.seed = operator, seed
        for number, update in zip(statistics, updates, strict=False):
            arrays[number].copy_(torch.from_numpy(update))
        return tuple(torch.from_numpy(y).to(x) for y in outputs)

    @staticmethod
    def backward(context: Any, *dys: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        if torch.is_grad_enabled():  # create_graph=True
            refuse_second_derivatives()
        given, wanted = context.saved_tensors, context.needs_input_grad[2:]
        x, *arrays = _floats(given)
        dx, others = context.operator.backward(
            x, arrays, _floats(dys), context.seed, wanted[0], any(wanted[1:])
        )
        found = dict(enumerate(dx)) | dict(enumerate(others, 1))
        gradients = (
            torch.from_numpy(found[number]).to(tensor) if wanted[number] else None
            for number, tensor in enumerate(given)
        )
        return None, None, *gradients


def _floats(tensors: Sequence[torch.Tensor]) -> list[Floats]:
    return [tensor.detach().float().numpy(force=True) for tensor in tensors]


def _seed() -> int:
    """From PyTorch's generator, so that torch.manual_seed repeats a run."""
    return int(torch.randint(2**31, ()))
