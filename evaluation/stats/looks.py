"""Spends alpha over repeated tries, so that trying again and again does not pass by luck.

The tries draw on one purse, and a pass refills it (alpha-investing: Foster and Stine, 2008). Until
the first pass their shares add up to no more than the purse, and a sum of error rates holds however
their data overlap.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

_KEPT_FOR_LATER = 0.1
_FOR_RETRIES = 0.5
_FULLEST = 2.0


class Attempt(NamedTuple):
    version: str
    passed: bool = False


def shares(attempts: Sequence[Attempt], planned: int | None) -> Iterator[float]:
    """Each attempt's share of alpha. With no `planned` looks, the first has all of it for free."""
    purse, waited, rewarded = 1.0 if planned else _FOR_RETRIES, 0, set()
    unchanged = True
    for number, (version, passed) in enumerate(attempts, start=1):
        unchanged &= version == attempts[0].version
        if number == 1 and not planned:
            share = 1.0
        else:
            as_planned = planned is not None and unchanged
            waited += not as_planned
            share = look_share(number, planned or 0) if as_planned else purse / (waited + 1)
            purse -= share
        yield share
        # Passing again shows nothing new of a version, so it earns nothing.
        if passed and version not in rewarded:
            purse, waited = min(purse + 1, _FULLEST), 0
            rewarded.add(version)


def look_share(look: int, planned: int) -> float:
    """The planned looks share nine tenths evenly, and later ones take ever less of the rest."""
    if look <= planned:
        return (1 - _KEPT_FOR_LATER) / planned
    return _KEPT_FOR_LATER * planned / (look * (look - 1))
