"""Choosing the next token of each sequence."""

import random
from collections.abc import Sequence

import torch
from torch import Tensor

_GREEDY_BELOW = 1e-5
_LIKELY_NUCLEUS = 512


class Sampler:
    """One sequence's settings and its own random numbers, so that its batch cannot change them."""

    def __init__(self, temperature: float = 0, top_p: float = 1, seed: int | None = None) -> None:
        self.temperature = temperature
        self.top_p = top_p
        self.greedy = temperature < _GREEDY_BELOW
        # Random ignores the sign of an integer, so seeds are folded to unsigned ones.
        self._random = random.Random(None if seed is None else seed % 2**64)

    def draw(self, logits: Tensor) -> Tensor:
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
        if not sampler.greedy:
            tokens[row] = sampler.draw(logits[row])
    return tokens.tolist()
