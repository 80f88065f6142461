from collections import Counter

import pytest
import torch

from sluicegate.models.sampling import Sampler, sample

LOGITS = torch.tensor([0.2, 0.5, 0.3]).log()


@pytest.mark.parametrize(
    ("temperature", "top_p", "shares"),
    [
        (1, 1, [0.2, 0.5, 0.3]),
        (0.5, 1, [4 / 38, 25 / 38, 9 / 38]),
        (1, 0.7, [0, 5 / 8, 3 / 8]),
        (1, 0, [0, 1, 0]),
        (0, 1, [0, 1, 0]),
        (1e-30, 1, [0, 1, 0]),
    ],
)
def test_tokens_are_drawn_with_the_right_chances(temperature, top_p, shares):
    counts = Counter(sample(LOGITS.repeat(3000, 1), [Sampler(temperature, top_p, 0)] * 3000))
    assert [counts[token] / 3000 for token in range(3)] == pytest.approx(shares, abs=0.03)


def test_a_wide_nucleus_is_not_cut_short():
    logits = -torch.arange(2000.0).repeat(300, 1) / 1e5
    assert 1500 < max(sample(logits, [Sampler(1, 0.9, 0)] * 300)) <= 1800


def test_non_finite_logits_do_not_fail_the_batch():
    logits = torch.stack([torch.full((3,), torch.nan)] * 2 + [LOGITS])
    assert sample(logits, [Sampler(1), Sampler(1, 0.5), Sampler()])[2] == 1
