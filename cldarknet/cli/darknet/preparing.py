"""`detector calc_anchors` and `partial`: what comes before training."""

import re
from contextlib import suppress
from pathlib import Path

import click
import numpy as np

from cldarknet.base.errors import CldarknetError
from cldarknet.base.output import MOVE_IT, Output, choose_another, prepare_folder, result_if
from cldarknet.cli import console, options
from cldarknet.cli.darknet import flags
from cldarknet.data.anchors import fit_anchors
from cldarknet.data.reader import read_for_anchors
from cldarknet.formats.darknet.weights import Weights, read_weights, write_weights
from cldarknet.models.darknet.architecture import Architecture
from cldarknet.models.darknet.start import stored_arrays
from cldarknet.train.fitting import box_sizes

_SIDE = click.IntRange(1, 10**6)
_MOST_CELLS = 32  # a smaller width is a [region]'s grid, whose anchors need decimals


@flags.command("calc_anchors")
@flags.file_argument("data")
@click.option("-num_of_clusters", type=click.IntRange(1, 100), default=5, help="How many anchors.")
@click.option("-width", type=_SIDE, required=True, help="The network's.")
@click.option("-height", type=_SIDE, required=True, help="The network's.")
@options.force
def calc_anchors(data: str, num_of_clusters: int, width: int, height: int, force: bool) -> None:
    """Cluster the training boxes' sizes, and write anchors.txt and counters_per_class.txt."""
    dataset = read_for_anchors(data)
    examples = dataset.examples
    anchors, overlap = fit_anchors(box_sizes(examples, (width, height)), num_of_clusters)
    ids = np.concatenate([example.boxes[:, 0] for example in examples]).astype(int)
    counts = "counters_per_class = " + ", ".join(
        map(str, np.bincount(ids, None, dataset.description.classes or 0))
    )
    form = "3.0f" if width > _MOST_CELLS else "2.4f"
    pairs = ", ".join(f"{w:{form}},{h:{form}}" for w, h in anchors)
    console.result(f"{counts}\n\n avg IoU = {100 * overlap:.2f} %\n\nanchors = {pairs}")
    texts = {"anchors.txt": pairs, "counters_per_class.txt": counts}
    files = [Output(name, force, MOVE_IT, result_if(_is_as_written)) for name in texts]
    for file, text in zip(files, texts.values(), strict=True):
        file.write(text)


@flags.command("partial")
@flags.file_argument("cfg")
@flags.file_argument("weights")
@click.argument("out", callback=options.not_an_option)
@click.argument("layers", metavar="N", type=click.IntRange(1))
@click.option("--force", is_flag=True, help="Replace OUT if it holds something else.")
def partial(cfg: str, weights: str, out: str, layers: int, force: bool) -> None:
    """Darknet's `partial`: save the weights of the first N layers, to start training from."""
    architecture = Architecture(cfg)
    if layers > len(architecture.layers):
        raise CldarknetError(f"{cfg} has only {len(architecture.layers)} layers, not {layers}.")
    if not (specs := [spec for spec in architecture.specs if spec.layer < layers]):
        raise CldarknetError(f"the first {layers} layers of {cfg} have no weights.")
    stored = stored_arrays(architecture, weights)
    if missing := [spec for spec in specs if spec not in stored]:
        raise CldarknetError(f"{weights} fits {cfg} only before layer {missing[0].layer}.")
    cut = Weights({spec: stored[spec] for spec in specs})
    file = Output(out, force, choose_another("OUT"), result_if(lambda path: _holds(path, cut)))
    prepare_folder(file.path.parent)
    with file.writing(durable=True) as temporary:
        write_weights(temporary, cut)
    console.note(f"Saved layers 0 to {layers - 1} as {file.path}.", "dim")


def _is_as_written(path: Path) -> bool:
    """People space their own anchors otherwise, and their editors end the line."""
    side = r"(?:  \d| \d\d|\d{3,}|\d+\.\d{4})"
    forms = rf"{side},{side}(, {side},{side})*|counters_per_class = \d+(, \d+)*"
    return bool(re.fullmatch(forms.encode(), path.read_bytes()))


def _holds(path: Path, weights: Weights) -> bool:
    with suppress(CldarknetError):
        earlier = read_weights(path, list(weights.arrays))
        pairs = zip(earlier.arrays.values(), weights.arrays.values(), strict=True)
        return earlier.seen == weights.seen and all(np.array_equal(a, b) for a, b in pairs)
    return False
