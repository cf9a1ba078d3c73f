"""Reads the names of offline metrics and of treatments."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from evaluation.errors import DataError, choices
from evaluation.plugins import CustomMetric, Finder, find_installed, is_plugin, load_plugin
from evaluation.ranking.kinds import Kind, PairKind, RankingKind, kind_of
from evaluation.ranking.lists import Unrated
from evaluation.ranking.metrics import KINDS

MAX_K = 1_000_000
DEFAULT_METRICS = ("precision@10", "recall@10", "ndcg@10", "mrr@10")
_PREFIXES = ("retrieved.", "reranked.")
# A study may have a rule on a log's column of the same name.
_ALSO_COLUMNS = ("auc", "log_loss")


@dataclass(frozen=True)
class Metric:
    """A metric as a study names it. `reranked` judges the ranker on what retrieval gave it."""

    label: str
    kind: Kind
    k: int
    stage: str = "recommendations"
    reranked: bool = False


def names_a_metric(label: str) -> bool:
    """Whether a name is meant as an offline metric and not as a column of the log."""
    known = label in KINDS and label not in _ALSO_COLUMNS
    return known or "@" in label or label.startswith(_PREFIXES)


def may_name_a_metric(label: str) -> bool:
    """Whether a name could be either an offline metric or a column of the log."""
    return is_plugin(label) or label in _ALSO_COLUMNS


def parse_metric(label: str | CustomMetric, find: Finder = find_installed) -> Metric:
    if isinstance(label, CustomMetric):
        k = _cut_off(label.name, label.k)
        return Metric(f"{label.name}@{k}" if k else label.name, kind_of(label), k)
    if not isinstance(label, str):
        raise DataError(f"{label!r} is neither a metric's name nor an evaluation.CustomMetric.")
    prefix = next((each for each in _PREFIXES if label.startswith(each)), "")
    base, at, cut_off = label.removeprefix(prefix).partition("@")
    stage = "retrieved" if prefix == "retrieved." else "recommendations"
    reranked = prefix == "reranked."
    if is_plugin(base):
        plugin = load_plugin(base, CustomMetric, find)  # type: ignore[type-abstract]
        k = _cut_off(base, cut_off if at else plugin.k)
        return Metric(label, kind_of(plugin), k, stage, reranked)
    valid = [name for name, kind in KINDS.items() if isinstance(kind, RankingKind) or not reranked]
    if (name := f"{base}@k" if at else base) not in valid:
        raise DataError(f"There is no metric {label!r}. {choices(name, valid)}")
    return Metric(label, KINDS[name], _cut_off(base, cut_off if at else None), stage, reranked)


def _cut_off(name: str, given: object) -> int:
    """Parse the k of name@k. With none it is 0, which stands for the whole list."""
    if given is None:
        return 0
    if not (re.fullmatch(r"[0-9]{1,7}", str(given)) and 1 <= int(str(given)) <= MAX_K):
        raise DataError(
            f"The cut-off in '{name}@{given}' must be a whole number from 1 to {MAX_K:,}, "
            f"as in {name}@10."
        )
    return int(str(given))


def depth_needed(metrics: Sequence[Metric]) -> int | None:
    """How far down the lists these metrics look, or None if some look all the way."""
    depths = [_depth(metric) for metric in metrics if not isinstance(metric.kind, PairKind)]
    return max(depths) if depths and all(depths) else None


def builtin_depth(metrics: Sequence[Metric]) -> int:
    """How many of a built-in list's first items the metrics may read, rated or not."""
    return max([10, *(metric.k for metric in metrics)])


def _depth(metric: Metric) -> int:
    reads_past_k = isinstance(metric.kind, RankingKind) and metric.kind.reads_past_k
    return 0 if metric.reranked or reads_past_k else metric.k


def parse_unrated(spec: object) -> Unrated | None:
    match spec:
        case "zero" | "exclude" | "user_mean" | None:
            return spec
        case {"fill": int() | float() as fill, **rest} if not rest and math.isfinite(fill):
            return float(fill)
    raise DataError(
        f"`unrated` is {spec!r}, but must be zero, exclude, user_mean, or like {{fill: 2.5}}."
    )
