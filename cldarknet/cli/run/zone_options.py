"""The options for lines, zones and events, which `detect`, `faces` and `serve` share."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import click

from cldarknet.base.errors import CldarknetError
from cldarknet.cli import options
from cldarknet.formats.regions import Regions
from cldarknet.stream.zoning import Zoning

_OPTIONS = options.all_of(
    click.option(
        "--line",
        "lines",
        metavar="NAME=X,Y,X,Y",
        multiple=True,
        help="Count what crosses it. In pixels, or fractions of the picture.",
    ),
    click.option(
        "--zone", "zones", metavar="NAME=X,Y,...", multiple=True, help="Count what enters it."
    ),
    click.option("--ignore", metavar="X,Y,...", multiple=True, help="Report nothing in this area."),
    options.path("--zones", "zone_file", metavar="FILE", help="Those three, for each source."),
    options.path(
        "--events",
        "events_path",
        metavar="FILE|-",
        help="Write each event as a JSON line.",
    ),
)


def zone_options(file_may_be_new: bool = False) -> options.Decorator:
    """The command gets `zoning` and `events_path`."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def gathered(
            lines: Sequence[str],
            zones: Sequence[str],
            ignore: Sequence[str],
            zone_file: str | None,
            **others: Any,
        ) -> None:
            try:
                typed = Regions.of(_named(lines, "line"), _named(zones, "zone"), ignore)
            except CldarknetError as error:
                raise click.UsageError(str(error)) from None
            needs_events = bool(others["events_path"] or others.get("clips"))
            command(zoning=Zoning(typed, zone_file, needs_events, file_may_be_new), **others)

        return _OPTIONS(gathered)

    return decorate


def _named(texts: Sequence[str], kind: str) -> dict[str, str]:
    shapes: dict[str, str] = {}
    for number, text in enumerate(texts, 1):
        name, _, points = text.rpartition("=")
        name = name.strip() or (kind if len(texts) == 1 else f"{kind} {number}")
        if name in shapes:
            raise CldarknetError(f"two {kind}s are called {name!r}.")
        shapes[name] = points
    return shapes
