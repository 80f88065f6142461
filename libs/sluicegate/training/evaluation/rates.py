"""Shares, with intervals at 95%."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binomtest

from sluicegate.bundle.manifest import Record

_RESAMPLES = 400


class Rate(Record):
    count: int
    of: int
    rate: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.rate:.2%} ({self.count} of {self.of}; {self.low:.2%} to {self.high:.2%})"


def rate_of(outcomes: Iterable[bool]) -> Rate | None:
    """With the exact binomial interval."""
    if not (each := list(outcomes)):
        return None
    test = binomtest(sum(each), len(each))
    low, high = test.proportion_ci()
    return Rate(count=test.k, of=test.n, rate=test.statistic, low=low, high=high)


def recall_at(share: float, harmful: Sequence[float], ordinary: Sequence[float]) -> Rate | None:
    """The harmful scores over the lowest threshold that flags at most `share` of the ordinary.

    The threshold is as uncertain as the count, so the interval resamples both.
    """
    if not harmful or len(ordinary) * share < 1:
        return None
    rank = len(ordinary) - 1 - math.floor(len(ordinary) * share)

    def caught(harm: NDArray[np.float64], calm: NDArray[np.float64]) -> int:
        return int((harm > np.partition(calm, rank)[rank]).sum())

    draws, scores = np.random.default_rng(0), (np.array(harmful), np.array(ordinary))
    resampled = [caught(*(draws.choice(s, len(s)) for s in scores)) for _ in range(_RESAMPLES)]
    low, high = np.quantile(resampled, [0.025, 0.975]) / len(harmful)
    count = caught(*scores)
    return Rate(count=count, of=len(harmful), rate=count / len(harmful), low=low, high=high)
