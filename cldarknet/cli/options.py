"""Options that several commands take."""

import re

import click

from cldarknet.network.arguments import PRECISIONS


def parse_size(ctx: click.Context, param: click.Parameter, text: str | None) -> object:
    if text is None:
        return None
    match = re.fullmatch(r"\s*0*([1-9]\d{0,8})\s*(?:[x,]\s*0*([1-9]\d{0,8})\s*)?", text.lower())
    if not match:
        raise click.BadParameter(f"{text!r} is not a size such as 416 or 640x384.")
    return int(match[1]), int(match[2] or match[1])


def not_an_option(ctx: click.Context, param: click.Parameter, text: str | None) -> str | None:
    if text is not None and (not text or text.startswith("--")):
        raise click.BadParameter(f"it needs a file's name, not {text!r}.")
    return text


DEVICE_HELP = "A number from `cldarknet devices`, gpu, cpu, or part of a name."

size = click.option(
    "--size", metavar="N|WxH", callback=parse_size, help="The network's input, if not the cfg's."
)
device = click.option("--device", metavar="SPEC", help=f"{DEVICE_HELP}  [default: the fastest]")
devices = click.option(
    "--device", metavar="SPEC", help=f"{DEVICE_HELP} 0,1 shares the work.  [default: the fastest]"
)
precision = click.option(
    "--precision",
    type=click.Choice(PRECISIONS, case_sensitive=False),
    default="fp32",
    help="fp16 saves memory, and uses NVIDIA's tensor cores.",
)
json_file = click.option(
    "--json",
    "json_path",
    metavar="FILE|-",
    callback=not_an_option,
    help="Write the results as JSON lines; - is stdout.",
)
force = click.option("--force", is_flag=True, help="Replace files that are not earlier results.")
