"""The sections that say what to measure and what must be shown."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from abgate.study.base import Name, Section
from evaluation.ope.estimators import Estimator, parse_estimator, parse_estimators
from evaluation.ranking.names import names_a_metric, parse_metric, parse_unrated
from evaluation.results import Claim

OfflineMetric = Annotated[Name, AfterValidator(lambda label: parse_metric(label).label)]


class EstimatorChoice(Section):
    name: Name
    strength: float | Literal["auto"] | None = Field(None, alias="lambda")
    label: Name | None = None

    @classmethod
    def expand(cls, given: Any) -> Any:
        return {"name": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _exists(self) -> Self:
        self.estimator()
        return self

    def estimator(self) -> Estimator:
        return parse_estimator(self.model_dump(exclude_none=True))


class Ope(Section):
    estimators: list[EstimatorChoice] | None = None

    @model_validator(mode="after")
    def _distinct_labels(self) -> Self:
        self.chosen()
        return self

    def chosen(self) -> dict[str, Estimator]:
        return parse_estimators(e.model_dump(exclude_none=True) for e in self.estimators or ())


class Offline(Section):
    metrics: list[OfflineMetric] | None = None
    unrated: str | dict[str, float] = "zero"
    relevant_from: float | None = None
    popularity_power: float | None = Field(None, gt=0, le=2)

    @field_validator("unrated")
    @classmethod
    def _known_treatment(cls, unrated: str | dict[str, float]) -> str | dict[str, float]:
        parse_unrated(unrated)
        return unrated


class Validation(Section):
    min_coverage: float = Field(0.95, ge=0, le=1)
    min_ess: float = Field(200, ge=0)
    max_bad_rows: float = Field(0, ge=0, le=0.05)
    max_share: float = Field(0.1, gt=0, le=1)


class _Rule(Section):
    metric: Name
    unlogged_bound: float | None = None

    @field_validator("metric")
    @classmethod
    def _known_metric(cls, metric: str) -> str:
        return parse_metric(metric).label if names_a_metric(metric) else metric

    def _directed(self, claim: Claim) -> Claim:
        if names_a_metric(self.metric):
            if parse_metric(self.metric).lower_is_better == claim.higher_is_better:
                better = "lower" if claim.higher_is_better else "higher"
                keys = "max_rise or max_value" if better == "lower" else "max_drop or min_value"
                raise ValueError(f"A {better} {self.metric} is better: a guardrail takes {keys}.")
            if self.unlogged_bound is not None:
                raise ValueError("`unlogged_bound` is for columns of the log.")
        return claim


class Goal(_Rule):
    metric: Name = "reward"
    min_lift: float = Field(0.0, gt=-1, le=100)
    better: Literal["higher", "lower"] | None = None

    @model_validator(mode="after")
    def _valid(self) -> Self:
        self.claim()
        return self

    def claim(self) -> Claim:
        downward = names_a_metric(self.metric) and parse_metric(self.metric).lower_is_better
        higher = self.better == "higher" if self.better else not downward
        return self._directed(
            Claim(self.metric, higher, self.min_lift, False, self.unlogged_bound, is_goal=True)
        )


class Guardrail(_Rule):
    max_drop: float | None = Field(None, ge=0, lt=1)
    max_rise: float | None = Field(None, ge=0)
    min_value: float | None = None
    max_value: float | None = None

    @model_validator(mode="after")
    def _has_a_limit(self) -> Self:
        if not self.claims():
            raise ValueError("A guardrail needs max_drop, max_rise, min_value or max_value.")
        return self

    def claims(self) -> list[Claim]:
        limits = [
            (self.max_drop, True, False),
            (self.max_rise, False, False),
            (self.min_value, True, True),
            (self.max_value, False, True),
        ]
        return [
            self._directed(
                Claim(self.metric, up, limit if fixed else -limit, fixed, self.unlogged_bound)
            )
            for limit, up, fixed in limits
            if limit is not None
        ]


class SegmentRule(Section):
    """No segment may be shown to lose more than `max_drop` of the goal's metric."""

    max_drop: float = Field(ge=0, lt=1)


class Gate(Section):
    alpha: float = Field(0.05, gt=0, lt=0.5)
    estimator: Name = "ips"
    goal: Goal | None = None
    guardrails: list[Guardrail] = Field(default_factory=list)
    segments: SegmentRule | None = None
    sequential: bool | None = None
    looks: int = Field(14, ge=1, le=10_000)
