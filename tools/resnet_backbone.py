"""Turn timm's ResNet-18 into a backbone file for resnet18-voc.cfg, and check it against PyTorch.

It needs torch, safetensors and huggingface_hub.
"""

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
import numpy as np

from cldarknet import Network
from cldarknet.diagnostics.bench import sample_picture
from cldarknet.formats.darknet.weights import Weights, write_weights
from cldarknet.graph.tensors import Floats
from cldarknet.models.darknet.architecture import Architecture
from tools.builtin_cfg import resnet_stages, start

State = Mapping[str, Floats]  # PyTorch's arrays by name

_REPOSITORY = "timm/resnet18.a1_in1k"
_MEAN, _DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)
_NORM_ARRAYS = {
    "biases": "bias",
    "scales": "weight",
    "rolling_mean": "running_mean",
    "rolling_variance": "running_var",
}
_NEGLIGIBLE = 1e-12  # dead filters have such values, and their products are slow on CPUs
_TOLERANCE = 1e-4  # of the largest feature


def write_backbone(state: State, cfg: Path, weights: Path) -> None:
    """`cfg` gets the backbone's layers alone."""
    net = start()
    arrays = {
        (0, "weights"): np.diag(1 / _DEVIATION).reshape(3, 3, 1, 1),
        (0, "biases"): -_MEAN / _DEVIATION,
    }
    for layer, (module, norm) in resnet_stages(net).items():
        arrays[layer, "weights"] = state[f"{module}.weight"]
        arrays |= {(layer, ours): state[f"{norm}.{key}"] for ours, key in _NORM_ARRAYS.items()}
    cfg.write_text(str(net), "utf-8")
    stored = {spec: arrays[spec.layer, spec.name] for spec in Architecture(cfg).specs}
    flushed = {spec: values * (np.abs(values) > _NEGLIGIBLE) for spec, values in stored.items()}
    write_weights(weights, Weights(flushed))


def pytorch_features(state: State, pictures: Floats) -> Floats:
    """ResNet-18 to the end of its third stage, without any of our code."""
    import torch
    from torch.nn import functional as nn

    def conv(x: Any, module: str, norm: str, stride: int = 1) -> Any:
        weights = torch.tensor(state[f"{module}.weight"])
        keys = "running_mean", "running_var", "weight", "bias"
        y = nn.conv2d(x, weights, None, stride, weights.shape[-1] // 2)
        return nn.batch_norm(y, *(torch.tensor(state[f"{norm}.{key}"]) for key in keys))

    x = torch.tensor((pictures - _MEAN[:, None, None]) / _DEVIATION[:, None, None])
    x = nn.max_pool2d(conv(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
    for block in (f"layer{stage}.{number}" for stage in (1, 2, 3) for number in (0, 1)):
        projects = f"{block}.downsample.0.weight" in state
        y = conv(x, f"{block}.conv1", f"{block}.bn1", 2 if projects else 1).relu()
        skip = conv(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if projects else x
        x = (conv(y, f"{block}.conv2", f"{block}.bn2") + skip).relu()
    return np.asarray(x, np.float32)


@click.command(help=__doc__)
@click.argument("output", type=click.Path(dir_okay=False, path_type=Path))
def main(output: Path) -> None:
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    state = load_file(hf_hub_download(_REPOSITORY, "model.safetensors"))
    pictures = (sample_picture((320, 320)).transpose(2, 0, 1)[None] / 255).astype(np.float32)
    with TemporaryDirectory() as folder:
        cfg, weights = Path(folder, "backbone.cfg"), Path(folder, "backbone.weights")
        write_backbone(state, cfg, weights)
        ours, theirs = Network(cfg, weights).forward(pictures)[0], pytorch_features(state, pictures)
        error = np.abs(ours - theirs).max() / theirs.max()
        print(f"The features differ from PyTorch's by at most {error:.1e} of the largest.")
        if not error < _TOLERANCE:
            raise click.ClickException("that is too much, so nothing is written.")
        output.write_bytes(weights.read_bytes())


if __name__ == "__main__":
    main()
