"""The decision, as the ledger keeps it and `--json` prints it. docs/reference.md describes it."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from abgate.study.request import Override, Split
from evaluation.ranking.findings import Diagnosis
from evaluation.results import Comparison, Estimate, MetricResult, ModelQuality, Slice
from validations.findings import Finding

Verdict = Literal["pass", "fail", "inconclusive", "blocked"]


class Look(BaseModel):
    """Which look at this version it is, and how often the name has been tried in any version.

    `share` is this try's part of alpha, and `next_share` that of one more look. `rivals` are the
    other tries on these rows, which a recorded run shares it with.
    """

    number: int
    tries: int
    share: float | None = None
    next_share: float | None = None
    rivals: int = 0


class Baseline(BaseModel):
    """Production as the log shows it. `rows` were used, and stand for `impressions`."""

    value: float | None = None
    rows: int = 0
    rows_read: int = 0
    excluded: dict[str, int] = Field(default_factory=dict)
    lines_skipped: int = 0
    impressions: float = 0
    days: float | None = None
    users: int | None = None
    requests: int | None = None
    position_bias: list[float] | None = None
    independent_unit: str | None = None
    reason: str | None = None


class WeightCoverage(BaseModel):
    """`histogram` counts weights of 0, then up to each edge in docs/reference.md, then above."""

    ess: float | None = None
    mean_weight: float | None = None
    max_weight: float | None = None
    rows: int = 0
    histogram: list[int] = Field(default_factory=list)
    keys: list[str] = Field(default_factory=list)
    ignored_columns: list[str] = Field(default_factory=list)
    reason: str | None = None


class Control(BaseModel):
    """What a lift is against, in words, and its mean reward."""

    name: str
    value: float | None = None


class Versus(BaseModel):
    """A candidate's lift on the best other one, paired on the same users."""

    candidate: str
    value: float | None = None
    lower: float | None = None
    upper: float | None = None
    reason: str | None = None


class CandidateDecision(BaseModel):
    """The last of `reasons` is the next step. `rules` has the goal first.

    `alpha` is the share of the study's that this verdict used.
    """

    verdict: Verdict
    version: str
    reasons: list[str]
    trusted: bool
    alpha: float
    look: Look
    caveats: list[str]
    coverage: WeightCoverage
    lift: Estimate
    ope: dict[str, Estimate]
    offline: dict[str, MetricResult]
    rules: list[Comparison]
    diagnosis: Diagnosis | None
    slices: list[Slice]
    reward_model: ModelQuality | None
    plan: dict[str, float]
    findings: list[Finding]
    control: Control | None = None
    versus: Versus | None = None

    @property
    def grounds(self) -> list[str]:
        """The reasons, without the next step."""
        return self.reasons[:-1]

    @property
    def next_step(self) -> str:
        return self.reasons[-1]


class Decision(BaseModel):
    """`ranking` is by the lift's lower bound. `findings` are those that concern every candidate.

    `control` is given here too if all candidates have the same.
    """

    format: Literal[1] = 1
    id: str
    study: str
    report: str
    as_of: datetime
    abgate_version: str
    recorded: bool
    needs_review: bool
    overrides: list[Override]
    propensities: Literal["logged", "estimated"] | None
    baseline: Baseline
    ranking: list[str]
    candidates: dict[str, CandidateDecision]
    findings: list[Finding]
    control: Control | None = None
    tuning: Split | None = None

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    @property
    def any_pass(self) -> bool:
        return any(candidate.verdict == "pass" for candidate in self.candidates.values())
