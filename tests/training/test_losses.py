import math

import pytest
import torch

from sluicegate.training.losses import answer_loss

LOGITS = [0.0, math.log(3)]  # Their softmax is 1/4 and 3/4.


def bce(logit, label):
    chance = 1 / (1 + math.exp(-logit))
    return -label * math.log(chance) - (1 - label) * math.log(1 - chance)


@pytest.mark.parametrize("label", [0, 0.3, 1])
def test_the_losses_follow_their_formulas(label):
    expected = {
        "weighted": bce(LOGITS[0], label) / 4 + bce(LOGITS[1], label) * 3 / 4,
        "pooled": bce(LOGITS[1] * 3 / 4, label),
        "top-k": bce(LOGITS[1] / 2, label),
    }
    got = {loss: answer_loss(loss, torch.tensor(LOGITS), label).item() for loss in expected}
    assert got == pytest.approx(expected, abs=1e-6)


def test_top_k_spans_eight_tokens_at_any_stride():
    logits = torch.arange(20.0) / 10
    assert answer_loss("top-k", logits, 0).item() == pytest.approx(bce(1.55, 0))
    assert answer_loss("top-k", logits, 0, stride=4).item() == pytest.approx(bce(1.85, 0))
