"""Write docs/commands.md from the commands' own help."""

from pathlib import Path

import click

from cldarknet.cli import main

PAGE = Path(__file__).parents[1] / "docs" / "commands.md"

_OPENING = """\
# Commands

Results go to stdout; progress, notes and errors to stderr. The exit status is 0 when all is done, 1 after
an error or a failed input, and 2 for wrong usage. `python -m cldarknet` is the same program.
`detector`, `classifier` and `partial` are [Darknet's own](darknet-commands.md).

| Variable | Meaning |
|---|---|
| `CLDARKNET_DEVICE`, `CLDARKNET_PROFILE`, `CLDARKNET_BINARY` | The defaults of [`--device`, `--profile` and `--binary`](devices.md), in Python too |
| `CLDARKNET_MODELS`, `CLDARKNET_MIRROR` | Where [downloads](models.md#models-by-name) are kept, and where they come from |
| `CLDARKNET_TOKEN` | The default of `serve`'s [`--token`](serving.md#who-may-use-it) |
"""  # noqa: E501
_DARKNETS = ("detector", "classifier", "partial")


def page() -> str:
    root = click.Context(main, info_name="cldarknet", show_default=True, terminal_width=100)
    parts = [_OPENING]
    for name in main.list_commands(root):
        if name not in _DARKNETS and (command := main.get_command(root, name)):
            context = click.Context(command, root, name, help_option_names=[])
            parts.append(f"## {name}\n\n```text\n{command.get_help(context)}\n```\n")
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
