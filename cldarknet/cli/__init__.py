"""The command line. Each command parses, calls and prints."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from itertools import takewhile

import click

from cldarknet import __version__
from cldarknet.base.errors import CldarknetError, did_you_mean, harmless
from cldarknet.cli import console
from cldarknet.cli.darknet import command_first

# Each command's module is loaded only when it is wanted, so that `detect` starts quickly.
_COMMANDS = {
    "detect": "commands.detect.detect",
    "faces": "commands.faces.faces",
    "classify": "commands.classify.classify",
    "devices": "commands.devices.devices",
    "info": "commands.listings.info",
    "models": "commands.listings.models",
    "bench": "commands.bench.bench",
    "tune": "commands.tune.tune",
    "init": "commands.datasets.init",
    "check": "commands.datasets.check",
    "anchors": "commands.datasets.anchors",
    "train": "commands.train.train",
    "map": "commands.scoring.map_command",
    "export": "commands.export.export",
    "detector": "darknet.groups.detector",
    "classifier": "darknet.groups.classifier",
    "partial": "darknet.preparing.partial",
}
_DARKNETS = "detector", "classifier", "partial"
_ONE_DASH_FLAG = re.compile(r"-(?!h$)[A-Za-z]\w*")


@contextmanager
def _harmless_usage_errors() -> Iterator[None]:
    """Click prints these itself, and they quote the arguments."""
    try:
        yield
    except click.UsageError as error:
        if (message := harmless(error.format_message())) == error.format_message():
            raise
        raise click.UsageError(message, error.ctx) from None


class _Commands(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if args and args[0] not in ("-h", "--help", "--version"):
            args = command_first(args, _DARKNETS)
        if args[:1] == ["detect"] and any(
            map(_ONE_DASH_FLAG.fullmatch, takewhile("--".__ne__, args))
        ):
            ctx.fail(
                "options have two dashes. Darknet's one-dash flags go with "
                "`cldarknet detector test DATA CFG WEIGHTS`."
            )
        with _harmless_usage_errors():
            if args and args[0] not in _COMMANDS and not args[0].startswith("-"):
                is_source = "." in args[0] or "/" in args[0]
                hint = f" Try: cldarknet detect {args[0]}" if is_source else ""
                ctx.fail(
                    f"there is no command '{args[0]}'.{hint or did_you_mean(args[0], _COMMANDS)}"
                )
            return super().parse_args(ctx, args)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module, name = _COMMANDS[cmd_name].rsplit(".", 1)
        command: click.Command = getattr(import_module(f"{__name__}.{module}"), name)
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            with console.in_use(), _harmless_usage_errors():
                return super().invoke(ctx)
        except CldarknetError as error:
            console.report(error)
        except MemoryError:
            console.report(CldarknetError("out of memory. Try a smaller batch, size or picture."))
        return ctx.exit(1)


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(__version__, prog_name="cldarknet")
def main() -> None:
    """Darknet/YOLO object detection on any OpenCL device.

    Start with: cldarknet detect photo.jpg
    """
