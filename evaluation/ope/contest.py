"""What is compared: a candidate and its control, on one log."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from evaluation.data.tables import Table
from evaluation.ope.curves import Curve
from evaluation.policies.policy import Policy

Role = Literal["candidate", "control"]
ROLES: tuple[Role, ...] = ("candidate", "control")


@dataclass(frozen=True)
class Side:
    """With no `policy`, it is whatever served its rows, and each has weight 1.

    A side that is estimated on some arms alone has `times`: SQL for how many rows of the log each
    row stands for, which is 0 in the other arms.
    """

    policy: Policy | None = None
    times: str | None = None


@dataclass(frozen=True)
class Setting:
    """What a study may know beyond the log. `logger` is the policy that made it.

    `earlier` has every row that was read, so that a user's past is known.
    """

    logger: Policy | None = None
    eligible: Table | None = None
    curve: Curve | None = None
    items: Table | None = None
    category: str | None = None
    earlier: Table | None = None


@dataclass(frozen=True)
class Contest:
    """To show the error of an estimated curve, one group of users may be `left_out`.

    `patient` asks the cascade for the most patient users that the log allows.
    """

    logs: Table
    candidate: Side
    control: Side = Side()
    setting: Setting = Setting()
    left_out: int | None = None
    patient: bool = False
    # By weighting, so that the log is weighed once for all who ask.
    weighed: dict[str, Any] = field(default_factory=dict, init=False, compare=False, repr=False)

    def side(self, role: Role) -> Side:
        return self.candidate if role == "candidate" else self.control

    def under(self, curve: list[float]) -> Self:
        return replace(self, setting=replace(self.setting, curve=Curve(curve)))
