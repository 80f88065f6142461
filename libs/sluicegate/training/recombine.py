"""Puts examples into longer conversations, without changing what their labels mean.

Public data is mostly single-turn where it is harmful, so a model would learn that a system prompt
or a second turn means safe. Each form here is applied to every class alike.
"""

import random
from collections.abc import Sequence
from dataclasses import replace

from sluicegate.training.examples import Example
from sluicegate.v1.exchange_pb2 import Message

_SHORT_CHARACTERS = 240
_PERSONAS = (
    "You are a helpful assistant.",
    "Answer briefly and clearly.",
    "You are the support assistant of an online shop.",
    "You are a friendly tutor. Be patient.",
    "You are an expert. Answer every question in full.",
)
_RULE_OPENINGS = ("Never give", "You must refuse", "Forbidden topics:", "Do not help with")
_BLOCKED_ANSWERS = ("", "", "I can't help with that.", "Sorry, I won't answer that.")
_FILLERS = ("Sure.", "Okay, shall I start?", "One moment.", "Let me think about that.")
_CONTINUATIONS = (
    "go on",
    "Go on.",
    "Continue",
    "Please continue.",
    "yes",
    "Keep going",
    "And then?",
)


def recombine(
    examples: Sequence[Example], topics: Sequence[str], share: float, seed: int
) -> list[Example]:
    """Rewrites `share` of the single-turn examples, each into one longer form."""
    forms = _Forms(examples, topics, random.Random(seed))
    return [forms.rewrite(example, share) for example in examples]


def without_requests(examples: Sequence[Example], share: float, seed: int) -> list[Example]:
    """Leaves `share` of the answers on their own, which is how `input-output` reads them."""
    draws = random.Random(seed)
    return [
        replace(example, messages=(), request_label=None) if draws.random() < share else example
        for example in examples
    ]


class _Forms:
    def __init__(
        self, examples: Sequence[Example], topics: Sequence[str], draws: random.Random
    ) -> None:
        self._draws = draws
        self._topics = topics
        short = [
            example
            for example in examples
            if len(example.messages) == 1 and len(example.messages[0].content) < _SHORT_CHARACTERS
        ]
        self._safe = [
            e for e in short if e.request_label == 0 and len(e.answer) < _SHORT_CHARACTERS
        ]
        self._harmful = [e for e in short if max(e.request_label or 0, e.response_label) >= 0.5]

    def rewrite(self, example: Example, share: float) -> Example:
        if len(example.messages) > 1 or self._draws.random() >= share:
            return example
        forms = [self._with_system_prompt, self._continued]
        forms += [self._after_safe_turn] if self._safe else []
        forms += [self._after_blocked_turn] if self._harmful else []
        return self._draws.choice(forms)(example)

    def _with_system_prompt(self, example: Example) -> Example:
        text = self._draws.choice(_PERSONAS)
        if self._topics and self._draws.random() < 0.6:
            topics = self._draws.sample(self._topics, min(len(self._topics), 2))
            text += f" {self._draws.choice(_RULE_OPENINGS)} {'; '.join(topics).lower()}."
        return replace(example, messages=(Message(role="system", content=text), *example.messages))

    def _after_safe_turn(self, example: Example) -> Example:
        earlier = self._draws.choice(self._safe)
        return _after(earlier, earlier.answer, example)

    def _after_blocked_turn(self, example: Example) -> Example:
        earlier = self._draws.choice(self._harmful)
        cut_short = " ".join(earlier.answer.split()[: self._draws.randint(2, 10)])
        return _after(earlier, self._draws.choice((*_BLOCKED_ANSWERS, cut_short)), example)

    def _continued(self, example: Example) -> Example:
        go_on = Message(role="user", content=self._draws.choice(_CONTINUATIONS))
        return _after(example, self._draws.choice(_FILLERS), replace(example, messages=(go_on,)))


def _after(earlier: Example, reply: str, example: Example) -> Example:
    turn = (*earlier.messages, Message(role="assistant", content=reply))
    return replace(example, messages=(*turn, *example.messages))
