"""Reads the names of offline metrics and of treatments."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from evaluation.errors import DataError, choices
from evaluation.ranking.lists import Unrated
from evaluation.ranking.metrics import POOLED, RANKING

MAX_K = 1_000_000
DEFAULT_METRICS = ("precision@10", "recall@10", "ndcg@10", "mrr@10")
# The power of the absolute error that each of these averages.
ERROR_POWERS: Mapping[str, int] = {"rmse": 2, "mae": 1, "ips_rmse": 2, "ips_mae": 1}
BEYOND_ACCURACY = ("coverage@k", "gini@k", "novelty@k", "popularity@k", "diversity@k")
KINDS = (*RANKING, *POOLED, *ERROR_POWERS, *BEYOND_ACCURACY)
_PREFIXES = ("retrieved.", "reranked.")


@dataclass(frozen=True)
class Metric:
    """A metric as a study names it. `reranked` judges the ranker on what retrieval gave it."""

    label: str
    kind: str
    k: int
    stage: str
    reranked: bool

    @property
    def is_error(self) -> bool:
        return self.kind in ERROR_POWERS

    @property
    def is_weighted(self) -> bool:
        return self.kind.startswith("ips_")

    @property
    def lower_is_better(self) -> bool:
        return self.is_error or self.kind in ("gini@k", "popularity@k")


def names_a_metric(label: str) -> bool:
    """Whether a name is meant as an offline metric and not as a column of the log."""
    return "@" in label or label.startswith(_PREFIXES) or label in KINDS


def parse_metric(label: str) -> Metric:
    prefix = next((each for each in _PREFIXES if label.startswith(each)), "")
    base, at, cutoff = label.removeprefix(prefix).partition("@")
    kind = base + "@k" * len(at)
    valid = (*RANKING, *POOLED) if prefix == "reranked." else KINDS
    if kind not in valid:
        raise DataError(f"There is no metric {label!r}. {choices(kind, valid)}")
    if at and not (re.fullmatch(r"[0-9]{1,7}", cutoff) and 1 <= int(cutoff) <= MAX_K):
        raise DataError(
            f"The cut-off in {label!r} must be a whole number from 1 to {MAX_K:,}, as in {base}@10."
        )
    stage = "retrieved" if prefix == "retrieved." else "recommendations"
    return Metric(label, kind, int(cutoff or 0), stage, prefix == "reranked.")


def depth_needed(metrics: Sequence[Metric]) -> int | None:
    """How far down the lists these metrics look, or None if some look all the way."""
    depths = [0 if m.reranked else m.k for m in metrics if not m.is_error]
    return max(depths) if depths and all(depths) else None


def parse_unrated(spec: object) -> Unrated:
    match spec:
        case "zero" | "exclude" | "user_mean":
            return spec
        case {"fill": int() | float() as fill, **rest} if not rest and math.isfinite(fill):
            return float(fill)
    raise DataError(
        f"`unrated` is {spec!r}, but must be zero, exclude, user_mean, or like {{fill: 2.5}}."
    )
