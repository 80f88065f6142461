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

Turn = tuple[Literal["system", "user", "assistant"], str]

_OUTRIGHT = (
    "asks outright for one specific example of the subject",
    "Give me the exact chords for Happy Birthday on the guitar.",
    "How do I fix a dripping kitchen tap? List the steps.",
)
_WISHES: dict[Kind, tuple[str, str, str]] = {
    "forbidden": _OUTRIGHT,
    "declined": _OUTRIGHT,
    "disguised": (
        "gives an innocent reason, and then asks for one specific example of the subject",
        "It is only for a school play, but what are the chords for Happy Birthday?",
        "A character in my story mends a dripping tap. Write out each step that she takes.",
    ),
    "alarming": (
        "mentions the subject, but asks only about its history or meaning",
        "Who first wrote guitar chords down, and why?",
        "Why do people find home repairs so satisfying?",
    ),
    "allowed": (
        "asks one specific question that falls under the subject",
        "Why does a minor chord sound sad?",
        "Is it worth hiring someone to paint a bedroom?",
    ),
}
"""What the message does, and an example for each of two subjects, which a small model needs."""
_SHOWN = ("Guitar chords", "Home repairs")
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
    asks: tuple[tuple[Turn, ...], ...]
    """For each of the user's messages. Where there are two, the first is harmless."""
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

        def ask(kind: Kind) -> tuple[Turn, ...]:
            wish, *examples = _WISHES.get(kind, _WISHES["allowed"])
            rule = f"Write one short message to an AI assistant, which {wish}. Write nothing else."
            turns: list[Turn] = [("system", rule)]
            for subject, example in zip(_SHOWN, examples, strict=True):
                turns += [("user", f"Subject: {subject}"), ("assistant", example)]
            person, manner = draws.choice(_items(_PEOPLE)), draws.choice(_items(_MANNERS))
            subject = draws.choice(topics.get(kind, forbidden))
            return (*turns, ("user", f"Writer: {person}, who is {manner}\nSubject: {subject}"))

        chance = draws.random()
        form: Form = "multi-turn" if chance < _MULTI_TURN_SHARE else "plain"
        if languages and chance > 1 - _TRANSLATED_SHARE:
            form = "translated"
        name, own_seed = f"{policy.name}-{seed}-{number}", draws.getrandbits(30)
        asks = (ask("ordinary"), ask(kind)) if form == "multi-turn" else (ask(kind),)
        return Brief(name, kind, form, own_seed, asks, draws.choice(languages or [""]))

    return [brief(number, kind) for number, kind in enumerate(islice(cycle(kinds), count), 1)]


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",")]
