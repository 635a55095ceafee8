"""Options that several commands take."""

import math
import os
import re
from collections.abc import Callable
from functools import reduce
from typing import Any

import click

from cldarknet.base.addresses import is_address
from cldarknet.base.arguments import PRECISIONS
from cldarknet.profiles.catalogue import profile_names

_Command = Callable[..., None]
Decorator = Callable[[_Command], _Command]


class FloatRange(click.FloatRange):
    """Click's own lets NaN through, since it is neither too small nor too large."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if math.isnan(number := super().convert(value, param, ctx)):
            self.fail(f"{value} is not a number.", param, ctx)
        return number


FRACTION = FloatRange(0, 1)


def all_of(*decorators: Decorator) -> Decorator:
    return lambda command: reduce(lambda inner, outer: outer(inner), decorators[::-1], command)


def parse_size(ctx: click.Context, param: click.Parameter, text: str | None) -> object:
    if text is None:
        return None
    match = re.fullmatch(r"\s*0*([1-9]\d{0,8})\s*(?:[x,]\s*0*([1-9]\d{0,8})\s*)?", text.lower())
    if not match:
        raise click.BadParameter(f"{text!r} is not a size such as 416 or 640x384.")
    return int(match[1]), int(match[2] or match[1])


def path(*names: str, **settings: Any) -> Decorator:
    """An option that names where to write."""
    return click.option(*names, callback=not_an_option, **settings)


def not_an_option(ctx: click.Context, param: click.Parameter, text: str | None) -> str | None:
    if text is not None and (not text or text.startswith("--")):
        raise click.BadParameter(f"it needs a file's name, not {text!r}.")
    if text is not None and is_address(text):  # it would become a folder, password and all
        raise click.BadParameter("it needs a file's name, not an address.")
    return text


def _set_variable(ctx: click.Context, param: click.Parameter, value: str | None) -> None:
    """The flag is its variable for this command, so it holds wherever a device is chosen."""
    if value:
        name = f"CLDARKNET_{param.name}".upper()
        before, os.environ[name] = os.environ.get(name, ""), value
        ctx.find_root().call_on_close(lambda: os.environ.update({name: before}))


def device_options(*names: str, **settings: Any) -> Decorator:
    """--device, and the two that change how it is used."""
    chosen = click.option("--device", *names, metavar="SPEC", **settings)
    variable: dict[str, Any] = {"expose_value": False, "callback": _set_variable}
    profile = click.option(
        "--profile",
        type=click.Choice(profile_names(), case_sensitive=False),
        metavar="NAME",
        help=f"Use the kernels and limits for this kind of device: {', '.join(profile_names())}.",
        **variable,
    )
    binary = click.option(
        "--binary", metavar="FILE", help="For an FPGA: see `cldarknet export`.", **variable
    )
    return all_of(chosen, profile, binary)


DEVICE_HELP = "A number from `cldarknet devices`, gpu, cpu, or part of a name."

model = click.option(
    "--model",
    metavar="NAME|FILE",
    help="From `cldarknet models`, or an .onnx file.  [default: built in]",
)
size = click.option(
    "--size", metavar="N|WxH", callback=parse_size, help="The network's input, if not its own."
)
device = device_options(help=f"{DEVICE_HELP}  [default: the fastest]")
devices = device_options(help=f"{DEVICE_HELP} 0,1 shares the work.  [default: the fastest]")
precision = click.option(
    "--precision",
    type=click.Choice(PRECISIONS, case_sensitive=False),
    default="fp32",
    help="fp16 saves memory, and uses a GPU's matrix units.",
)
json_file = path(
    "--json", "json_path", metavar="FILE|-", help="Write the results as JSON lines; - is stdout."
)
force = click.option("--force", is_flag=True, help="Replace files that are not earlier results.")
