"""Losses for a label that belongs to a whole answer, over that answer's smoothed logits."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from sluicegate.choices import Loss

_TOP_K = 8


def cross_entropy(logits: Tensor, label: float) -> Tensor:
    return binary_cross_entropy_with_logits(
        logits, torch.full_like(logits, label), reduction="none"
    )


def answer_loss(loss: Loss, smoothed: Tensor, label: float, stride: int = 1) -> Tensor:
    """`smoothed` holds every `stride`-th smoothed logit of one answer. Labels may be soft."""
    if loss == "top-k":
        count = min(len(smoothed), max(1, _TOP_K // stride))
        return cross_entropy(smoothed.topk(count).values.mean(), label)
    weights = smoothed.softmax(0)
    if loss == "pooled":
        return cross_entropy(weights @ smoothed, label)
    return weights @ cross_entropy(smoothed, label)
