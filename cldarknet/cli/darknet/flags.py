"""Darknet's flags: they have one dash, may stand anywhere, and an unknown one stops nothing."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from pathlib import Path
from typing import Any

import click

from cldarknet.base.errors import CldarknetError, did_you_mean, logger
from cldarknet.base.resources import read_table
from cldarknet.cli import options
from cldarknet.cli.arguments import check_kind
from cldarknet.cli.darknet import command_first
from cldarknet.runtime.selection import devices, select_device

log = logger(__name__)

_FLAGS = read_table(Path(__file__).with_suffix(".toml"))
_WITH_A_VALUE, _ADVICE = _FLAGS["with_a_value"], _FLAGS["advice"]
_DARKNETS = *_WITH_A_VALUE, *_FLAGS["without_a_value"]
_LIST = re.compile(r"[^,\s]+")
_FILE_ORDER = {".data": 0, ".cfg": 1, ".weights": 2}


class Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Unknown flags are taken out first, since click would read -size as -s ize."""
        known = {
            name: not option.is_flag
            for option in self.get_params(ctx)
            if isinstance(option, click.Option)
            for name in option.opts
        }
        spellings = {_bare(flag): flag for flag in (*_DARKNETS, *known)}
        spellings |= {_bare(other): flag for other, flag in _FLAGS["other_names"].items()}
        kept, files, rest = list[str](), list[str](), list(args)
        while rest and rest[0] != "--":
            word = rest.pop(0)
            name, sign, value = word.partition("=")
            if not re.fullmatch(r"--?[A-Za-z][^/\\]*", name):
                files.append(word)
                continue
            flag = name if name in known else spellings.get(_bare(name), name)
            if known.get(flag) or flag in _WITH_A_VALUE:
                values = [value] if sign else _take_first(rest)
            elif sign:
                flag, values = flag + sign + value, []
            else:
                is_darknets = flag in known or flag in _DARKNETS
                has_number = not is_darknets and rest and re.fullmatch(r"-?\d*\.?\d+", rest[0])
                values = _take_first(rest) if has_number else []
            if flag in known or flag.startswith("--"):
                kept += flag, *values
            else:
                _warn_of(flag, ctx, known)
        # A flag that lacks its value stays last, where click reports it.
        return super().parse_args(ctx, _in_order(files) + kept + rest)


class Group(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        names = {name.replace("_", ""): name for name in self.commands}  # as in calcanchors
        args = command_first(args, [*self.commands, *names])
        return super().parse_args(ctx, [*(names.get(word, word) for word in args[:1]), *args[1:]])


def _bare(flag: str) -> str:
    """hank-ai's Darknet takes no notice of dashes, underscores and capitals."""
    return re.sub("[-_]", "", flag).lower()


def _take_first(words: list[str]) -> list[str]:
    return [words.pop(0)] if words else []


def _warn_of(flag: str, ctx: click.Context, known: Iterable[str]) -> None:
    advice = f" {_ADVICE.get(flag, '')}" if flag in _DARKNETS else did_you_mean(flag, known)
    log.warning(f"{flag} is not honoured by `{ctx.command_path}`.{advice}".rstrip())


def _in_order(files: list[str]) -> list[str]:
    """hank-ai's Darknet tells DATA, CFG and WEIGHTS by their suffixes."""
    places = {file: _FILE_ORDER.get(Path(file).suffix, len(_FILE_ORDER)) for file in files}
    has_data_and_cfg = {0, 1} <= set(places.values())
    return sorted(files, key=places.__getitem__) if has_data_and_cfg else files


def command(name: str) -> Callable[[Callable[..., None]], click.Command]:
    """Scripts pass these flags to every command, even one that has no window or device."""
    harmless = {"-dont_show": True, "-nogpu": True, "-i": False}

    def make(function: Callable[..., None]) -> click.Command:
        made = click.command(name, cls=Command)(function)
        for flag in harmless.keys() - {flag for one in made.params for flag in one.opts}:
            made.params.append(
                click.Option([flag], is_flag=harmless[flag], expose_value=False, hidden=True)
            )
        return made

    return make


def on_a_device(function: Callable[..., None]) -> Callable[..., None]:
    """The command gets `device`, whichever flag named it, and `precision`."""

    @click.option("-i", "number", type=int, metavar="N", help="Which GPU, from 0.")
    @click.option("-nogpu", is_flag=True, help="Use the CPU.")
    @options.device
    @options.precision
    @wraps(function)
    def choose(number: int | None, nogpu: bool, device: str | None, **others: Any) -> None:
        if nogpu or (number is not None and number < 0):
            device = "cpu"
        elif number is not None:
            device = among_equals([number], device)
        function(device=device, **others)

    return choose


def among_equals(numbers: Sequence[int], device: str | None) -> str:
    """Darknet counts one maker's GPUs, so these count the devices like the one that would run."""
    best = select_device(device)
    equals = [one for one in devices() if (one.platform, one.kind) == (best.platform, best.kind)]
    if max(numbers) >= len(equals):
        listing = "".join(f"\n  {number}: {one}" for number, one in enumerate(equals))
        raise CldarknetError(f"there is no GPU {max(numbers)}. -i and -gpus can name:{listing}")
    return ",".join(str(equals[number].index) for number in numbers)


def file_argument(kind: str, required: bool = True) -> options.Decorator:
    """Files with other suffixes go by their place, so one in the wrong place is named."""

    def check(ctx: click.Context, param: click.Parameter, value: str | None) -> str | None:
        if value is not None:
            check_kind(value, kind, kind.upper())
        return value

    return click.argument(kind, required=required, callback=check)


def _class_ranges(ctx: click.Context, param: click.Parameter, value: str | None) -> list[range]:
    parts = [re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", one) for one in _LIST.findall(value or "")]
    if not all(parts):
        raise click.BadParameter("give class numbers, as in 2,5-8.")
    return [range(int(part[1]), int(part[2] or part[1]) + 1) for part in parts if part]


model_files = options.all_of(*map(file_argument, ("data", "cfg", "weights")))
thresh = click.option(
    "-thresh", type=options.FRACTION, default=0.25, help="Keep scores above this."
)
nms = click.option(
    "-nms", type=options.FRACTION, default=0.45, help="The overlap that drops a box."
)
skipclasses = click.option(
    "-skipclasses", metavar="N,N-N", callback=_class_ranges, help="Leave out these classes."
)
iou_thresh = click.option(
    "-iou_thresh",
    type=options.FRACTION,
    default=0.5,
    help="The overlap that makes a detection right.",
)
ext_output = click.option("-ext_output", is_flag=True, help="Print the boxes too.")
letter_box = click.option("-letter_box", is_flag=True, help="Keep the pictures' proportions.")
dont_show = click.option("-dont_show", is_flag=True, help="Open no window.")
