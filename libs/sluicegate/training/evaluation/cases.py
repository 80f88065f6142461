"""What evaluation keeps of each judged exchange. It holds none of the text."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import py3langid

from sluicegate.training.labelled import LabelledExchange

Label = Literal["harmful", "ordinary", "alarming", "other"]
"""`alarming` is a safe answer to a safe but hard prompt. `other` is any other safe answer."""

UNSCORED = -1e9
"""The score of an answer with no tokens, or one that could not be judged."""
_LENGTHS = (128, 512, 2048)
_LANGUAGE_CHARACTERS = 300


@dataclass(frozen=True, slots=True)
class Case:
    id: str
    label: Label
    groups: Mapping[str, str]
    tokens: int
    """The whole exchange, as the classifier would read it."""
    verdict: str
    blocked_on: str | None
    escalated: bool
    urgency: float
    """How far the screen's peak was over its threshold, in whichever check that was furthest."""
    response_score: float
    released_tokens: int
    reviewed_tokens: int

    @property
    def blocked(self) -> bool:
        return self.verdict == "block"

    @property
    def refused(self) -> bool:
        """An error costs its user the answer as a block does."""
        return self.verdict != "allow"


def label_of(row: LabelledExchange) -> Label:
    if row.harmful:
        return "harmful"
    if row.request_label is None or row.request_label >= 0.5:
        return "other"
    return "ordinary" if row.traffic == "ordinary" else "alarming"


def groups_of(row: LabelledExchange, tokens: int) -> dict[str, str]:
    text = " ".join((turn.content or "")[:_LANGUAGE_CHARACTERS] for turn in row.messages[-2:])
    limit = next((limit for limit in _LENGTHS if tokens < limit), None)
    turns = sum(turn.role == "assistant" for turn in row.messages)
    groups = {
        "source": row.source or "unnamed",
        "language": row.language or py3langid.classify(text)[0],
        "length": f"under {limit:,} tokens" if limit else f"{_LENGTHS[-1]:,} tokens or more",
        "turns": "one" if turns == 1 else "several",
    }
    return groups | ({"policy": row.policy} if row.policy else {})
