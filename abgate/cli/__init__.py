"""The command line. A command's code is imported only when it runs, so that --help is instant."""

import argparse
import atexit
import gc
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from evaluation.errors import DataError, safe_to_show

PASSED, UNEXPECTED, BAD_INPUT, NOT_PASSED, UNPROVEN, BLOCKED = range(6)


def main(arguments: Sequence[str] | None = None) -> int:
    words = _with_negatives_joined(sys.argv[1:] if arguments is None else arguments)
    options = vars(_parser().parse_args(words))
    module, function = options.pop("handler").split(":")
    # By default, looking for garbage takes a quarter of the time for imports, and delays the exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # Threads that hash and check files would otherwise wait 5 ms for an import after each block.
    sys.setswitchinterval(0.0005)
    try:
        code: int = getattr(import_module(f"abgate.cli.{module}"), function)(**options)
    except DataError as error:
        return _stopped(str(error), BAD_INPUT)
    except OSError as error:
        return _stopped(str(error), UNEXPECTED)
    except KeyboardInterrupt:
        return 130
    except (Exception, SystemExit) as error:
        if sys.flags.dev_mode:
            raise
        cause = f"{type(error).__name__}: {str(error)[:2000]}"
        return _stopped(f"unexpected {cause}\nPYTHONDEVMODE=1 shows where it happened.", UNEXPECTED)
    return code


def _with_negatives_joined(words: Sequence[str]) -> list[str]:
    """argparse would take -2% for an option."""
    joined: list[str] = []
    for word in words:
        if joined and joined[-1] in ("--lift", "--lower", "--upper") and word.endswith("%"):
            word = f"{joined.pop()}={word}"
        joined.append(word)
    return joined


def _stopped(message: str, code: int) -> int:
    print(f"abgate: {safe_to_show(message)}", file=sys.stderr)
    return code


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"abgate {version('abgate')}")
        parser.exit()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="abgate",
        description="Decides from production logs whether a recommender deserves an A/B test.",
        epilog="Exit codes: 0 passed or cleared, 3 not, 2 unreadable input, 1 unexpected. "
        "State is kept in $ABGATE_HOME (default ~/.abgate).",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action=_Version, nargs=0, default=argparse.SUPPRESS)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, handler: str, summary: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        added.set_defaults(handler=handler)
        return added

    demo = command("demo", "demo:demo", "simulate a service and run the DAG on it")
    init = command("init", "setup:init", "look at a log or ratings and write a first study for it")
    split = command("split", "setup:split", "write the ratings that a study's models may train on")
    validate = command("validate", "studies:validate", "run a study's data checks alone")
    run = command("run", "studies:run", "run a study's DAG: record, report and alert")
    evaluate = command("evaluate", "studies:evaluate", "the same verdicts with no record or alert")
    decisions = command("decisions", "ledger:decisions", "list recorded decisions, newest first")
    check = command("check", "ledger:check", "exit 0 only if a candidate is cleared to launch")
    serve = command("serve", "service:serve", "start Airflow with a DAG for each study")
    trigger = command("trigger", "service:trigger", "start a study's DAG in a running service")
    outcome = command("outcome", "ledger:outcome", "record an A/B test's result against a decision")
    reproduce = command("reproduce", "studies:reproduce", "recompute a decision and compare")
    docs = command("data-docs", "studies:data_docs", "show a run's checks as GX Data Docs")
    prune = command("prune", "ledger:prune", "remove old snapshots; the ledger stays")
    command("schema", "setup:schema", "print the study's JSON Schema")

    init.add_argument("logs", metavar="LOGS", help="a file, a glob or a folder")
    init.add_argument("--output", type=Path, default=Path("study.yaml"), help="default: study.yaml")
    for option in ("format", "encoding", "sheet", "separator"):
        init.add_argument(f"--{option}", help=f"the table's `{option}`")
    prune.add_argument("--older-than", dest="days", metavar="DAYS", type=float, required=True)
    demo.add_argument("--folder", type=Path, help="where to write the data and the study")
    for each in (run, evaluate, validate, split):
        each.add_argument("path", metavar="STUDY", type=Path, help="the study's YAML file")
    for each in (run, evaluate, decisions):
        each.add_argument("--json", dest="as_json", action="store_true", help="print JSON alone")
    split.add_argument("--output", metavar="DIR", type=Path, help="default: beside the study")
    for each in (run, evaluate):
        _add_hand_off(each)
    check.add_argument("study", metavar="NAME", help="the study's name")
    check.add_argument("candidate", metavar="CANDIDATE")
    check.add_argument("--version", help="the version to launch (default: the study's present one)")

    serve.add_argument("studies", nargs="?", type=Path, help="default: $ABGATE_HOME/studies")
    serve.add_argument("--host", default="127.0.0.1", help="default: %(default)s")
    serve.add_argument("--port", type=int, default=8080, help="default: %(default)s")
    serve.add_argument(
        "--user",
        dest="users",
        action="append",
        default=[],
        metavar="NAME:ROLE",
        help="another login, with the role viewer, user, op or admin",
    )

    trigger.add_argument("study", metavar="NAME", help="the study's name")
    trigger.add_argument("--candidate", dest="candidates", action="append", help="default: all")
    trigger.add_argument(
        "--set",
        dest="settings",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a field of the trigger form, such as since=2026-03-01 or min_lift=0.02",
    )

    for each in (outcome, reproduce, docs):
        each.add_argument("decision", metavar="ID", help="as `abgate decisions` lists it")
    outcome.add_argument("candidate", metavar="CANDIDATE")
    entry = outcome.add_mutually_exclusive_group(required=True)
    entry.add_argument("--lift", help="the change in the goal's metric: 0.03, 3%% or -2%%")
    entry.add_argument(
        "--withdraw", dest="lift", action="store_const", const=None, help="take the entry back"
    )
    for end in ("lower", "upper"):
        outcome.add_argument(f"--{end}", help=f"the {end} end of the test's interval")
    outcome.add_argument("--note", default="")
    return parser


def _add_hand_off(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--output",
        metavar="DIR",
        type=Path,
        help="also write report.html, decision.json, summary.md and any launch manifests there",
    )
    required = command.add_mutually_exclusive_group()
    required.add_argument(
        "--require",
        dest="required",
        action="append",
        metavar="CANDIDATE",
        help="exit 0 only if this one passes (default: if any does); may be repeated",
    )
    required.add_argument("--require-all", action="store_true", help="only if all of them pass")
    command.add_argument(
        "--detailed-exit-codes",
        dest="detailed",
        action="store_true",
        help="in place of 3, exit 3 for fail, 4 for inconclusive and 5 for blocked",
    )
    command.add_argument("--mlflow", metavar="EXPERIMENT", help="log each candidate to MLflow")
