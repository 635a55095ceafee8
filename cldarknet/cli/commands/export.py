"""`cldarknet export`."""

import os
from dataclasses import replace
from pathlib import Path

import click
from click.core import ParameterSource

from cldarknet.base.errors import megabytes, printable
from cldarknet.base.output import Output, choose_another, prepare_folder
from cldarknet.cli import console, options
from cldarknet.cli.arguments import sort_arguments
from cldarknet.export.opencl import model_as_opencl
from cldarknet.formats.kinds import needs_darknet
from cldarknet.graph.model import Model
from cldarknet.kernels.conv.engine import DE5_NET, SMALLEST
from cldarknet.models import is_whole_model
from cldarknet.profiles.profile import Budget

_FPGA_MHZ = 200
_MOST = 10**6


@click.command()
@click.argument("positional", metavar="[MODEL | CFG WEIGHTS [NAMES]] [FILE.onnx|FILE.cl]", nargs=-1)
@click.option("--onnx", is_flag=True, help="An ONNX model, for any batch size, with decoded boxes.")
@click.option("--opencl", is_flag=True, help="One OpenCL source, for an FPGA's compiler.")
@click.option("--model", metavar="NAME", help="One of `cldarknet models`.  [default: built in]")
@click.option("--cfg", metavar="FILE", help="A Darknet cfg.")
@click.option("--weights", metavar="FILE", help="Its weights.")
@click.option("--names", metavar="FILE", help="Class names, to be kept with the model.")
@options.path(
    "--output", metavar="PATH", help="A file or a folder.  [default: named after the weights]"
)
@options.size
@click.option(
    "--multipliers",
    type=click.IntRange(SMALLEST.multipliers, _MOST),
    default=DE5_NET.multipliers,
    help="The FPGA's, for floats.",
)
@click.option(
    "--memory",
    metavar="KIB",
    type=click.IntRange(SMALLEST.memory_kib, _MOST),
    default=DE5_NET.memory_kib,
    help="On the FPGA's chip.",
)
@options.precision
@click.option("--force", is_flag=True, help="Replace an earlier export.")
def export(
    positional: tuple[str, ...],
    onnx: bool,
    opencl: bool,
    output: str | None,
    size: tuple[int, int] | None,
    multipliers: int,
    memory: int,
    precision: str,
    force: bool,
    **files: str | None,
) -> None:
    """Write a Darknet model for another runtime."""
    if onnx == opencl:
        raise click.UsageError("choose one format: --onnx or --opencl.")
    for name in ("multipliers", "memory", "precision") if onnx else ():
        if click.get_current_context().get_parameter_source(name) != ParameterSource.DEFAULT:
            raise click.UsageError(f"--{name} is for --opencl.")
    outputs = [argument for argument in positional if argument.lower().endswith((".onnx", ".cl"))]
    arguments = sort_arguments([one for one in positional if one not in outputs], **files)
    if arguments.is_onnx:
        raise needs_darknet(arguments.model)
    if arguments.is_default and (meant := next(filter(is_whole_model, outputs), None)):
        raise click.UsageError(
            f"{meant} is taken as the model, but only Darknet's cfg and weights can be exported. "
            "To write the built-in model, name the file with --output."
        )
    outputs += [output] if output else []
    if len(outputs) > 1:
        raise click.UsageError(f"both {outputs[0]} and {outputs[1]} are given as the output.")
    if arguments.sources:
        raise click.UsageError(
            f"{arguments.sources[0]} is not a model's name, a cfg, weights or class names."
        )
    if arguments.lacks_a_file and (onnx or not arguments.cfg):
        raise click.UsageError("give a model's name, or both a cfg and its weights.")
    if opencl:  # no kernel depends on the weights
        arguments = replace(arguments, weights=None)
    model, output = arguments.load(size=size, random=opencl), outputs[0] if outputs else os.curdir
    if onnx:
        _write_onnx(model, Path(arguments.weights or model.file).stem, output, force)
    else:
        budget = Budget(multipliers=multipliers, memory_kib=memory)
        _write_opencl(model, output, force, budget, precision)


def _free_file(output: str, stem: str, suffix: str, force: bool) -> Output:
    is_folder = os.path.isdir(output) or output.endswith(("/", os.sep))  # noqa: PTH112
    path = Path(output, stem + suffix) if is_folder else Path(output)
    if path.suffix.lower() != suffix:  # so that not even --force can replace the weights
        raise click.UsageError(f"the output is a folder or ends in {suffix}, unlike {output}.")
    file = Output(path, force, choose_another("--output"))
    prepare_folder(path.parent)
    return file


def _write_onnx(model: Model, stem: str, output: str, force: bool) -> None:
    from cldarknet.export.onnx_model import model_as_onnx  # slow to import

    file = _free_file(output, stem, ".onnx", force)
    content = model_as_onnx(model)
    file.write(content)
    takes = f"any number of {model.input} pictures"
    console.result(printable(f"Wrote {file.path} ({megabytes(len(content))}), for {takes}."))


def _write_opencl(model: Model, output: str, force: bool, budget: Budget, precision: str) -> None:
    file = _free_file(output, Path(model.file).stem, ".cl", force)
    source = model_as_opencl(model, budget, precision)
    file.write(source.text)
    engine = source.engine
    console.result(printable(f"Wrote {file.path}. Build it, and give the result to --binary."))
    console.result(
        f"Its engine has {engine.term_lanes * engine.filter_lanes} multipliers and "
        f"{engine.local_bytes // 1024} KiB of tiles. At {_FPGA_MHZ} MHz, the convolutions of one "
        f"{model.input} picture would take {source.cycles / _FPGA_MHZ / 1e6:.2g} s (calculated)."
    )
