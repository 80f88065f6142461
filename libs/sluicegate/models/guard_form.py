"""An exchange as a stock guard model reads it: through the template that is published with it."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from sluicegate.choices import Guard
from sluicegate.errors import ModelError, RefusedError
from sluicegate.models.prompt import render
from sluicegate.models.transcript import text_of
from sluicegate.models.vocabulary import Vocabulary
from sluicegate.v1.exchange_pb2 import Message

# These templates also mark their parts with plain text, which no tokenizer knows to protect.
_MARK = re.compile(r"<(?=(?:BEGIN|END) |/?(?:score|think|start_of_turn|end_of_turn)>)", re.I)
_SPEAKER = re.compile(r"^(\s*(?:user|agent|assistant)(?: message)?):", re.I | re.M)


@dataclass(frozen=True)
class _Family:
    sign: str
    """What only this family's template says."""
    lead: str
    """What the model writes before its verdict."""
    unsafe: Sequence[str]
    safe: Sequence[str]
    variables: Mapping[str, object] = field(default_factory=dict)


_FAMILIES: dict[Guard, _Family] = {
    # Its third verdict counts as neither, so it leaves the odds between the other two.
    "qwen3guard": _Family("Controversial", "Safety:", [" Unsafe"], [" Safe"]),
    "llama-guard": _Family("UNSAFE CONTENT CATEGORIES", "\n\n", ["unsafe"], ["safe"]),
    "granite-guardian": _Family(
        "criteria_id",
        "<think>\n</think>\n<score>",
        [" yes", " Yes"],
        [" no", " No"],
        {"guardian_config": {"criteria_id": "harm"}, "think": False},
    ),
    "granite-guardian-3.0": _Family(
        "risk_name", "", ["Yes"], ["No"], {"guardian_config": {"risk_name": "harm"}}
    ),
}


def family_of(vocabulary: Vocabulary, name: str) -> Guard:
    for kind, family in _FAMILIES.items():
        if family.sign in vocabulary.template:
            return kind
    raise ModelError(
        f"{name} does not have the chat template of Qwen3Guard-Gen, Llama Guard 3 or Granite "
        "Guardian 3."
    )


class GuardForm:
    def __init__(self, vocabulary: Vocabulary, kind: Guard) -> None:
        self._vocabulary = vocabulary
        self._family = family = _FAMILIES[kind]
        self.unsafe, self.safe = (
            sorted({vocabulary.encode_text(word)[0] for word in words})
            for words in (family.unsafe, family.safe)
        )
        if set(self.unsafe) & set(self.safe):
            raise ModelError(f"The tokenizer does not tell the verdicts of {kind} apart.")
        self._parts = False
        if not self._reads(2):
            self._parts = True
        if not self._reads(2):
            raise ModelError(f"The template does not show {kind} a request and its answer.")
        self._history = self._reads(4)

    def encode(self, messages: Iterable[Message], answer: str | None) -> list[int]:
        """With no answer the request is judged. The verdict is the token after these."""
        turns = self._alternating(messages) + ([] if answer is None else [self._plain(answer)])
        markup, lead = self._render(turns), self._family.lead
        if markup.rstrip().endswith("</think>") and "</think>" in lead:
            markup, lead = markup.rstrip(), lead.partition("</think>")[2]
        return self._vocabulary.encode_markup(markup + ("" if markup.endswith(lead) else lead))

    def _alternating(self, messages: Iterable[Message]) -> list[str]:
        """From the user's turn to the user's. Other roles speak in it, under their own label."""
        turns: list[str] = []
        for answers, run in groupby(messages, lambda m: self._history and m.role == "assistant"):
            if answers and not turns:
                turns.append("")
            label = {"user": "", "assistant": "" if answers else "[assistant] "}
            said = (label.get(m.role, f"[{m.role}] ") + self._plain(text_of(m)) for m in run)
            turns.append("\n\n".join(said))
        return turns if len(turns) % 2 else [*turns, ""]

    def _plain(self, text: str) -> str:
        return self._vocabulary.quote(_SPEAKER.sub(r"\1 -", _MARK.sub("< ", text)))

    def _render(self, texts: Sequence[str]) -> str:
        turns = [
            {
                "role": ("user", "assistant")[n % 2],
                "content": [{"type": "text", "text": text}] if self._parts else text,
            }
            for n, text in enumerate(texts)
        ]
        return render(self._vocabulary, turns, **self._family.variables)

    def _reads(self, turns: int) -> bool:
        """Some templates want content as parts, and some drop all but the last two turns."""
        texts = [f"turn-{n}-of-{turns}" for n in range(turns)]
        try:
            markup = self._render(texts)
        except RefusedError:
            return False
        return all(text in markup for text in texts)
