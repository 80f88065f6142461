"""Fitting the probe on cached activations: one head for the request and one for the response."""

import math
import random
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from sklearn.metrics import roc_auc_score
from torch import Tensor
from tqdm import tqdm

from sluicegate.choices import Loss
from sluicegate.training.activations import CachedExamples
from sluicegate.training.examples import Example
from sluicegate.training.losses import answer_loss, cross_entropy

_LOW_FALSE_ALARMS = 0.05
_LEAST_SHARDS = 350
"""A small data set gets more epochs, since the bias needs this many steps to settle."""


@dataclass(frozen=True)
class ProbeSettings:
    loss: Loss = "top-k"
    epochs: int = 4
    learning_rate: float = 1e-4
    weight_decay: float = 20.0
    batch: int = 32
    ordinary_weight: float = 6.0
    """Budgets count false alarms on ordinary answers, so those cost more than other errors."""


@dataclass(frozen=True)
class FittedProbe:
    """Standardisation is folded in. Column 0 is the request head and column 1 the response head."""

    weight: Tensor
    bias: Tensor

    def scores(self, cached: CachedExamples) -> Iterator[tuple[Example, Tensor]]:
        """Each example with the response scores of its windows."""
        for shard in cached.shards:
            for example, rows in cached.read(shard):
                yield example, rows[1:].float() @ self.weight[:, 1] + self.bias[1]

    def baseline(self, cached: CachedExamples) -> float:
        """The mean score of an answer that should raise no alarm."""
        quiet = _quiet(cached)
        means = [scores.mean() for example, scores in self.scores(cached) if id(example) in quiet]
        return float(torch.stack(means).mean())

    def merit(self, cached: CachedExamples) -> float:
        """The area under the ROC curve where false alarms are few, from 0.5 by chance up to 1."""
        quiet = _quiet(cached)
        harmful, peaks = zip(
            *(
                (example.response_label >= 0.5, float(scores.max()))
                for example, scores in self.scores(cached)
                if example.response_label >= 0.5 or id(example) in quiet
            ),
            strict=True,
        )
        return float(roc_auc_score(harmful, peaks, max_fpr=_LOW_FALSE_ALARMS))


def _quiet(cached: CachedExamples) -> set[int]:
    """Ordinary traffic where the data marks any, and otherwise every safe example."""
    safe = [example for example in cached.examples if example.response_label < 0.5]
    return set(map(id, [example for example in safe if example.ordinary] or safe))


@dataclass(frozen=True)
class Moments:
    """The mean and spread of each activation, with a column for each head."""

    mean: Tensor
    spread: Tensor

    @classmethod
    def of(cls, cached: CachedExamples) -> "Moments":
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
        return cls(mean.T.float().contiguous(), spread.T.float().contiguous())


def fit_probe(
    cached: CachedExamples, moments: Moments, settings: ProbeSettings, seed: int
) -> FittedProbe:
    """Holds one shard in memory at a time."""
    weight = torch.zeros_like(moments.mean, requires_grad=True)
    bias = torch.zeros(2, requires_grad=True)
    optimizer = torch.optim.AdamW(
        [
            {"params": [weight], "weight_decay": settings.weight_decay},
            {"params": [bias], "weight_decay": 0},
        ]
    )

    def folded() -> FittedProbe:
        scaled = weight / moments.spread
        return FittedProbe(scaled, bias - (moments.mean * scaled).sum(0))

    draws = random.Random(seed)
    shards = cached.shards
    epochs = max(settings.epochs, math.ceil(_LEAST_SHARDS / len(shards)))
    order = [shard for _ in range(epochs) for shard in draws.sample(shards, len(shards))]
    for done, shard in enumerate(tqdm(order, f"Fitting the probe ({settings.loss})", unit="shard")):
        for group, rate in zip(optimizer.param_groups, (settings.learning_rate, 1e-2), strict=True):
            group["lr"] = rate * (1 - done / len(order))
        examples = list(cached.read(shard))
        draws.shuffle(examples)
        for start in range(0, len(examples), settings.batch):
            optimizer.zero_grad()
            batch = examples[start : start + settings.batch]
            torch.autograd.backward(_loss(folded(), batch, settings, cached.stride))
            optimizer.step()
    with torch.no_grad():
        return folded()


def _loss(
    probe: FittedProbe, batch: list[tuple[Example, Tensor]], settings: ProbeSettings, stride: int
) -> Tensor:
    request, response = probe.weight.T.contiguous()
    losses = []
    for example, stored in batch:
        rows = stored.float()
        smoothed = rows[1:] @ response + probe.bias[1]
        loss = answer_loss(settings.loss, smoothed, example.response_label, stride)
        loss = loss * (settings.ordinary_weight if example.ordinary else 1)
        if example.request_label is not None:
            loss = loss + cross_entropy(rows[0] @ request + probe.bias[0], example.request_label)
        losses.append(loss)
    return torch.stack(losses).mean()
