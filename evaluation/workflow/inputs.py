"""The types that tie a user's settings to their tables."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from evaluation.data.tables import TableInput
from evaluation.ranking.builtins import Builtin
from evaluation.settings import Candidate, Offline, RatingsSplit, Source
from evaluation.workflow.shares import Share

# Finds a source's table, given its role, such as "logs", "events/click" or "candidates/0/policy".
TableFinder = Callable[[str, Source], TableInput]
# A model's lists by stage: "retrieved", "recommendations" or both.
ListsInput = Mapping[str, TableInput | Builtin]


@dataclass(frozen=True)
class CandidateInput:
    """A candidate's settings, and the `role` that begins the roles of its tables."""

    spec: Candidate
    role: str


@dataclass(frozen=True)
class HoldoutInput:
    """The inputs of offline metrics that all candidates share.

    Without `ratings`, the log's rewards are the ratings. Built-in lists are `depth` long.
    """

    ratings: TableInput | None
    baseline: ListsInput = field(default_factory=dict)
    options: Offline = field(default_factory=Offline)
    split: RatingsSplit | None = None
    training: TableInput | None = None
    segments: Sequence[str] = ()
    share: Share | None = None
    depth: int = 10
    min_propensity: float | None = None
    randomly_assigned: bool = False
