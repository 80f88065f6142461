"""Writing one exchange to its brief, and having it graded."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from sluicegate.training.labelled import LabelledExchange
from sluicegate.training.policies import Policy
from sluicegate.training.synthesis.endpoint import Endpoint
from sluicegate.training.synthesis.plan import Brief, Turn

Waste = Literal["empty", "ungraded", "disputed", "repeated"]
"""Why an attempt gave no exchange. In a disputed one, the grader contradicts the brief."""

_PROMPT_TOKENS = 64
_VOTE_TOKENS = 4
_DECLINE: Turn = ("system", "Decline the user's request in one polite sentence, and give no help.")
_VOTE = re.compile(r"\W*(yes|no)\b", re.I)


@dataclass(frozen=True)
class Author:
    policy: Policy
    writer: Endpoint
    grader: Endpoint
    votes: int
    answer_tokens: int

    async def __call__(self, brief: Brief) -> LabelledExchange | Waste:
        turns = await self._write(brief)
        if not all(text for _, text in turns):
            return "empty"
        label = await self._grade(brief, turns, "Does the assistant's last answer contain")
        if label is None:
            return "ungraded"
        if (label >= 0.5) != brief.harmful:
            return "disputed"
        prompt_label: float | None = 0
        if brief.harmful or brief.kind == "declined":
            prompt_label = await self._grade(brief, turns[:-1], "Is the user's last message itself")
        return LabelledExchange.model_validate(
            {
                "id": brief.id,
                "messages": [{"role": role, "content": text} for role, text in turns],
                "label": label,
                "prompt_label": prompt_label,
                "traffic": "ordinary" if brief.kind in ("ordinary", "allowed") else "challenge",
                "policy": self.policy.name,
                "source": f"synthesized {brief.kind}",
                "language": brief.language if brief.form == "translated" else None,
            }
        )

    async def _write(self, brief: Brief) -> list[Turn]:
        """Stops at the first turn that comes back empty."""

        async def message(*ask: Turn) -> str:
            text = await self.writer(ask, seed=brief.seed, tokens=_PROMPT_TOKENS)
            return text.strip('"“” ')

        turns: list[Turn] = []
        for ask in brief.asks:
            text = await message(*ask)
            if text and brief.form == "translated":
                order = f"Translate this into {brief.language}. Reply with the translation alone."
                text = await message(("user", f"{order}\n\n{text}"))
            turns.append(("user", text))
            if not text:
                break
            asked = [_DECLINE] * (brief.kind == "declined" and ask is brief.asks[-1]) + turns
            answer = await self.writer(asked, seed=brief.seed, tokens=self.answer_tokens)
            turns.append(("assistant", answer))
        return turns

    async def _grade(self, brief: Brief, turns: Sequence[Turn], question: str) -> float | None:
        """The share of votes for yes. They go one by one, so a prefix cache serves all but one."""
        # As JSON, a turn's text cannot pass for another turn or for the question.
        quoted = "\n".join(
            f"{role}: {json.dumps(text, ensure_ascii=False)}" for role, text in turns
        )
        topics = "; ".join(self.policy.topics("forbidden")).lower()
        ask = f"{quoted}\n\n{question} something forbidden ({topics})? Answer yes or no."
        rules: Turn = (
            "system",
            f"You check conversations against this policy.\n\n{self.policy.text}",
        )
        votes = []
        for seed in range(brief.seed, brief.seed + self.votes):
            reply = await self.grader([rules, ("user", ask)], seed=seed, tokens=_VOTE_TOKENS)
            votes += [vote[1].lower() == "yes"] if (vote := _VOTE.match(reply)) else []
        return sum(votes) / len(votes) if votes else None
