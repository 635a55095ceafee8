"""The command line. Each command parses, calls and prints."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from itertools import takewhile
from pathlib import Path

import click

from cldarknet import __version__
from cldarknet.base.errors import CldarknetError, did_you_mean, harmless
from cldarknet.base.resources import read_table
from cldarknet.cli import console
from cldarknet.cli.darknet import command_first

# Each command's module is loaded only when it is wanted, so that `detect` starts quickly.
_COMMANDS = {
    "detect": "commands.detect.detect",
    "faces": "commands.faces.faces",
    "classify": "commands.classify.classify",
    "serve": "commands.serve.serve",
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
def _reworded_usage_errors() -> Iterator[None]:
    """Click prints these itself, and they quote the arguments."""
    try:
        yield
    except click.UsageError as error:
        message = harmless(_with_our_option(error) or error.format_message())
        if message == error.format_message():
            raise
        raise click.UsageError(message, error.ctx) from None


def _with_our_option(error: click.UsageError) -> str | None:
    """Click's own guess goes by spelling, and offers --cfg for --conf."""
    if isinstance(error, click.NoSuchOption) and error.ctx:
        command = error.ctx.command_path.removeprefix(f"{error.ctx.find_root().info_name} ")
        for options, answers in read_table(Path(__file__).parent / "foreign_options.toml").items():
            is_meant = error.option_name.replace("_", "-") in options.split()
            for commands, answer in answers.items():
                if is_meant and command in commands.split(", "):
                    return f"No such option '{error.option_name}'. {answer}"
    return None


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
        with _reworded_usage_errors():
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
        for one in (command, *getattr(command, "commands", {}).values()):
            one.short_help = (one.help or "").split("\n\n")[0]  # or lists would cut it to one line
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            with console.in_use(), _reworded_usage_errors():
                return super().invoke(ctx)
        except CldarknetError as error:
            console.report(error)
        except MemoryError:
            console.report(CldarknetError("out of memory. Try a smaller batch, size or picture."))
        return ctx.exit(1)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True}
)
@click.version_option(__version__, prog_name="cldarknet")
def main() -> None:
    """Darknet/YOLO object detection on any OpenCL device.

    Start with: cldarknet detect photo.jpg
    """
