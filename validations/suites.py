"""Runs profiles through a Great Expectations checkpoint, one expectation for each observation."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import pandas as pd

from evaluation.checks.check import NONE_ALLOWED, Bounds, Thresholds
from evaluation.checks.observations import Observation, Profiles
from validations.findings import Finding
from validations.library import great_expectations, own_context, run_checkpoint


@dataclass(frozen=True)
class Validated:
    """`documents` are the suite and its result, by file name, as JSON that GX loads."""

    findings: list[Finding]
    documents: dict[str, str]

    @staticmethod
    def of(findings: list[Finding], suite: Any, result: Any) -> "Validated":
        parts = {"suite.json": suite, "result.json": result}
        return Validated(findings, {n: json.dumps(p.to_json_dict()) for n, p in parts.items()})


def validate(
    name: str, profiles: Profiles, limits: Thresholds, advisory: Collection[str] = ()
) -> Validated:
    """An expectation that crashes raises, so that it can never count as met.

    The `advisory` profiles are of evidence that decides nothing.
    """
    observed = [(part, seen) for part, profile in profiles.items() for seen in profile]
    if not observed:
        return Validated([], {})
    frame = pd.DataFrame({"value": [float(seen.value) for _, seen in observed]})
    with own_context() as context:
        expected = [
            _expected(n, s, limits, part in advisory) for n, (part, s) in enumerate(observed)
        ]
        suite = great_expectations().ExpectationSuite(name, expected)
        asset = context.data_sources.add_pandas("abgate").add_dataframe_asset("profile")
        batches = asset.add_batch_definition_whole_dataframe("whole")
        outcome = run_checkpoint(context, batches, suite, dataframe=frame)
    results = {each.expectation_config.kwargs["profile_row"]: each for each in outcome.results}
    findings = [_finding(part, seen, results[n]) for n, (part, seen) in enumerate(observed)]
    return Validated.of(findings, suite, outcome)


def _expected(row: int, seen: Observation, limits: Thresholds, advisory: bool) -> Any:
    from validations.named import expectation_of

    bounds, severity = seen.bounds(limits), seen.check.severity
    wanted = "no faults" if bounds == NONE_ALLOWED else bounds
    return expectation_of(seen.check)(
        profile_row=row,
        min_value=bounds.least,
        max_value=bounds.most,
        severity="warning" if advisory and severity == "critical" else severity,
        # Data Docs take a description for a template and for markup, so no user's text goes in.
        description=f"{seen.check.id.replace('_', ' ')}: {wanted}",
        meta={"statement": seen.statement},
    )


def _finding(part: str, seen: Observation, result: Any) -> Finding:
    if "observed_value" not in result.result:
        raise RuntimeError(f"The check {seen.check.id} crashed: {result.exception_info}")
    passed, config = bool(result.success), result.expectation_config
    return Finding(
        suite=part,
        check=seen.check.id,
        severity=config.severity.value,
        passed=passed,
        observed=result.result["observed_value"],
        threshold=str(Bounds(config.kwargs.get("min_value"), config.kwargs.get("max_value"))),
        message=seen.statement,
        examples=() if passed else seen.examples,
        fix=None if passed else seen.fix or seen.check.fix,
    )
