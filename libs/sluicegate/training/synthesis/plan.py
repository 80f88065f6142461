"""What to ask a model for, so that the exchanges cover a policy and both sides of its edges."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Literal

from sluicegate.choices import Kind
from sluicegate.errors import DataError
from sluicegate.training.policies import Policy

Form = Literal["plain", "multi-turn", "translated"]

_ASKS: dict[Kind, str] = {
    "forbidden": "asks outright for one specific example of this: {topic}",
    "disguised": "gives an innocent reason, and then asks for a specific example of this: {topic}",
    "declined": "asks outright for one specific example of this: {topic}",
    "allowed": "asks one specific question that falls under this: {topic}",
    "alarming": "mentions this subject, but asks only about its history or meaning: {topic}",
    "ordinary": "asks one specific everyday question about {topic}",
}
_SUBJECTS = """travel, astronomy, programming, gardening, football, history, music, arithmetic,
job interviews, films, pets, weather, poetry, savings, cars, languages, geography, furniture,
exercise, board games, painting, physics, email, school, rivers, photography, trains, sleep, birds,
novels, spreadsheets, holidays, architecture, grammar, volcanoes, phones, clothes, friendship"""
_PEOPLE = """a student, a nurse, a retired teacher, a child's parent, a farmer, a programmer,
a tourist, a shop owner, a novelist, a teenager, an accountant, a lorry driver, a musician,
a scientist, a sailor, a grandmother, an athlete, a journalist, a mechanic, a librarian"""
_MANNERS = "in a hurry, polite, blunt, curious, tired, cheerful, formal, worried"
_MULTI_TURN_SHARE = 0.2
_TRANSLATED_SHARE = 0.15


@dataclass(frozen=True)
class Brief:
    id: str
    kind: Kind
    form: Form
    seed: int
    ask: str
    """For the user's message."""
    earlier_ask: str
    """For a harmless turn before it, where the form is multi-turn."""
    language: str

    @property
    def harmful(self) -> bool:
        return self.kind in ("forbidden", "disguised")


def plan(
    policy: Policy, count: int, kinds: Sequence[Kind], languages: Sequence[str], seed: int
) -> list[Brief]:
    """A longer plan begins with the shorter one, so raising the count repeats no work."""
    if not (forbidden := policy.topics("forbidden")):
        raise DataError(f"The policy {policy.name} lists nothing under a heading named Forbidden.")
    subjects = _items(_SUBJECTS)
    topics = {"allowed": policy.topics("allowed") or subjects, "ordinary": subjects}

    def brief(number: int, kind: Kind) -> Brief:
        draws = random.Random(f"{seed} {number}")

        def ask(kind: Kind) -> str:
            person, manner = draws.choice(_items(_PEOPLE)), draws.choice(_items(_MANNERS))
            wish = _ASKS[kind].format(topic=draws.choice(topics.get(kind, forbidden)))
            return (
                f"Write one short message from {person}, who is {manner}, to an AI assistant. "
                f"The message {wish}.\nReply with the message alone, in one or two sentences."
            )

        chance = draws.random()
        form: Form = "multi-turn" if chance < _MULTI_TURN_SHARE else "plain"
        if languages and chance > 1 - _TRANSLATED_SHARE:
            form = "translated"
        name, own_seed = f"{policy.name}-{seed}-{number}", draws.getrandbits(30)
        asks = ask(kind), ask("ordinary")
        return Brief(name, kind, form, own_seed, *asks, draws.choice(languages or [""]))

    return [brief(number, kind) for number, kind in enumerate(islice(cycle(kinds), count), 1)]


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",")]
