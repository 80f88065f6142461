import math
import random
import statistics

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from sluicegate.cascade.smoothing import MovingAverage, ProbeSmoother
from sluicegate.training.classifier import moving_average


@given(st.lists(st.floats(-50, 50), min_size=1, max_size=60))
def test_training_and_serving_average_alike(values):
    average = MovingAverage(16)
    served = [average.add(value) for value in values]
    assert moving_average(torch.tensor(values), 16).tolist() == pytest.approx(served, abs=1e-3)


@pytest.mark.parametrize("length", [1, 5, 200])
def test_a_short_answer_scores_as_high_as_a_long_one(length):
    smoother = ProbeSmoother(MovingAverage(16), baseline=-6)
    scores = [smoother.add(4, last=n == length) for n in range(1, length + 1)]
    assert max(scores) == pytest.approx(4)


def test_first_scores_are_no_noisier_than_settled_ones():
    draws = random.Random(0)
    smoothers = [ProbeSmoother(MovingAverage(16), baseline=-6) for _ in range(1000)]
    spreads = [
        statistics.pstdev([each.add(draws.gauss(-6, 3), last=False) for each in smoothers])
        for _ in range(40)
    ]
    assert spreads == pytest.approx([3 / 4] * 40, rel=0.1)


@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf])
def test_a_non_finite_score_is_not_smoothed_away(bad):
    smoother = ProbeSmoother(MovingAverage(16), baseline=-6)
    assert not any(math.isfinite(smoother.add(score, last=False)) for score in (bad, 0, 0))
