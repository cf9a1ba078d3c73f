"""The lift within each segment and each day."""

from collections.abc import Mapping
from dataclasses import replace

from evaluation.ope import lift
from evaluation.ope.estimators import IPS
from evaluation.ope.groupings import Grouping
from evaluation.ope.rule import Evidence
from evaluation.results import Claim, Slice
from evaluation.stats.clusters import Accumulator
from evaluation.stats.intervals import Sums

# Sums for each group of a grouping, by column of the log.
Grouped = Mapping[str, Accumulator]


def parts_of(grouping: Grouping, sums: Grouped, whole: lift.Evidences) -> dict[str, lift.Evidences]:
    """The evidence within each group that has rows."""
    parts: dict[str, lift.Evidences] = {}
    for group, value in enumerate(grouping.values):
        own = {column: sums[column].sums(group) for column in whole}
        if all(len(each["n"]) for each in own.values()):
            parts[value] = {column: _narrowed(whole[column], own[column]) for column in whole}
    return parts


def break_down(
    grouped: Mapping[Grouping, Grouped], claim: Claim, whole: lift.Evidences, alpha: float
) -> list[Slice]:
    """Segments share `alpha`, so that one of many is not called harmed by chance. So do periods."""
    segments, slices = sum(len(each.values) for each in grouped if each.is_segment), []
    for grouping, sums in grouped.items():
        is_segment = grouping.is_segment
        share = alpha / (segments if is_segment else len(grouping.values))
        for value, part in parts_of(grouping, sums, whole).items():
            by_ips = {column: replace(each, estimator=IPS) for column, each in part.items()}
            found = lift.compare(claim, by_ips, share)
            harmed = is_segment and found.outcome == "missed"
            slices.append(
                Slice(grouping.title, value, is_segment, found.size, found.estimate, harmed)
            )
    return slices


def _narrowed(overall: Evidence, sums: Sums) -> Evidence:
    """The mass that the log lacks could all lie in this one group."""
    share = sums["n"].sum() / overall.sums["n"].sum()
    support = {
        role: known and replace(known, unseen=min(known.unseen / share, 1))
        for role, known in overall.support.items()
    }
    return replace(overall, sums=sums, support=support)
