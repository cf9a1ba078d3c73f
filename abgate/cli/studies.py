"""The commands that check and judge a study."""

import re
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

import abgate
from abgate.cli.exits import Command, ExitCode
from evaluation.errors import DataError

_JUDGING_PARAMETERS = (
    click.argument("study", type=Path),
    click.option("--json", "as_json", is_flag=True, help="Print JSON alone."),
    click.option(
        "--output",
        metavar="DIR",
        type=Path,
        help="Also write report.html, decision.json, summary.md and any launch manifests there.",
    ),
    click.option(
        "--require",
        "required",
        multiple=True,
        metavar="CANDIDATE",
        help="Exit 0 only if this one passes. May be repeated. Default: if any does.",
    ),
    click.option("--require-all", is_flag=True, help="Exit 0 only if all of them pass."),
    click.option(
        "--detailed-exit-codes",
        "detailed",
        is_flag=True,
        help="In place of 3, exit 3 for fail, 4 for inconclusive and 5 for blocked.",
    ),
    click.option("--mlflow", metavar="EXPERIMENT", help="Log each candidate to MLflow."),
)


def _judging_command(function: Callable[..., ExitCode]) -> click.Command:
    """Make a command with the argument and options that `evaluate` and `run` share."""
    for parameter in reversed(_JUDGING_PARAMETERS):
        function = parameter(function)
    return click.command(cls=Command)(function)


def _checking_in_background(command: Callable[..., ExitCode]) -> Callable[..., ExitCode]:
    """Have Great Expectations imported while the command does its own imports and work."""

    @wraps(command)
    def wrapped(**options: Any) -> ExitCode:
        from validations.background import library_in_background

        with library_in_background():
            return command(**options)

    return wrapped


@_judging_command
@_checking_in_background
def evaluate(study: Path, as_json: bool, **options: Any) -> ExitCode:
    """Give a study's verdicts, with no Airflow, record or alert."""
    from abgate.cli.hand_off import HandOff
    from abgate.cli.terminal import progress, show, stdout_to_stderr

    with progress("Reading the study"), stdout_to_stderr():
        hand_off = HandOff(**options)
        hand_off.prepare(study)
        decision = abgate.evaluate(study)
    show(decision, ["Nothing was recorded: `abgate run` does that."], as_json)
    with stdout_to_stderr():
        hand_off.deliver(decision)
    return hand_off.exit_code(decision)


@_judging_command
def run(study: Path, as_json: bool, **options: Any) -> ExitCode:
    """Run a study's DAG: record, report and alert."""
    from abgate.cli.dag_run import run_and_show
    from abgate.cli.hand_off import HandOff
    from abgate.cli.terminal import stdout_to_stderr

    with stdout_to_stderr():
        hand_off = HandOff(**options)
        hand_off.prepare(study)
    decision, manifests = run_and_show(study, as_json)
    with stdout_to_stderr():
        hand_off.deliver(decision, manifests)
    return hand_off.exit_code(decision)


@click.command(cls=Command)
@click.argument("study", type=Path)
@_checking_in_background
def validate(study: Path) -> ExitCode:
    """Run a study's data checks alone."""
    from abgate.cli.terminal import print_findings, progress
    from abgate.pipeline.local import validate_study
    from abgate.report.wording import accounted

    with progress("Reading the study"):
        shared, candidates = validate_study(study)
    if shared.baseline.rows_read:
        print(accounted(shared.baseline))
    print_findings("Shared data", shared.findings)
    for name, checks in candidates.items():
        print_findings(name, checks.findings)
    findings = (finding for each in (shared, *candidates.values()) for finding in each.findings)
    return ExitCode.NOT_PASSED if any(finding.blocks for finding in findings) else ExitCode.OK


@click.command(cls=Command)
@click.argument("decision", metavar="ID")
def reproduce(decision: str) -> ExitCode:
    """Recompute a decision and compare.

    ID is as `abgate decisions` lists it.
    """
    from abgate.cli.terminal import progress
    from abgate.pipeline.reproduce import differences

    with progress("Reading the ledger"):
        found = differences(decision)
    print(*found or ["Reproduced: the same verdicts, and every figure to nine digits."], sep="\n")
    return ExitCode.NOT_PASSED if found else ExitCode.OK


@click.command("data-docs", cls=Command)
@click.argument("decision", metavar="ID")
def data_docs(decision: str) -> None:
    """Show a run's checks as Great Expectations' Data Docs.

    ID is as `abgate decisions` lists it.
    """
    from abgate import home, mirror
    from abgate.pipeline.run import Run
    from validations.data_docs import build_data_docs

    for kept in (home.runs(), home.evaluations()) if re.fullmatch(r"[\w-]+", decision) else ():
        saved = mirror.fetch_folder(Run(kept / decision).expectations)
        if suites := sorted(file.parent for file in saved.glob("*/result.json")):
            folder = home.make_folder(home.home() / kept.name / decision)
            index = build_data_docs(suites, folder / "data_docs")
            print(f"Data Docs: {index}\nTheir pages load styles and scripts from the internet.")
            return
    raise DataError(f"No run {decision!r} in this home has saved its checks.")
