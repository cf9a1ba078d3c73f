"""Makes a Great Expectations class for each check, to judge a profile or the rows of a log."""

from collections.abc import Sequence
from functools import cache
from typing import Any, ClassVar

from evaluation.checks.check import Bounds, Thresholds
from evaluation.results import finite
from validations.library import great_expectations

great_expectations()
from great_expectations.expectations.expectation import BatchExpectation  # noqa: E402

_NAMES = {
    "mean_weight": "ExpectPropensityCoverage",
    "effective_sample_size": "ExpectEffectiveSampleSize",
    "propensity_range": "ExpectPropensitiesToBeProbabilities",
    "propensity_calibration": "ExpectPropensitiesToMatchFrequencies",
    "stochastic_logger": "ExpectProductionToExplore",
    "duplicate_rows": "ExpectNoDuplicateImpressions",
}


class _CheckExpectation(BatchExpectation):
    """Runs one check on a log, or with `profile_row` judges that row of a profile."""

    check: ClassVar[str]

    min_value: float | None = None
    max_value: float | None = None
    policy_column: str | None = None
    columns: dict[str, str] | None = None
    profile_row: int | None = None

    # Great Expectations requires this hook of every custom expectation.
    def _validate(
        self, metrics: Any, runtime_configuration: Any = None, execution_engine: Any = None
    ) -> dict[str, Any]:
        frame = execution_engine.get_domain_records({})
        bounds = Bounds(self.min_value, self.max_value)
        if self.profile_row is None:
            return self._check_log(frame, None if bounds == Bounds() else bounds)
        value = frame["value"].iloc[self.profile_row]
        return _result(bounds.contain(value), value)

    def _check_log(self, frame: Any, bounds: Bounds | None) -> dict[str, Any]:
        from evaluation.checks.observations import usable
        from evaluation.workflow.frames import profile_log

        profile = profile_log(frame, self.policy_column, self.columns or {})
        own = [seen for seen in profile if seen.check.id == self.check]
        if not own:
            faults = [seen.statement for seen in profile if not usable([seen])]
            return _result(False, None, faults or ["It needs `policy_column`, or more columns."])
        failed = [s for s in own if not (bounds or s.bounds(Thresholds())).contain(s.value)]
        shown = (failed or own)[0]
        return _result(not failed, shown.value, [shown.statement, *shown.examples])


@cache
def expectation_of(check: str, fix: str) -> Any:
    """Return the class for a check's id. Making all up front would cost a third of a second."""
    name = _NAMES.get(check) or f"Expect{check.title().replace('_', '')}ToHold"
    body = {"check": check, "__module__": "validations.expectations", "__doc__": fix}
    metaclass: Any = type(_CheckExpectation)
    return metaclass(name, (_CheckExpectation,), body)


def _result(success: bool, value: float | None, statements: Sequence[str] = ()) -> dict[str, Any]:
    details = {"details": {"statements": list(statements)}} if statements else {}
    observed = None if value is None else finite(float(value))
    return {"success": success, "result": {"observed_value": observed, **details}}
