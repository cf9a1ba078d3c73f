"""The predictions that doubly robust estimators use: given by the user, or else fitted."""

from dataclasses import dataclass

from evaluation.data.tables import Table
from evaluation.errors import Unavailable
from evaluation.ope.contest import Contest
from evaluation.ope.predictions import with_predictions
from evaluation.ope.reward_model import Features, fit_rewards
from evaluation.results import ModelQuality, Span


@dataclass(frozen=True)
class Model:
    """The log as the predictions are keyed to it."""

    logs: Table
    policy: Table
    predictions: Table
    quality: ModelQuality | None = None

    def added_to(self, rows: Table) -> Table:
        return with_predictions(rows, self.logs, self.policy, self.predictions)


def model_of(contest: Contest, rewards: Table | Features, span: Span) -> Model | Unavailable:
    logs, policy = contest.logs, contest.candidate.policy
    if (table := policy.as_one_table() if policy else None) is None:
        return Unavailable(
            "Predictions need a policy table: not a log column, nor lists with exploration."
        )
    if not isinstance(rewards, Features):
        model = Model(logs, table, rewards)
    elif fitted := fit_rewards(logs, table, rewards, span):
        model = Model(fitted.logs, table, fitted.predictions, fitted.quality)
    else:
        return Unavailable("The log has too few rows or users to fit a reward model.")
    if lacking := model.added_to(model.logs).count("abgate_v IS NULL"):
        return Unavailable(
            f"{model.predictions.title} lacks items that the candidate may show in {lacking:,} "
            "logged rows: predict every item that has a probability above 0."
        )
    return model
