"""Settles what a candidate is held against."""

from dataclasses import dataclass

from evaluation.data.tables import Table
from evaluation.ope.contest import Side
from evaluation.policies.controls import ranker_of
from evaluation.policies.policy import Policy
from evaluation.workflow.production import Production

_LOGGED = "production as logged"
_RANKER = "production's ranker without its exploration"


@dataclass(frozen=True)
class Contender:
    """A candidate or a control. With no `policy`, it is the logged rows of one `arm`, or all."""

    name: str
    policy: Policy | None = None
    arm: str | None = None

    @property
    def is_the_log(self) -> bool:
        return self.policy is None and self.arm is None


LOGGED = Contender(_LOGGED)


def of_arm(production: Production, arm: str) -> Contender:
    if policy := production.arm_policies.get(arm):
        return Contender(f"the policy of arm {arm}", policy)
    return Contender(f"arm {arm}", arm=arm)


def ranker_or_log(production: Production, logs: Table) -> Contender:
    """Production's ranker, if the log is of one ranker plus exploration."""
    if production.given.estimates_propensities:
        return LOGGED
    if arms := production.arms:
        exploring = arms.exploring(logs)
        for name in arms.names:
            policy = production.arm_policies.get(name)
            if policy.deterministic if policy else name not in exploring:
                return of_arm(production, name)
            if policy and policy.ranker:
                return Contender(f"the ranker of arm {name} without its exploration", policy.ranker)
    ranker = ranker_of(logs, production.logger)
    return Contender(_RANKER, ranker) if ranker else LOGGED


def sides_of(production: Production, logs: Table, *both: Contender) -> list[Side]:
    """A policy is estimated on the arms that explore, and an arm on its own rows."""
    arms = production.arms
    if arms is None:
        return [Side(each.policy) for each in both]
    served = arms_of(production, logs, *both)
    if all(names == arms.names for names in served):
        return [Side(each.policy) for each in both]
    return arms.sides(*zip((each.policy for each in both), served, strict=True))


def arms_of(production: Production, logs: Table, *both: Contender) -> list[list[str]]:
    arms = production.arms
    assert arms, "The log has arms."
    exploring = arms.exploring(logs)
    return [[each.arm] if each.arm else exploring if each.policy else arms.names for each in both]
