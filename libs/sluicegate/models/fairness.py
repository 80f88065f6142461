"""Whose turn it is, where tenants share an engine."""

import math
from collections import Counter
from collections.abc import Collection, Iterable
from weakref import WeakKeyDictionary

from cachetools import TTLCache

from sluicegate.models.blocks import Sequence

_RECENT_SECONDS = 60
_SHARED_STEP = 12
"""Beside a light tenant a step is this many times shorter, since it must wait for a step's end."""
_EXPRESS_STEPS = 2
"""What an answer needs for its first text: one for a short prompt, and one to score a token."""
_LIGHT = 4
"""A tenant is light if another has this many times its sequences."""


class Turns:
    """Gives each tenant an equal share of every step, however many sequences it has."""

    def __init__(self, step_tokens: int) -> None:
        self._step_tokens = step_tokens
        self._recent: TTLCache[str, None] = TTLCache(math.inf, _RECENT_SECONDS)
        self._steps = self._express = 0
        self._served: WeakKeyDictionary[Sequence, int] = WeakKeyDictionary()

    def arrive(self, tenant: str) -> None:
        """For an answer that is streamed. Other work has nobody waiting for its first text."""
        self._recent[tenant] = None

    def shared(self, load: Counter[str]) -> bool:
        return len(load) > 1 or len(self._recent) > 1

    def budget(self, sequences: Iterable[Sequence]) -> int:
        """The next step's tokens, given all that run or wait. Short steps cost throughput, so
        tenants that are about as busy as each other get long ones."""
        if len(recent := list(self._recent)) > 1:
            load = Counter(each.tenant for each in sequences)
            if min(load[each] for each in recent) * _LIGHT <= max(load.values(), default=0):
                return max(1, self._step_tokens // _SHARED_STEP)
        return self._step_tokens

    def order(
        self, running: Collection[Sequence], silent: Collection[Sequence], load: Counter[str]
    ) -> list[Sequence]:
        """`silent` have sent no text yet. Those of a light tenant get a few steps to themselves."""
        self._steps += 1
        heaviest = max(load.values())
        light = [each for each in silent if load[each.tenant] * _LIGHT <= heaviest]
        self._express = self._express + 1 if light and self._express < _EXPRESS_STEPS else 0
        for sequence in running:
            self._served.setdefault(sequence, self._steps - 1)
        due = light if self._express else running
        return sorted(due, key=lambda each: self._served[each] + load[each.tenant])

    def served(self, sequences: Iterable[Sequence]) -> None:
        self._served.update(dict.fromkeys(sequences, self._steps))
