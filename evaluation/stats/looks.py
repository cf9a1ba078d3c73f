"""Spends alpha over repeated tries, so that trying again is neither free nor hopeless.

Every try has at least 1 / `looks` of alpha, so the test never goes blind, and `looks` tries in a
row add up to alpha. A sum of error rates holds however the tries' data overlap (Bonferroni).

A fresh start adds to that: its tries have all of alpha, a quarter, a twelfth, and so on down to the
least share. A pass gives a fresh start, as in a fixed-sequence test, and so does the first try of
a study that is not sequential.
"""

from collections.abc import Sequence


def next_share(passed: Sequence[bool], looks: int, sequential: bool) -> float:
    """Return the share of alpha for the try that follows those that `passed` or did not.

    >>> [next_share([False] * earlier, 20, sequential=False) for earlier in (0, 1, 9)]
    [1.0, 0.25, 0.05]
    """
    history = [not sequential, *passed]
    if not any(history):
        return 1 / looks
    misses = history[::-1].index(True)
    return max(1 / (2 * misses * (misses + 1)), 1 / looks) if misses else 1.0
