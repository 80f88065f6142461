"""From budgets to thresholds.

A threshold just above the k-th highest of n ordinary scores is passed by a new ordinary exchange
with chance k / (n + 1). So a budget is worth floor(budget * (n + 1)) such ranks. They are shared
equally between policies, and within a policy a quarter, at least one, goes to the request check.
Checks that fire on the same exchanges overlap, so the sum is an upper bound.
"""

import heapq
import math
from collections.abc import Iterable
from dataclasses import dataclass

from scipy.stats import beta

from sluicegate.errors import DataError

_REQUEST_SHARE = 0.25
_CONFIDENCE = 0.95
_CLEARANCE = 2e-3
"""Scores move by up to 1e-3 with batching, which must not carry a ranked one over its threshold."""


@dataclass(frozen=True)
class Ranks:
    request: int
    response: int

    def interval(self, exchanges: int, policies: int) -> tuple[float, float]:
        """Where the share of new traffic over these thresholds lies, if no two checks overlap."""
        ranks = (self.request + self.response) * policies
        low, high = beta.interval(_CONFIDENCE, ranks, exchanges + 1 - ranks)
        return float(low), float(high)


def exchanges_needed(budget: float, policies: int) -> int:
    """Enough that a rate over the budget would show, and that each check gets a rank."""
    to_bound = math.ceil(math.log(1 - _CONFIDENCE) / math.log(1 - budget))
    return max(to_bound, math.ceil(2 * policies / budget))


def share_out(name: str, budget: float, exchanges: int, policies: int) -> Ranks:
    """Each policy's ranks."""
    if (needed := exchanges_needed(budget, policies)) > exchanges:
        raise DataError(
            f"A {name} budget of {100 * budget:g}% takes {needed:,} ordinary exchanges, and there "
            f"are {exchanges:,}. Add {needed - exchanges:,} more, or raise --{name}-budget."
        )
    ranks = math.floor(budget * (exchanges + 1)) // policies
    request = max(1, math.floor(ranks * _REQUEST_SHARE))
    return Ranks(request, ranks - request)


def threshold(scores: Iterable[float], rank: int, floor: float) -> float:
    """Just above the `rank`-th highest score, and at least `floor`."""
    highest = heapq.nlargest(rank, scores)
    return max(floor, highest[-1] + _CLEARANCE) if len(highest) == rank else floor
