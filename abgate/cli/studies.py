"""The commands that judge a study."""

import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import abgate
from abgate import home, mirror
from abgate.airflow.embedded import run_dag
from abgate.cli import NOT_PASSED, PASSED
from abgate.cli.hand_off import HandOff
from abgate.cli.terminal import print_decision, print_findings, progress
from abgate.gate.decision import Decision
from abgate.notify.send import delivery_notes
from abgate.pipeline.run import Run
from abgate.pipeline.tracking import last_failure
from abgate.report.wording import accounted
from abgate.study.load import load_study
from evaluation.errors import DataError


def evaluate(path: Path, as_json: bool, **options: Any) -> int:
    with progress("Reading the study"), _output_aside():
        hand_off = HandOff(**options)
        if options["required"]:
            hand_off.check(load_study(path))
        decision = abgate.evaluate(path)
    show(decision, as_json, ["Nothing was recorded: `abgate run` does that."])
    with _output_aside():
        hand_off.deliver(decision)
    return hand_off.exit_code(decision)


def validate(path: Path) -> int:
    from abgate.pipeline.local import validate_study

    with progress("Reading the study"):
        shared, candidates = validate_study(path)
    if shared.baseline.rows_read:
        print(accounted(shared.baseline))
    print_findings("Shared data", shared.findings)
    for name, checks in candidates.items():
        print_findings(name, checks.findings)
    findings = (finding for each in (shared, *candidates.values()) for finding in each.findings)
    return NOT_PASSED if any(finding.blocks for finding in findings) else PASSED


def reproduce(decision: str) -> int:
    from abgate.pipeline.reproduce import differences

    with progress("Reading the ledger"):
        found = differences(decision)
    print(*found or ["Reproduced: the same verdicts, and every figure to nine digits."], sep="\n")
    return NOT_PASSED if found else PASSED


def data_docs(decision: str) -> int:
    from validations.data_docs import build_data_docs

    for kept in (home.runs(), home.evaluations()) if re.fullmatch(r"[\w-]+", decision) else ():
        saved = mirror.fetch_folder(Run(kept / decision).expectations)
        if suites := sorted(file.parent for file in saved.glob("*/result.json")):
            index = build_data_docs(suites, home.home() / kept.name / decision / "data_docs")
            print(f"Data Docs: {index}\nTheir pages load styles and scripts from the internet.")
            return PASSED
    raise DataError(f"No run {decision!r} in this home has saved its checks.")


def run(path: Path, as_json: bool, **options: Any) -> int:
    with _output_aside():
        hand_off = HandOff(**options)
        if options["required"]:
            hand_off.check(load_study(path))
    finished = run_through_airflow(path)
    decision = finished.decision.read()
    show(decision, as_json, notes_of(finished))
    with _output_aside():
        hand_off.deliver(decision, finished.folder.glob("launch-*.json"))
    return hand_off.exit_code(decision)


def run_through_airflow(path: Path) -> Run:
    with _output_aside():
        study = load_study(path)
    with progress("Starting Airflow"):
        finished, succeeded = run_dag(path, study.name)
    if succeeded:
        return finished
    failure = last_failure(finished)
    cause = failure.message if failure.bad_input else f"{failure.step} failed. {failure.message}"
    log = f"Airflow's log: {home.address(finished.folder / 'airflow.log')}"
    explained = "\n".join([cause, *delivery_notes(finished.folder), log])
    raise DataError(explained) if failure.bad_input else ChildProcessError(explained)


@contextmanager
def _output_aside() -> Iterator[None]:
    """What a study's plug-ins print goes to standard error, and so stays out of --json."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)


def notes_of(finished: Run) -> list[str]:
    notes = [f"Recorded as {finished.request.id}.", *delivery_notes(finished.folder)]
    manifests = sorted(finished.folder.glob("launch-*.json"))
    notes += [f"Launch manifest: {home.address(file)}" for file in manifests]
    if finished.request.needs_review:
        notes.append(
            "The study requires a review, which this command does not wait for. Nothing is "
            "cleared until a run in `abgate serve` is approved."
        )
    return notes


def show(decision: Decision, as_json: bool, notes: list[str]) -> None:
    if as_json:
        print(json.dumps(decision.to_dict(), indent=2))
    else:
        print_decision(decision)
    print(*notes, sep="\n", file=sys.stderr if as_json else sys.stdout)
