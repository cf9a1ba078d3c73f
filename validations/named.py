"""Each rule as an expectation of its own name, which judges a profile or the rows of a log."""

from collections.abc import Sequence
from functools import cache
from typing import Any, ClassVar

from evaluation.checks.calibration import PROPENSITY_CALIBRATION
from evaluation.checks.check import Bounds, Check, Thresholds
from evaluation.checks.log import STOCHASTIC_LOGGER
from evaluation.checks.observations import DUPLICATE_ROWS, PROPENSITY_RANGE, Observation, usable
from evaluation.checks.weights import EFFECTIVE_SAMPLE_SIZE, MEAN_WEIGHT
from evaluation.results import finite
from validations.library import great_expectations

great_expectations()
from great_expectations.expectations.expectation import BatchExpectation  # noqa: E402
from great_expectations.expectations.expectation_configuration import (  # noqa: E402
    parse_result_format,
)
from great_expectations.validator.validator import ValidationDependencies  # noqa: E402

_NAMES = {
    MEAN_WEIGHT: "ExpectPropensityCoverage",
    EFFECTIVE_SAMPLE_SIZE: "ExpectEffectiveSampleSize",
    PROPENSITY_RANGE: "ExpectPropensitiesToBeProbabilities",
    PROPENSITY_CALIBRATION: "ExpectPropensitiesToMatchFrequencies",
    STOCHASTIC_LOGGER: "ExpectProductionToExplore",
    DUPLICATE_ROWS: "ExpectNoDuplicateImpressions",
}


class _Check(BatchExpectation):
    """With `profile_row`, the batch is a profile that has the figure. Otherwise it is a log."""

    check: ClassVar[Check]
    success_keys: ClassVar[tuple[str, ...]] = (
        *("min_value", "max_value", "policy_column", "columns", "profile_row"),
    )

    min_value: float | None = None
    max_value: float | None = None
    policy_column: str | None = None
    columns: dict[str, str] | None = None
    profile_row: int | None = None

    def get_validation_dependencies(
        self, execution_engine: Any = None, runtime_configuration: Any = None
    ) -> ValidationDependencies:
        """It reads the batch itself. The library's own way to find no metrics is slow."""
        wanted = (runtime_configuration or {}).get("result_format", self.result_format)
        return ValidationDependencies({}, parse_result_format(wanted))

    def _validate(self, metrics: Any, runtime_configuration: Any = None, **given: Any) -> Any:  # type: ignore[override]
        frame = given["execution_engine"].batch_manager.active_batch_data.dataframe
        if self.profile_row is None:
            return self._of_log(frame)
        value = frame["value"].iloc[self.profile_row]
        return _result(Bounds(self.min_value, self.max_value).contain(value), value)

    def _of_log(self, frame: Any) -> dict[str, Any]:
        from evaluation.workflow.frames import profile_log

        profile = profile_log(frame, self.policy_column, self.columns or {})
        own = [seen for seen in profile if seen.check == self.check]
        if not own:
            faults = [seen.statement for seen in profile if not usable([seen])]
            return _result(False, None, faults or ["It needs `policy_column`, or more columns."])
        failed = [seen for seen in own if not self._bounds(seen).contain(seen.value)]
        shown = (failed or own)[0]
        return _result(not failed, shown.value, [shown.statement, *shown.examples])

    def _bounds(self, seen: Observation) -> Bounds:
        given = Bounds(self.min_value, self.max_value)
        return seen.bounds(Thresholds()) if given == Bounds() else given


@cache
def expectation_of(check: Check) -> Any:
    """Made on demand, since making every one would slow each run by a third of a second."""
    name = _NAMES.get(check) or f"Expect{check.id.title().replace('_', '')}ToHold"
    body = {"check": check, "__module__": "validations.expectations", "__doc__": check.fix}
    metaclass: Any = type(_Check)
    return metaclass(name, (_Check,), body)


def _result(success: bool, value: float | None, told: Sequence[str] = ()) -> dict[str, Any]:
    details = {"details": {"statements": list(told)}} if told else {}
    observed = None if value is None else finite(float(value))
    return {"success": success, "result": {"observed_value": observed, **details}}
