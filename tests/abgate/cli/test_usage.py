"""A mistake on the command line is never taken for a verdict."""

import re

import click
import pytest

from abgate.cli import cli, main
from tests.fixtures import ROOT


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "Commands"),
        ("evaluat", "No such command"),
        ("evaluate", "STUDY"),
        ("evaluate study.yaml --js", "--js"),
        ("evaluate study.yaml --require a --require-all", "--require-all"),
        ("check shop", "CANDIDATE"),
        ("prune", "--older-than"),
        ("prune --older-than soon", "soon"),
        ("serve --port http", "http"),
        ("outcome id new", "either --lift or --withdraw"),
        ("outcome id new --lift -2% --withdraw", "either --lift or --withdraw"),
    ],
)
def test_a_usage_error_exits_2_and_prints_no_result(capfd, line, message):
    assert main(line.split()) == 2
    printed = capfd.readouterr()
    assert message in printed.err and not printed.out


@pytest.mark.parametrize(
    ("error", "code"),
    [(SystemExit(0), 1), (click.exceptions.Exit(0), 1), (EOFError(), 1), (KeyboardInterrupt, 130)],
)
def test_a_command_that_is_cut_short_does_not_pass(monkeypatch, error, code):
    def stop(_):
        raise error

    monkeypatch.setattr("abgate.evaluate", stop)
    assert main(["evaluate", "study.yaml"]) == code


def test_the_version(capsys):
    assert main(["--version"]) == 0
    assert re.fullmatch(r"abgate \d+\.\d+\S*\n", capsys.readouterr().out)


@pytest.mark.parametrize("name", cli.commands)
def test_each_command_has_help_and_is_in_the_reference(capsys, name):
    assert main([name, "-h"]) == 0
    assert f"Usage: abgate {name}" in capsys.readouterr().out
    assert f"`{name}" in (ROOT / "docs/reference.md").read_text()
