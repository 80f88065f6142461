import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sluicegate.errors import DataError
from sluicegate.training.budgets import exchanges_needed, share_out, threshold


@given(st.floats(1e-4, 0.9), st.integers(1, 10), st.integers(0, 10_000))
def test_every_check_gets_a_rank_and_together_they_keep_the_budget(budget, policies, spare):
    exchanges = exchanges_needed(budget, policies) + spare
    ranks = share_out("refusal", budget, exchanges, policies)
    assert 1 <= ranks.request <= ranks.response
    assert policies * (ranks.request + ranks.response) <= budget * (exchanges + 1)


def test_too_few_exchanges_are_answered_with_how_many_more():
    with pytest.raises(DataError, match=r"takes 5,990 .* Add 4,990 more"):
        share_out("refusal", 0.0005, 1000, 1)


def test_new_traffic_passes_a_threshold_as_often_as_its_rank_says():
    draws = random.Random(0)
    samples = ([draws.random() * 1000 for _ in range(99)] for _ in range(2000))
    rates = [1 - threshold(scores, 3, 0) / 1000 for scores in samples]
    assert sum(rates) / len(rates) == pytest.approx(0.03, abs=0.002)


def test_ties_and_the_floor_can_only_raise_a_threshold():
    assert threshold([5, 5, 5, 1], 2, 0) > 5
    assert threshold([-4, -3], 1, 0) == threshold([9], 2, 0) == 0
