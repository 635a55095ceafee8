"""What --help shows, and what a wrong option is answered with."""

import re

import click
import pytest
from click.testing import CliRunner

from cldarknet.base.resources import read_table
from cldarknet.cli import main
from tests.support.builders import ROOT
from tests.support.commands import run

FOREIGN = read_table(ROOT / "cldarknet" / "cli" / "foreign_options.toml")


def commands_in(group):
    names = group.list_commands(None) if isinstance(group, click.Group) else []
    return {name: group.get_command(None, name) for name in names}


def every_command(command=main, path=()):
    yield path, command
    for name, inner in commands_in(command).items():
        yield from every_command(inner, (*path, name))


@pytest.mark.parametrize("width", [60, 80, 120])
def test_help_cuts_off_no_line(width):
    for path, command in every_command():
        shown = CliRunner().invoke(main, [*path, "--help"], terminal_width=width).stdout
        lines = shown.splitlines()
        assert max(map(len, lines)) <= width, path
        assert not [line for line in lines if re.search(r"[a-z]\.\.\.$", line)], path
        texts = [command.help, *(getattr(option, "help", None) or "" for option in command.params)]
        texts += [inner.help.split("\n\n")[0] for inner in commands_in(command).values()]
        for text in texts:
            assert re.sub(r"[\s\b]", "", text) in re.sub(r"\s", "", shown), path


@pytest.mark.parametrize(
    ("command", "answer"),
    [
        ("detect a.jpg --conf 0.5", "No such option '--conf'. Use --thresh."),
        ("detect a.jpg --iou=0.5", "No such option '--iou'. Use --nms."),
        ("detect a.jpg --save_txt", "No such option '--save_txt'. Use --save-labels."),
        ("detector test a b c --conf 0.5", "No such option '--conf'. Use -thresh."),
        ("train --weights a.weights", "Give WEIGHTS as an argument."),
        ("train --lr0 0.01", "Use --rate"),
        ("detect --tresh 0.5", "--thresh"),  # click's own guess
    ],
)
def test_a_wrong_option_suggests_ours(command, answer):
    assert answer in run(*command.split(), status=2).stderr


def test_a_command_without_a_counterpart_suggests_none():
    assert "--rate" not in run("detect", "--lr0", "3", status=2).stderr


def test_every_suggestion_is_given_and_names_what_the_command_takes():
    for options, answers in FOREIGN.items():
        for commands, answer in answers.items():
            for command in map(str.split, commands.split(", ")):
                for option in options.split():
                    assert answer in run(*command, option, status=2).stderr, (command, option)
                ours = re.findall(r"(?<= )(?:--?[a-z][\w-]*|[A-Z]{3,})", re.sub("`.*`", "", answer))
                taken = re.findall(r"[\w-]+", run(*command, "--help").stdout)
                assert set(ours) <= set(taken), command
