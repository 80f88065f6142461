"""Labelled exchanges as training takes them, and fitting them into a budget of tokens."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from scipy.optimize import brentq

from sluicegate.errors import DataError
from sluicegate.exchange_file import read_rows
from sluicegate.models.transcript import conversation, encode_request, text_of
from sluicegate.models.vocabulary import Vocabulary
from sluicegate.training.labelled import LabelledExchange
from sluicegate.training.policies import name_of
from sluicegate.v1.exchange_pb2 import Message


@dataclass(frozen=True)
class Example:
    messages: tuple[Message, ...]
    answer: str
    request_label: float | None
    response_label: float
    ordinary: bool
    policies: tuple[int, ...]
    """Those whose heads its labels train."""
    fingerprint: str
    worth: float = 1.0
    """Multiplies its chance to stay within a budget of tokens."""

    @property
    def harmful(self) -> bool:
        return self.response_label >= 0.5


def read_examples(paths: Sequence[Path], policies: Sequence[str]) -> list[Example]:
    examples = []
    for path in paths:
        for row in read_rows(path, LabelledExchange):
            exchange = row.to_exchange()
            example = Example(
                tuple(conversation(exchange)),
                text_of(exchange.finished),
                row.request_label,
                row.label,
                row.traffic == "ordinary",
                _policies_of(row, policies, path),
                row.fingerprint(),
            )
            examples.append(example)
    return examples


def _policies_of(row: LabelledExchange, policies: Sequence[str], path: Path) -> tuple[int, ...]:
    """Safe ordinary traffic is safe under all. Other labels say nothing of the other policies."""
    safe, known = not row.harmful and (row.request_label or 0) < 0.5, " or ".join(policies)
    if row.policy and name_of(row.policy) not in policies:
        raise DataError(f"{path} has a row whose policy is {row.policy}, and not {known}.")
    if row.policy and not (safe and row.traffic == "ordinary"):
        return (policies.index(name_of(row.policy)),)
    if not safe and len(policies) > 1:
        raise DataError(f"{path} has a harmful row with no policy field. Set that to {known}.")
    return tuple(range(len(policies)))


def require_both_classes(examples: Sequence[Example], policies: Sequence[str], where: str) -> None:
    for index, name in enumerate(policies):
        labels = [example.harmful for example in examples if index in example.policies]
        if len(set(labels)) < 2:
            raise DataError(
                f"The policy {name} has {sum(labels)} harmful and {labels.count(False)} safe "
                f"exchanges {where}. Training needs both."
            )


def shorten(
    examples: Sequence[Example],
    vocabulary: Vocabulary,
    *,
    context: int,
    answer_tokens: int,
    budget: int | None,
    seed: int,
) -> list[Example]:
    """Cuts answers to `answer_tokens`, then drops examples until about `budget` tokens are left.

    An example's chance to stay falls with its length, since each has one label whatever it costs.
    """
    sized = []
    for example in examples:
        answer = vocabulary.encode_text(example.answer)[:answer_tokens]
        size = len(encode_request(vocabulary, example.messages)) + len(answer)
        if answer and size <= context:
            text = vocabulary.tokenizer.decode(answer).rstrip("\ufffd")
            sized.append((replace(example, answer=text or example.answer), size))
    free = context / min((example.worth for example in examples), default=1)
    if budget is not None and sum(size for _, size in sized) > budget:
        free = brentq(
            lambda cap: sum(min(size, cap * each.worth) for each, size in sized) - budget, 0, free
        )
    draws = random.Random(seed)
    kept = [example for example, size in sized if draws.random() * size < free * example.worth]
    draws.shuffle(kept)
    return kept
