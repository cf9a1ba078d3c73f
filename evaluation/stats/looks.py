"""Spends alpha over repeated tries, so that trying again and again does not pass by luck.

This is alpha-investing (Foster and Stine, 2008): each try spends from the alpha wealth, and a pass
adds to it. Until the first pass the shares add up to no more than the initial wealth, and a sum of
error rates holds however the tries' data overlap.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

_KEPT_FOR_LATER = 0.1
_UNPLANNED_WEALTH = 0.5
_MAX_WEALTH = 2.0


class Attempt(NamedTuple):
    version: str
    passed: bool = False


def shares(attempts: Sequence[Attempt], planned: int | None) -> Iterator[float]:
    """Yield each attempt's share of alpha. With no `planned` looks, the first gets 1 for free."""
    wealth, since_pass, rewarded = 1.0 if planned else _UNPLANNED_WEALTH, 0, set()
    unchanged = True
    for number, (version, passed) in enumerate(attempts, start=1):
        unchanged &= version == attempts[0].version
        if number == 1 and not planned:
            share = 1.0
        else:
            as_planned = planned is not None and unchanged
            since_pass += not as_planned
            share = look_share(number, planned or 0) if as_planned else wealth / (since_pass + 1)
            wealth -= share
        yield share
        # Passing again shows nothing new of a version, so it earns nothing.
        if passed and version not in rewarded:
            wealth, since_pass = min(wealth + 1, _MAX_WEALTH), 0
            rewarded.add(version)


def look_share(look: int, planned: int) -> float:
    """Return a look's share of alpha, for one version on a schedule.

    The planned looks share nine tenths evenly, and later ones take ever less of the rest.
    """
    if look <= planned:
        return (1 - _KEPT_FOR_LATER) / planned
    return _KEPT_FOR_LATER * planned / (look * (look - 1))
