"""Has Great Expectations judge profiles, with one expectation for each observation."""

from collections.abc import Collection
from dataclasses import dataclass
from importlib.util import find_spec

from evaluation.checks.check import NONE_ALLOWED, Leftover, Severity, Thresholds
from evaluation.checks.observations import Observation, Profiles
from evaluation.results import finite
from validations.background import call_library
from validations.batch import Expected, run_suite
from validations.findings import Finding


@dataclass(frozen=True)
class Validated:
    """A suite's findings, and by file name the suite and its result as the library's JSON."""

    findings: list[Finding]
    documents: dict[str, str]


def validate(
    name: str, profiles: Profiles, limits: Thresholds, advisory: Collection[str] = ()
) -> Validated:
    """Judge every observation, as a suite of this name.

    The `advisory` profiles can warn but not block. An expectation that crashes raises, so that it
    can never count as met.
    """
    observed = [(part, seen) for part, profile in profiles.items() for seen in profile]
    if not observed:
        return Validated([], {})
    if find_spec("great_expectations"):
        rows = [_expected(seen, limits, part in advisory) for part, seen in observed]
        passed, documents = call_library(run_suite, name, rows)
    else:
        # The notebook install. Each expectation makes this same comparison.
        passed, documents = [bool(seen.holds(limits)) for _, seen in observed], {}
    findings = [
        _finding(part, seen, limits, holds, part in advisory)
        for (part, seen), holds in zip(observed, passed, strict=True)
    ]
    return Validated(findings, documents)


def _expected(seen: Observation, limits: Thresholds, advisory: bool) -> Expected:
    check, bounds = seen.check, seen.bounds(limits)
    wanted = "no faults" if bounds == NONE_ALLOWED else bounds
    settings = {
        "min_value": bounds.least,
        "max_value": bounds.most,
        "severity": _severity(seen, advisory),
        # Data Docs take a description for a template and for markup, so no user's text goes in.
        "description": f"{check.id.replace('_', ' ')}: {wanted}",
        "meta": {"statement": seen.statement},
    }
    return Expected(check.id, check.fix, float(seen.value), settings)


def _severity(seen: Observation, advisory: bool) -> Severity:
    return "warning" if advisory and seen.check.severity == "critical" else seen.check.severity


def _finding(
    part: str, seen: Observation, limits: Thresholds, passed: bool, advisory: bool
) -> Finding:
    withholds = seen.check.withholds if seen.withholds is None else seen.withholds
    return Finding(
        suite=part,
        check=seen.check.id,
        severity=_severity(seen, advisory),
        passed=passed,
        observed=finite(float(seen.value)),
        threshold=str(seen.bounds(limits)),
        message=seen.statement,
        examples=() if passed else seen.examples,
        fix=None if passed else seen.fix or seen.check.fix,
        withholds=() if passed else withholds,
        reach=seen.value if isinstance(seen.check, Leftover) else None,
    )
