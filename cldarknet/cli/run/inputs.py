"""The files that the running command was given, which no result may replace, even by force."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import click

from cldarknet.base.errors import CldarknetError
from cldarknet.formats.data import read_data
from cldarknet.models.catalogue import MODELS


def given_files(output_option: str) -> Iterator[Path | None]:
    """Whatever another argument or option names, so that a new option is covered too."""
    if (context := click.get_current_context(silent=True)) is None:
        return
    for parameter in context.command.params:
        value = (
            None if output_option in parameter.opts else context.params.get(parameter.name or "")
        )
        for one in value if isinstance(value, tuple | list) else [value]:
            if isinstance(one, str):
                yield from _meant_by(one)


def _meant_by(argument: str) -> Iterator[Path | None]:
    yield (path := Path(os.path.expanduser(argument)))  # noqa: PTH111 (pathlib's may raise)
    if model := MODELS.get(argument.lower()):
        yield from (model.cfg, model.names, model.weights)
    elif path.suffix.lower() == ".data":
        with suppress(CldarknetError):
            data = read_data(path, needs_pictures=False)
            yield from (data.names_file, *data.train, *data.valid, *data.test)
