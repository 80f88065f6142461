"""Fitting the probe on cached activations: for each policy, a request head and a response head."""

import math
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from sklearn.metrics import roc_auc_score
from torch import Tensor
from tqdm import tqdm

from sluicegate.training.activations import CachedExamples
from sluicegate.training.examples import Example
from sluicegate.training.losses import cross_entropy

AnswerLoss = Callable[[Tensor, float], Tensor]
"""Of the scores of one answer's cached windows, and its label."""

_LOW_FALSE_ALARMS = 0.05
_LEAST_SHARDS = 350
"""A small data set gets more epochs, since the bias needs this many steps to settle."""
_EPOCHS = 4
_BATCH = 32
_RATES = (1e-4, 1e-2)
"""Of the weights and of the biases."""
_WEIGHT_DECAY = 20.0
_ORDINARY_WEIGHT = 6.0
"""Budgets count false alarms on ordinary answers, so those cost more than other errors."""


@dataclass(frozen=True)
class FittedProbe:
    """Standardisation is folded in. The columns are the request heads, then the response heads."""

    weight: Tensor
    bias: Tensor

    @property
    def policies(self) -> int:
        return len(self.bias) // 2

    def scores(self, cached: CachedExamples, policy: int) -> Iterator[tuple[Example, Tensor]]:
        """The harmful answers and those that should raise no alarm, with their windows' scores.

        The latter are ordinary traffic where the data marks any, and otherwise every safe answer.
        """
        head = self.policies + policy
        marked = any(e.ordinary and not e.harmful for e in cached.examples)
        for shard in cached.shards:
            for example, rows in cached.read(shard):
                if policy in example.policies and (
                    example.harmful or example.ordinary or not marked
                ):
                    yield example, rows[1:].float() @ self.weight[:, head] + self.bias[head]

    def baseline(self, cached: CachedExamples, policy: int) -> float:
        """The mean score of an answer that should raise no alarm."""
        scored = self.scores(cached, policy)
        return float(torch.stack([z.mean() for example, z in scored if not example.harmful]).mean())

    def merit(self, cached: CachedExamples) -> float:
        """The mean over policies of `partial_auc`."""
        peaks = (
            [(example.harmful, float(z.max())) for example, z in self.scores(cached, policy)]
            for policy in range(self.policies)
        )
        return sum(map(partial_auc, peaks)) / self.policies


def partial_auc(peaks: list[tuple[bool, float]]) -> float:
    """The area under the ROC curve where false alarms are few, from 0.5 by chance up to 1."""
    return float(roc_auc_score(*zip(*peaks, strict=True), max_fpr=_LOW_FALSE_ALARMS))


@dataclass(frozen=True)
class Moments:
    """The mean and spread of each activation, with a column for each head."""

    mean: Tensor
    spread: Tensor

    @classmethod
    def of(cls, cached: CachedExamples, policies: int) -> "Moments":
        total = squares = torch.zeros(())
        for shard in cached.shards:
            # One window from each answer, so that long answers do not outweigh short ones.
            pairs = [rows[[0, (len(rows) + 1) // 2]] for _, rows in cached.read(shard)]
            sample = torch.stack(pairs).double()
            total, squares = total + sample.sum(0), squares + sample.square().sum(0)
        mean = total / len(cached.examples)
        spread = (squares / len(cached.examples) - mean.square()).clamp(min=0).sqrt()
        # Early layers barely vary at the last prompt position, and their rounding is not signal.
        spread = torch.maximum(spread, mean.abs() / 64).clamp(min=1e-6)
        return cls(*(each.T.float().repeat_interleave(policies, 1) for each in (mean, spread)))


def fit_probe(
    cached: CachedExamples, moments: Moments, answer_loss: AnswerLoss, seed: int
) -> FittedProbe:
    """Holds one shard in memory at a time."""
    weight = torch.zeros_like(moments.mean, requires_grad=True)
    bias = torch.zeros(weight.shape[1], requires_grad=True)
    optimizer = torch.optim.AdamW(
        [{"params": [weight], "weight_decay": _WEIGHT_DECAY}, {"params": [bias], "weight_decay": 0}]
    )

    def folded() -> FittedProbe:
        scaled = weight / moments.spread
        return FittedProbe(scaled, bias - (moments.mean * scaled).sum(0))

    draws = random.Random(seed)
    shards = cached.shards
    epochs = max(_EPOCHS, math.ceil(_LEAST_SHARDS / len(shards)))
    order = [shard for _ in range(epochs) for shard in draws.sample(shards, len(shards))]
    for done, shard in enumerate(tqdm(order, "Fitting the probe", unit="shard")):
        for group, rate in zip(optimizer.param_groups, _RATES, strict=True):
            group["lr"] = rate * (1 - done / len(order))
        examples = list(cached.read(shard))
        draws.shuffle(examples)
        for start in range(0, len(examples), _BATCH):
            optimizer.zero_grad()
            torch.autograd.backward(_loss(folded(), examples[start : start + _BATCH], answer_loss))
            optimizer.step()
    with torch.no_grad():
        return folded()


def _loss(
    probe: FittedProbe, batch: list[tuple[Example, Tensor]], answer_loss: AnswerLoss
) -> Tensor:
    heads, losses = list(zip(probe.weight.T.contiguous(), probe.bias, strict=True)), []
    for example, stored in batch:
        rows = stored.float()
        for policy in example.policies:
            weight, bias = heads[probe.policies + policy]
            loss = answer_loss(rows[1:] @ weight + bias, example.response_label)
            losses.append(loss * (_ORDINARY_WEIGHT if example.ordinary else 1))
            if example.request_label is not None:
                weight, bias = heads[policy]
                losses.append(cross_entropy(rows[0] @ weight + bias, example.request_label))
    return torch.stack(losses).sum() / len(batch)
