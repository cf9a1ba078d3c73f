"""Progress and verdicts on a terminal. Users' text is never read as markup."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.live import Live
from rich.padding import Padding
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from abgate.gate.decision import Decision
from abgate.pipeline.progress import status
from abgate.report.leaderboard import lead_of, placings, split_of
from abgate.report.wording import figure, interval, level
from abgate.study.request import Placing
from validations.findings import Finding

_STYLES = {"pass": "green", "fail": "red", "inconclusive": "yellow", "blocked": "magenta"}
_VERSUS = "Against the best other"
# Of many candidates, the rest are explained only if they pass or are blocked.
_EXPLAINED = 5


def console() -> Console:
    plain = Console(markup=False, highlight=False, emoji=False)
    # In a file or a pipe nothing needs wrapping, and whole lines are easier to search.
    if not plain.is_terminal:
        plain.width = 1000
    return plain


def printable(text: str) -> str:
    """Values from users' files could hold a terminal's escape codes."""
    return "".join(c if c.isprintable() or c.isspace() else "?" for c in text)


@contextmanager
def progress(first: str) -> Iterator[None]:
    """A spinner on standard error, if that is a terminal, that follows the present step."""
    # A copy of the descriptor, since the embedded Airflow's log takes over the original.
    with os.fdopen(os.dup(2), "w") as stream:
        spinner, screen = Spinner("dots"), Console(file=stream)

        def updated() -> Spinner:
            spinner.update(text=Text(str(status)))
            return spinner

        status.begin(first)
        with Live(
            get_renderable=updated,
            console=screen,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        ):
            yield


def verdict_text(verdict: str) -> Text:
    return Text(verdict, f"bold {_STYLES[verdict]}")


def print_table(headers: Sequence[str], rows: Sequence[Sequence[str | Text]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for header in headers:
        table.add_column(header, overflow="fold")
    for row in rows:
        table.add_row(*row)
    console().print(table)


def print_decision(decision: Decision) -> None:
    out, baseline = console(), decision.baseline
    logged = (
        f": mean reward {figure(baseline.value)} in {baseline.rows:,} logged rows"
        if baseline.value is not None
        else ""
    )
    out.print(Text(decision.study, "bold") + logged)
    if decision.tuning and (board := decision.tuning.leaderboard)[1:]:
        out.print("On the tuning share:")
        rows = [[each.candidate, interval(each.lift), _paired(each)] for each in board]
        print_table(["Candidate", "Lift", _VERSUS], rows)
    if split := split_of(decision):
        out.print(split)
    _print_leaderboard(decision)
    for place, name in enumerate(decision.ranking):
        candidate = decision.candidates[name]
        if place < _EXPLAINED or candidate.verdict in ("pass", "blocked"):
            out.print(Text(name, "bold"))
            assumed = candidate.caveats[:1] if candidate.verdict == "pass" else []
            for line in (*candidate.grounds, *assumed, f"Next: {candidate.next_step}"):
                out.print(Padding.indent(printable(line), 2))
    out.print()
    for line in _warnings(decision):
        out.print(printable(line))
    out.print(f"Report: {decision.report}", soft_wrap=True)


def _print_leaderboard(decision: Decision) -> None:
    board, rows = placings(decision), []
    lead = lead_of(board)
    for placing in board:
        candidate = decision.candidates[placing.candidate]
        row: list[str | Text] = [
            placing.candidate,
            verdict_text(candidate.verdict),
            interval(candidate.lift) if candidate.trusted else "untrusted",
            level(candidate.alpha),
            figure(candidate.coverage.ess) if candidate.coverage.ess is not None else "",
        ]
        rows.append([*row, _paired(placing)] if lead else row)
    headers = ["Candidate", "Verdict", "Lift", "Interval", "Effective rows"]
    print_table([*headers, _VERSUS] if lead else headers, rows)
    if lead:
        console().print(lead, end="\n\n")


def _paired(placing: Placing) -> str:
    return "" if placing.versus.value is None else interval(placing.versus)


def _warnings(decision: Decision) -> list[str]:
    """Each once, with the candidates that it is about unless that is all of them."""
    owners: dict[str, list[str]] = defaultdict(list)
    for name, candidate in decision.candidates.items():
        for finding in decision.findings + candidate.findings:
            if finding.severity == "warning" and not finding.passed:
                owners[f"{finding.message} {finding.fix}"].append(name)
    return [
        f"Warning: {text}"
        if len(names) >= len(decision.candidates)
        else f"Warning on {', '.join(names)}: {text}"
        for text, names in owners.items()
    ]


def print_findings(title: str, findings: Sequence[Finding]) -> None:
    out, passed = console(), sum(finding.passed for finding in findings)
    tally = f"{passed} of {len(findings)} checks found nothing" if findings else "not checked"
    out.print(Text(title, "bold") + f": {tally}")
    for finding in (each for each in findings if not each.passed):
        label = "Blocks" if finding.blocks else "Note" if finding.severity == "info" else "Warning"
        coloured = Text(label, "red" if finding.blocks else "yellow")
        out.print(Padding.indent(Text.assemble(coloured, f": {printable(finding.message)}"), 2))
        for line in (*finding.examples, finding.fix or ""):
            out.print(Padding.indent(printable(line), 4))
