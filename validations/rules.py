"""What each observation must satisfy, how much it matters, and how to put it right."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from evaluation.checks.arrival import EXPORT_IDS
from evaluation.checks.leaks import TOLERATED
from evaluation.checks.observations import Observation
from evaluation.checks.ranking import MIN_SERVED
from evaluation.ope.coverage import SAME_POLICY_TOLERANCE
from validations.findings import Severity

Bounds = tuple[float | None, float | None]


@dataclass(frozen=True)
class Thresholds:
    min_coverage: float = 0.95
    min_ess: float = 200
    max_share: float = 0.1


@dataclass(frozen=True)
class Rule:
    severity: Severity
    fix: str
    bounds: Callable[[Thresholds, Observation], Bounds] = lambda *_: (None, 0)


def _near_one(limits: Thresholds, seen: Observation) -> Bounds:
    """Wrong only when the gap is both beyond chance and large enough to matter."""
    return min(limits.min_coverage, 1 - seen.noise), 1 + max(SAME_POLICY_TOLERANCE, seen.noise)


_EXPLORE = (
    "Have production pick a random eligible item on a small share of requests, such as 5%, and "
    "log as `propensity` the probability that the item shown had in that position."
)
_AFTERWARDS = (
    "Look for a filter, cache or business rule that acts after the propensity is computed, and log "
    "the chance that the item has after it."
)
_TIMES = "Write times in ISO 8601, as in 2026-03-01T09:30:00+09:00, or as whole-number epochs"
_SIDE_BY_SIDE = "Choose a window in which these arms ran side by side."
_HOLD_OUT = (
    "Train without the held-out rows, and give that training set. If users come back to the same "
    "items, give both tables a `timestamp`, so that a repeat is not taken for a copy."
)
_SCORE_ALL = "Have each model score every rated pair, with a default where it has no prediction."

RULES: Mapping[str, Rule] = {
    "required_columns": Rule(
        "critical", "Add the column, or map yours to it with `columns: {our_name: your_name}`."
    ),
    "propensity_logged": Rule(
        "critical", f"If the log has it under another name, map it in `columns`. If not: {_EXPLORE}"
    ),
    "rule_inputs": Rule("critical", "Supply what is missing, and run the study again."),
    "not_empty": Rule("critical", "Check the export, and `logs.window` if the study has one."),
    "partial_columns": Rule(
        "critical", "Give the column one name in every file, or narrow the path to leave those out."
    ),
    "partial_unused_columns": Rule("info", "If one was renamed, give it one name in every file."),
    "accounted_for": Rule("info", "Every file and line is read, or counted as left out."),
    "lines_left_out": Rule(
        "warning", "If they were events, export the log again with each one whole and labelled."
    ),
    "files_left_out": Rule("warning", "If they are data, remove the _ that begins their names."),
    "header_row": Rule("critical", "Name the columns in `names`."),
    "exact_ids": Rule("critical", EXPORT_IDS),
    "padded_scores": Rule("info", "A score of -inf, or of -1e30 or less, marks an item as absent."),
    "apprentice_mode": Rule(
        "critical",
        "Switch to online mode, and keep to what is logged from then on with `logs.window.since`.",
    ),
    "labelled_events": Rule(
        "critical", "Give the log that the rewards were joined to, or name them in `logs.events`."
    ),
    "unlabelled_events": Rule(
        "warning", "If their rewards are still to come, end `logs.window` before them."
    ),
    "cost_direction": Rule(
        "critical", "The reward is the negated cost: write the rules for a reward that should rise."
    ),
    "no_nulls": Rule(
        "critical",
        "Fill in or remove those rows. NULL, \\N, NA, NaN and None count as empty, so rename a "
        "real id that is spelled so.",
    ),
    "finite_numbers": Rule(
        "critical",
        "Write a plain number in every row: 0 for no reward, and no unit or thousands separator.",
    ),
    "propensity_range": Rule(
        "critical", "Log the probability, above 0 and at most 1, that the item shown had."
    ),
    "duplicate_rows": Rule(
        "critical",
        "Remove the copies: they overstate the evidence. If they are separate impressions, give "
        "each its own request_id or position.",
    ),
    "duplicate_files": Rule("critical", "Remove the copy, or narrow the path to leave it out."),
    "window_times": Rule("critical", f"{_TIMES}."),
    "readable_times": Rule("info", f"{_TIMES}, to get plans in days."),
    "stochastic_logger": Rule("critical", _EXPLORE, lambda *_: (1, None)),
    "propensity_precision": Rule(
        "warning", "Log propensities with all their digits.", lambda *_: (None, 0.001)
    ),
    "known_users": Rule(
        "warning", "Log `user_id`: if users return often, intervals without it are too narrow."
    ),
    "within_range": Rule("info", "The verdict is about the capped values."),
    "light_tail": Rule(
        "info",
        "A cap in `logs.ranges`, chosen before you look at results, narrows the interval.",
        lambda *_: (None, 10),
    ),
    "keys_in_log": Rule("critical", "Map the log's column in `logs.columns`, or set `keys`."),
    "duplicate_items": Rule(
        "critical",
        "Keep one row for each. If a column of the log tells them apart, name it in `keys`. If "
        "they are several models' rows, choose one with `where`.",
    ),
    "probability_range": Rule("critical", "Give probabilities, not scores or percentages."),
    "sums_to_one": Rule(
        "critical",
        "Make each key's probabilities sum to 1, and check `columns` and `keys`. For a ranker, "
        "give a `score` or `rank` column instead.",
    ),
    "shared_ids": Rule("critical", "Use the same ids in both tables. 007 is not 7."),
    "keys_covered": Rule(
        "critical",
        "Use the log's ids and positions, and cover every logged key. If a candidate leaves "
        "some requests to production, say `fallback: production`.",
    ),
    "fallback_share": Rule("info", "The lift is over all traffic, these rows included."),
    "propensities_match": Rule(
        "critical",
        "Log propensities unrounded, and give the `logging_policy` that ran when the log was made.",
    ),
    "possible_items": Rule(
        "critical",
        "Give the policy that served these rows, with its `epsilon` and every item that it could "
        "show. If it has only the top of each list, name the rest in `logs.eligible`.",
    ),
    "eligible_items": Rule(
        "critical", 'List every item that could be shown, as in ["a", "b"] or a|b.'
    ),
    "exploration_rate": Rule(
        "critical",
        "Give the `epsilon` and the scores that ran when the log was made.",
        lambda _, seen: (1 - seen.noise - 0.005, 1 + seen.noise + 0.005),
    ),
    "known_arms": Rule(
        "critical", "Name each arm as the log does, or leave some out with `logs.where`."
    ),
    "balanced_arms": Rule(
        "critical",
        "Arms must be drawn at random, in the same shares everywhere. Use `logs.where` to keep to "
        "segments whose shares are the same.",
        lambda *_: (0.001, None),
    ),
    "arms_overlap": Rule("critical", _SIDE_BY_SIDE),
    "arm_days": Rule(
        "warning", f"Those days are left out. {_SIDE_BY_SIDE}", lambda *_: (None, 0.01)
    ),
    "users_read_on": Rule(
        "warning", "Only `gate.estimator: cascade`, `rips` or `sips` can decide on this log."
    ),
    "rewards_matured": Rule(
        "warning",
        "End `logs.window` before the log was exported, by as long as a reward can take. Use "
        "`until`, or `lag_days` if the log is exported on the day of each run.",
    ),
    "repeats_keep_appeal": Rule(
        "warning",
        "Give the candidate's choices as they would be after its own rule against repeats, and run "
        "the A/B test for long enough that users come back.",
    ),
    "position_curve": Rule("critical", "Set `logs.position_bias: estimated`."),
    "curve_tested": Rule("info", "A verdict must also hold under a flatter and a steeper curve."),
    "random_control": Rule(
        "warning",
        "If production serves a ranker, name it as `baseline.policy`. If random is the control "
        "that you mean, say `baseline: {logged: true}`.",
    ),
    "exploring_control": Rule(
        "warning",
        "To compare with the ranker alone, name it as `baseline.policy`. To keep this control, say "
        "`baseline: {logged: true}`.",
    ),
    "item_frequencies": Rule("critical", _AFTERWARDS, lambda *_: (0.001, None)),
    "propensity_calibration": Rule("critical", _AFTERWARDS, lambda *_: (0.001, None)),
    "supported_mass": Rule(
        "critical",
        "Let production explore those items first, or keep the candidate to logged items.",
        lambda limits, _: (limits.min_coverage, None),
    ),
    "logged_mass": Rule(
        "warning",
        "They count against the candidate. A `logging_policy` tells if production could show them.",
        lambda limits, _: (limits.min_coverage, None),
    ),
    "mean_weight": Rule(
        "critical",
        "Above 1, the logged propensities are too small. Below 1, they are too large, or the "
        "candidate shows items where production never does. Log the chance that each item had.",
        _near_one,
    ),
    "effective_sample_size": Rule(
        "critical",
        "Log more rows, explore more, or keep the candidate closer to production.",
        lambda limits, _: (limits.min_ess, None),
    ),
    "independent_slots": Rule(
        "critical", "pseudo_inverse does not suit this log: use iips or rips in its place."
    ),
    "marginal_propensities": Rule("critical", "Decide with `gate.estimator: rips` or `sips`."),
    "sampling_weights": Rule("critical", "Give 1 over the chance that the row was kept."),
    "bad_rows": Rule(
        "warning", "Repair them: unless they are lost at random, the estimates are biased."
    ),
    "ambiguous_events": Rule(
        "critical",
        "Give the events the request_id, and the item_id or position, that they were on. Remove "
        "rows of the log only if they are copies.",
    ),
    "event_values": Rule("critical", "Map the amount with `columns: {value: your_name}`."),
    "unused_amounts": Rule("info", "Map the amount with `columns: {value: your_name}`."),
    "events_matched": Rule(
        "warning", "Check that both tables use the same ids and clock.", lambda *_: (0.5, None)
    ),
    "largest_row": Rule(
        "warning",
        "If its reward is an outlier, cap rewards in `logs.ranges`. If its weight is, log more "
        "rows or explore more. Removing the row would bias the estimate.",
        lambda limits, _: (None, limits.max_share),
    ),
    "largest_user": Rule(
        "warning",
        "If it is a bot, remove its rows. If many users share the id, leave it empty.",
        lambda limits, _: (None, limits.max_share),
    ),
    "conflicting_ratings": Rule("critical", "Keep one rating for each pair, such as the latest."),
    "implicit_ratings": Rule(
        "warning", "If one of them is the rating, map it with `columns: {rating: your_name}`."
    ),
    "split_parts": Rule("critical", "Choose a `split` that leaves rows on both sides."),
    "held_out": Rule("critical", _HOLD_OUT),
    "leaked_pairs": Rule("warning", _HOLD_OUT),
    "plausible_hits": Rule(
        "warning",
        "Check that the model, its features and its tuning never saw the held-out rows: train it "
        "on what `abgate split` writes. If they did, the verdict is void.",
    ),
    "some_hits": Rule(
        "warning",
        "If the model leaves out seen items, let it see only the training set: it may have taken "
        "the held-out items for seen.",
    ),
    "seen_items": Rule(
        "warning",
        "If production would drop them, set `offline.exclude_seen: true` and give longer lists.",
        lambda *_: (None, TOLERATED),
    ),
    "shortened_lists": Rule(
        "warning",
        "An empty slot is a miss. Give longer lists, or have the model leave out seen items.",
        lambda *_: (None, TOLERATED),
    ),
    "training_popularity": Rule("warning", "Give the study `training`, or `ratings.split`."),
    "ties": Rule("info", "Give a `rank` with no ties to choose the order yourself."),
    "constant_scores": Rule(
        "warning", "Check the export: these lists are ordered by id alone.", lambda *_: (None, 0.01)
    ),
    "users_served": Rule(
        "warning",
        "Users with no list score 0: recommend for all, and spell each id as the ratings do.",
        lambda *_: (MIN_SERVED, None),
    ),
    "one_model": Rule("critical", "Choose one model's lists with `where`."),
    "nothing_relevant": Rule("warning", "trec_eval counts them as 0."),
    "scored_pairs": Rule("critical", _SCORE_ALL, lambda limits, _: (limits.min_coverage, None)),
    "unscored_pairs": Rule("warning", _SCORE_ALL, lambda limits, _: (limits.min_coverage, None)),
    "score_scale": Rule("warning", "For rmse and mae, give predicted ratings as the scores."),
}


def severity_of(seen: Observation, advisory: bool) -> Severity:
    """Only its rule says how much a check matters. On evidence that decides nothing, it warns.

    A profile's `fault` only stops the computing, so its rule must be there to block and say why.
    """
    rule = RULES[seen.check]
    if seen.fault and rule != Rule("critical", rule.fix):
        raise ValueError(f"{seen.check} is a fault, so its rule must be critical and allow none.")
    return "warning" if advisory and rule.severity == "critical" else rule.severity
