"""One candidate on the log: its control, its checks, and then its estimates."""

from dataclasses import replace
from datetime import datetime
from functools import cached_property

from evaluation.checks.arms import shared_days
from evaluation.checks.control import unasked_log
from evaluation.checks.estimated import as_estimated
from evaluation.checks.observations import (
    Profiles,
    all_usable,
    lacking,
    shape,
    usable,
)
from evaluation.checks.policy import profile_predictions
from evaluation.checks.repeats import profile_repeats
from evaluation.checks.weights import profile_weights
from evaluation.data.tables import Table
from evaluation.engines import sql
from evaluation.errors import Unavailable
from evaluation.ope.contest import Contest, Setting
from evaluation.ope.curve_error import widened_answer
from evaluation.ope.doubts import doubted_answer
from evaluation.ope.evaluate import Answer, Question, evaluate_policy, lack_of
from evaluation.ope.reward_model import Features
from evaluation.ope.weighted import Weighted, weigh
from evaluation.workflow import control
from evaluation.workflow.catalogue import Items
from evaluation.workflow.control import Contender
from evaluation.workflow.inputs import CandidateInput
from evaluation.workflow.policies import PolicySource
from evaluation.workflow.production import Production

# Begins the name of a suite on weights that are only reported beside the deciding ones.
BESIDE = "coverage by "
NO_POLICY = Unavailable(
    "The candidate has no `policy`, and its recommendations can serve as one only where the log "
    "has user_id and position."
)
_UNJUDGED = "The log's rules cannot be judged."


class OffPolicyTrial:
    """Without `reused`, the policy weighs the log once, and no join is kept."""

    def __init__(
        self, production: Production, given: CandidateInput, items: Items, reused: bool = True
    ) -> None:
        self._production, self._given, self._items, self._reused = production, given, items, reused

    @cached_property
    def logs(self) -> Table:
        return after_training(self._production.logs, self._given.spec.training_end)

    @cached_property
    def source(self) -> PolicySource | None:
        """None for a candidate that is production itself, or that has no policy."""
        return self._production.candidate_source(self._given, self.logs, self._reused)

    @property
    def has_policy(self) -> bool:
        return bool(self.source or self._given.spec.policy)

    @cached_property
    def control(self) -> Contender:
        production, asked = self._production, self._production.control
        if self._control_source:
            return Contender(
                f"the policy in {self._control_source.title}", self._control_source.policy
            )
        if asked.arm is not None:
            return control.of_arm(production, asked.arm)
        deterministic = self.source is None or self.source.policy.deterministic
        if asked.policy or (deterministic and not asked.logged):
            return control.ranker_or_log(production, self.logs)
        return control.LOGGED

    @cached_property
    def contest(self) -> Contest:
        production, items = self._production, self._items
        ours, theirs = control.sides_of(production, self.logs, self._candidate, self.control)
        # A user's past would tell their arm, and with it their weights.
        earlier = None if production.arms else production.log.whole.matching()
        setting = Setting(
            production.logger,
            production.eligible,
            production.curve,
            items.table,
            items.category,
            earlier,
        )
        return Contest(self.logs, ours, theirs, setting)

    def faults(self) -> Profiles:
        """The part of `profiles` that says whether anything can be computed."""
        if self._given.spec.training_end and not usable(remaining := list(shape(self.logs))):
            return {"policy": remaining}
        profiles: Profiles = {"policy": self.source.faults() if self.source else []}
        if self._predictions:
            profiles["predictions"] = profile_predictions(self.logs, self._predictions)
        if self._control_source:
            profiles["control"] = self._control_source.faults()
        if all_usable(profiles) and (arms := self._production.arms):
            served = control.arms_of(self._production, self.logs, self._candidate, self.control)
            if any(names != arms.names for names in served):
                profiles["arms"] = shared_days(arms, self.logs, served)
        return profiles

    def profiles(self, question: Question) -> Profiles:
        if not self.has_policy:
            return {"policy": [lacking(_UNJUDGED, NO_POLICY)]} if question.claims else {}
        if not all_usable(profiles := self.faults()):
            return profiles
        asked = self._production.control
        if (
            self.control.is_the_log
            and not asked.logged
            and any(not c.absolute for c in question.claims)
        ):
            profiles["control"] = unasked_log(self.logs)
        if question.claims and (lack := lack_of(self.contest, question.deciding)):
            profiles["coverage"] = [lacking(f"{question.deciding.label} cannot decide.", lack)]
        profiles |= self._weight_profiles(question)
        if self._production.given.estimates_propensities:
            profiles = {suite: as_estimated(each) for suite, each in profiles.items()}
        return profiles | {"repeats": list(profile_repeats(self.contest))}

    def answer(self, question: Question) -> Answer | Unavailable:
        """Its `faults` must have found none."""
        if not self.has_policy:
            return NO_POLICY
        given, contest = self._production.given, self.contest
        rewards = self._predictions or Features(
            [*given.segments, *given.features], self._items.table
        )
        if isinstance(first := evaluate_policy(contest, question, rewards), Unavailable):
            return first

        def answer_of(varied: Contest, asked: Question) -> Answer:
            answer = evaluate_policy(varied, asked, rewards, like=first)
            assert isinstance(answer, Answer), "A variation lacks nothing that the first had."
            return answer

        answer = widened_answer(first, question, contest, answer_of)
        return doubted_answer(answer, question, contest, answer_of)

    @cached_property
    def _candidate(self) -> Contender:
        if self.source:
            return Contender("the candidate", self.source.policy)
        return control.ranker_or_log(self._production, self.logs)

    @cached_property
    def _control_source(self) -> PolicySource | None:
        return self._production.control_source(self.logs)

    @cached_property
    def _predictions(self) -> Table | None:
        return self._production.predictions(self._given, self.logs)

    def _weight_profiles(self, question: Question) -> Profiles:
        profiles, deciding = {}, question.deciding
        others = {each.formula.weighting: each for each in reversed(question.estimators)}
        for weighting, estimator in (others | {deciding.formula.weighting: deciding}).items():
            weighted = weigh(self.contest, weighting)
            if not isinstance(weighted, Weighted) or lack_of(self.contest, estimator):
                continue
            if estimator is deciding:
                for role in weighted.cells:
                    suite = "coverage" if role == "candidate" else "coverage of the control"
                    title = f"The {role}'s weights for {estimator.label}"
                    profiles[suite] = profile_weights(self.contest, weighted, role, title)
            elif "candidate" in weighted.cells:
                name = "ips" if weighting == "item" else estimator.label
                title = f"The candidate's weights for {name}, which does not decide"
                suite = f"{BESIDE}{weighting} weights"
                profiles[suite] = profile_weights(self.contest, weighted, "candidate", title)
        return profiles


def after_training(logs: Table, until: datetime | None) -> Table:
    """A model's own training rows are left out."""
    if until is None:
        return logs
    later = logs.where(f"timestamp > {sql.moment(until)}")
    return replace(later, title=f"{later.title} after `trained_until`")
