"""The result of one check, free of Great Expectations' types."""

from dataclasses import dataclass

from evaluation.checks.check import Severity, Withheld


@dataclass(frozen=True)
class Finding:
    """A check that passed or did not. A critical one that did not blocks the candidate.

    A warning turns the verdicts that it `withholds` into `inconclusive`. One that has a
    `reach`, which is how far it could move a lift, spares a verdict with a wider margin.
    """

    suite: str
    check: str
    severity: Severity
    passed: bool
    observed: float | None
    threshold: str
    message: str
    examples: tuple[str, ...] = ()
    fix: str | None = None
    withholds: Withheld = ()
    reach: float | None = None

    @property
    def blocks(self) -> bool:
        return self.severity == "critical" and not self.passed
