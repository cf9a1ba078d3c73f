"""The commands that read the ledger."""

import json

from abgate.cli import NOT_PASSED, PASSED
from abgate.cli.terminal import print_table, verdict_text
from abgate.ledger.clearance import check_clearance
from abgate.ledger.decisions import find_records
from abgate.ledger.outcomes import record_outcome, withdraw_outcome
from abgate.ledger.verdicts import find_statuses
from abgate.report.wording import interval, percent
from abgate.sources import store
from abgate.study.fractions import parse_fraction
from evaluation.errors import DataError, safe_to_show
from evaluation.results import Estimate


def decisions(as_json: bool) -> int:
    if as_json:
        print(json.dumps([record.decision.to_dict() for record in find_records()], indent=2))
    elif statuses := find_statuses():
        print_table(
            ["Decision", "Study", "Candidate", "Verdict", "Lift", "Status"],
            [
                [
                    each.decision_id,
                    each.study,
                    each.candidate,
                    verdict_text(each.verdict)
                    + (" (estimated propensities)" if each.estimated else ""),
                    "" if each.lift is None or each.verdict == "blocked" else percent(each.lift),
                    each.state,
                ]
                for each in statuses
            ],
        )
    else:
        print("No decision is recorded yet. Try `abgate demo` or `abgate run STUDY`.")
    return PASSED


def check(study: str, candidate: str, version: str | None) -> int:
    clearance = check_clearance(study, candidate, version)
    answer = "Cleared" if clearance.cleared else "Not cleared"
    print(safe_to_show(f"{answer}: {clearance.reason}."))
    return PASSED if clearance.cleared else NOT_PASSED


def outcome(
    decision: str, candidate: str, lift: str | None, lower: str | None, upper: str | None, note: str
) -> int:
    """Without `lift`, --withdraw was given."""
    if lift is None:
        withdraw_outcome(decision, candidate, note)
        print("Withdrawn. It no longer counts, and the audit trail keeps it.")
        return PASSED
    ends = (None if end is None else parse_fraction(end) for end in (lower, upper))
    change = Estimate(parse_fraction(lift), next(ends), next(ends))
    recorded = record_outcome(decision, candidate, change, note)
    print(
        f"Recorded. The gate said {recorded.status.verdict} at a change of "
        f"{interval(recorded.predicted, flip=recorded.lower_is_better)}, and the test showed "
        f"{interval(change)}: {recorded.judgement}."
    )
    return PASSED


def prune(days: float) -> int:
    if not days >= 1:
        raise DataError("--older-than must be 1 day or more, to spare runs that are under way.")
    files, size = store.prune(days)
    print(f"Removed {files:,} snapshot files ({size / 1e6:,.1f} MB). The ledger and reports stay.")
    return PASSED
