"""Choosing the next token of each sequence."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from sluicegate.models.grammar import Constraint

_GREEDY_BELOW = 1e-5
_LIKELY_NUCLEUS = 512


@dataclass(frozen=True, slots=True)
class Odds:
    """Log probabilities as the model gave them, before temperature and any schema."""

    chosen: float
    others: Sequence[tuple[int, float]]


class Sampler:
    """One sequence's settings and its own random numbers, so that its batch cannot change them."""

    def __init__(
        self,
        temperature: float = 0,
        top_p: float = 1,
        seed: int | None = None,
        *,
        alternatives: int | None = None,
        tuning: Mapping[str, float] | None = None,
    ) -> None:
        """Odds are reported if `alternatives` is given, with that many of the likeliest tokens."""
        self.temperature = temperature
        self.top_p = top_p
        self.seed = seed
        self.alternatives = alternatives
        self.tuning = tuning or {}
        self.greedy = temperature < _GREEDY_BELOW
        self.schema: str | None = None
        self.constraint: Constraint | None = None
        """How the built-in engine keeps the schema."""
        # Random ignores the sign of an integer, so seeds are folded to unsigned ones.
        self._random = random.Random(None if seed is None else seed % 2**64)

    def odds(self, logits: Tensor, token: int) -> Odds:
        logprobs = logits.float().log_softmax(-1)
        values, tokens = logprobs.topk(self.alternatives or 0)
        return Odds(float(logprobs[token]), [*zip(tokens.tolist(), values.tolist(), strict=True)])

    def draw(self, logits: Tensor) -> Tensor:
        if self.constraint is None:
            return self._draw(logits)
        logits = self.constraint.narrow(logits)
        token = logits.argmax() if self.greedy else self._draw(logits)
        self.constraint.take(int(token))
        return token

    def _draw(self, logits: Tensor) -> Tensor:
        chances = (logits.float() / self.temperature).softmax(-1)
        if self.top_p >= 1:
            return self._pick(chances.cumsum(0))
        # Sorting the vocabulary costs more than a small model's decode step, and is rarely needed.
        ranked, tokens = chances.topk(min(_LIKELY_NUCLEUS, len(chances)))
        if ranked.sum() < self.top_p:
            ranked, tokens = chances.sort(descending=True)
        totals = ranked.cumsum(0)
        return tokens[self._pick(totals[: int(torch.searchsorted(totals, self.top_p)) + 1])]

    def _pick(self, totals: Tensor) -> Tensor:
        index = torch.searchsorted(totals, totals[-1] * self._random.random(), right=True)
        return index.clamp(max=len(totals) - 1)


def sample(logits: Tensor, samplers: Sequence[Sampler]) -> list[int]:
    tokens = logits.argmax(-1)
    for row, sampler in enumerate(samplers):
        if sampler.constraint or not sampler.greedy:
            tokens[row] = sampler.draw(logits[row])
    return tokens.tolist()
