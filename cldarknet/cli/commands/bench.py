"""`cldarknet bench`."""

from collections.abc import Sequence
from functools import partial

import click

from cldarknet.base import display
from cldarknet.base.errors import megabytes, printable
from cldarknet.cli import console, options
from cldarknet.cli.arguments import Arguments, model_alone, note_smaller_inputs
from cldarknet.cli.run.result_files import JsonLines
from cldarknet.diagnostics.bench import (
    time_calls,
    time_model,
    training_steps,
)
from cldarknet.diagnostics.layer_times import LayerTime, time_layers
from cldarknet.graph.model import Model
from cldarknet.kernels.ceilings import Ceilings
from cldarknet.models.catalogue import find_model
from cldarknet.models.darknet.architecture import Architecture
from cldarknet.models.darknet.reader import model_of
from cldarknet.models.darknet.start import stored_or_random
from cldarknet.runtime.device import Device
from cldarknet.runtime.selection import devices, select_device, self_test

_HEADINGS = ["Device", ">ms a batch", ">Fastest", ">Pictures/s", ">GFLOP/s", ">Boxes", ">Memory"]


@click.command()
@click.argument("positional", metavar="CFG|MODEL [WEIGHTS]", nargs=-1, required=True)
@click.option(
    "--batch",
    type=click.IntRange(1),
    metavar="N",
    help="[default: 1; --train: the cfg's mini-batch]",
)
@click.option("--train", is_flag=True, help="Time a whole training step instead.")
@click.option("--layers", is_flag=True, help="Also time each layer, by the device's clock.")
@options.size
@options.device_options("specs", multiple=True, help=f"{options.DEVICE_HELP} Or all.")
@options.precision
@options.json_file
@options.force
def bench(
    positional: tuple[str, ...],
    batch: int | None,
    train: bool,
    layers: bool,
    size: tuple[int, int] | None,
    specs: tuple[str, ...],
    precision: str,
    json_path: str | None,
    force: bool,
) -> None:
    """Time detection, from 8-bit pictures on the host to final boxes on the host.

    MODEL is a name from `cldarknet models`, or an .onnx file, which may be a classifier. A Darknet
    model without WEIGHTS gets random ones, with a threshold that leaves about 30 boxes. Repeat
    --device, or give --device all, to compare devices.
    """
    if train and layers:
        raise click.UsageError("--train goes without --layers.")
    given, chosen = model_alone(positional), _devices(specs)
    if train:
        architecture = Architecture(given.cfg or find_model(given.model).cfg, size)
        arrays = partial(stored_or_random, architecture, given.weights)
        model, net = model_of(architecture, None, arrays, not given.weights), architecture.net
        batch = batch or max(net.integer("batch", 1) // net.integer("subdivisions", 1, 1), 1)
    else:
        model = _load(given, size)
        note_smaller_inputs(model)
    rows, tables, batch = [], [], batch or 1
    bar = display.progress_bar("Timing", len(chosen))
    with JsonLines(json_path, force) as json_lines, bar:
        for device in chosen:
            if train:
                steps = training_steps(architecture, given.weights, batch, device, precision)
                with steps as (step, train_step):
                    timing, boxes, memory = time_calls(step), None, train_step.queue.allocated
            else:
                timing, boxes, memory = time_model(model, device, precision, batch)
            rate = batch / timing.median
            record = {
                "cfg": model.file,
                "size": (model.input.width, model.input.height),
                "train": train,
                "batch": batch,
                "precision": precision,
                "device": device.name,
                "driver": f"{device.platform} {device.driver}",
                "median_ms": 1e3 * timing.median,
                "fastest_ms": 1e3 * timing.fastest,
                "pictures_per_second": rate,
                "boxes": boxes,
                "device_bytes": memory,
            }
            if layers:
                times, ceilings = time_layers(model, device, precision, batch)
                record |= {"ceilings": vars(ceilings), "layers": [vars(one) for one in times]}
                tables.append((device, times, ceilings))
            json_lines.write(record)
            both = f"{1e3 * timing.median:.2f}", f"{1e3 * timing.fastest:.2f}"
            flops = model.flops * (3 if train else 1)  # backward is two more products a layer
            rates = f"{rate:,.1f}", f"{rate * flops / 1e9:,.0f}"
            rows.append((device, *both, *rates, "" if boxes is None else boxes, megabytes(memory)))
            bar.advance()
    if not json_lines.is_stdout:
        for table in tables:
            _print_layers(*table)
        console.print_table(_HEADINGS, rows)
        kind = "random" if model.has_random_weights else "its own"
        console.result(f"Medians. Input {model.input}, batch {batch}, {precision}, {kind} weights.")


def _load(given: Arguments, size: tuple[int, int] | None) -> Model:
    """An ONNX file says what it does. Any other model must be a detector."""
    if given.is_onnx and (model := given.load(size=size)).task:
        return model
    return given.load("detect", size, random=True)


def _print_layers(device: Device, times: Sequence[LayerTime], ceilings: Ceilings) -> None:
    total = sum(one.seconds for one in times)
    rows = [
        (
            *(one.layer, one.method, one.output, f"{1e3 * one.seconds:.3f}"),
            f"{one.seconds / total:.1%}",
            f"{one.flops / one.seconds / 1e12:.3f}" if one.flops else "",
            f"{one.bytes / one.seconds / 1e9:,.1f}",
            f"{one.share_of(ceilings):.0%}",
        )
        for one in times
    ]
    headings = [">#", "Method", ">Output", ">ms", ">Of all", ">TFLOP/s", ">GB/s", ">Of ceiling"]
    console.print_table(headings, rows)
    most = f"{ceilings.flops / 1e12:.3f} TFLOP/s and {ceilings.bytes / 1e9:,.1f} GB/s"
    line = printable(f"The layers take {1e3 * total:.3f} ms. {device} can do {most}.")
    console.result(line, end="\n\n")


def _devices(specs: tuple[str, ...]) -> list[Device]:
    if "all" in specs:
        select_device("")  # explains itself if none works
        return [select_device(device) for device in devices() if self_test(device) is None]
    return [select_device(spec) for spec in specs or [None]]
