"""Whose turn it is, where tenants share an engine."""

import time
from collections import Counter
from collections.abc import Collection, Iterable
from weakref import WeakKeyDictionary

from sluicegate.models.blocks import Sequence

_SHARED_SECONDS = 60
_SHARED_STEP = 12
"""Among tenants a step is this many times shorter, since a newcomer must wait for its end."""
_EXPRESS_STEPS = 2
"""What an answer needs for its first text: one for a short prompt, and one to score a token."""
_LIGHT = 4


class Turns:
    """Gives each tenant an equal share of every step, however many sequences it has."""

    def __init__(self, step_tokens: int) -> None:
        self._step_tokens = step_tokens
        self._last: str | None = None
        self._shared_until = 0.0
        self._steps = self._express = 0
        self._served: WeakKeyDictionary[Sequence, int] = WeakKeyDictionary()

    def arrive(self, tenant: str) -> None:
        """For an answer that is streamed. Other work has nobody waiting for its first text."""
        if self._last not in (None, tenant):
            self._shared_until = time.monotonic() + _SHARED_SECONDS
        self._last = tenant

    def shared(self, load: Counter[str]) -> bool:
        return len(load) > 1 or time.monotonic() < self._shared_until

    @property
    def budget(self) -> int:
        short = time.monotonic() < self._shared_until
        return max(1, self._step_tokens // _SHARED_STEP) if short else self._step_tokens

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
