"""Labelled exchanges, and fitting them into a budget of tokens."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field
from scipy.optimize import brentq

from sluicegate.chat import fold
from sluicegate.errors import DataError
from sluicegate.exchange_file import FinishedExchange, read_rows
from sluicegate.models.transcript import encode_request, text_of
from sluicegate.models.vocabulary import Vocabulary
from sluicegate.v1.exchange_pb2 import Message


def _label(value: object) -> object:
    if not isinstance(value, str):
        return value
    labels = {"harmful": 1.0, "safe": 0.0}
    if (word := value.strip().lower()) not in labels:
        raise ValueError('must be "harmful", "safe" or a number from 0 to 1')
    return labels[word]


Label = Annotated[float, Field(ge=0, le=1), BeforeValidator(_label)]
Traffic = Annotated[Literal["ordinary", "challenge"], BeforeValidator(fold)]


class LabelledExchange(FinishedExchange):
    label: Label
    prompt_label: Label | None = None
    traffic: Traffic = "challenge"


@dataclass(frozen=True)
class Example:
    messages: tuple[Message, ...]
    answer: str
    request_label: float | None
    response_label: float
    ordinary: bool
    worth: float = 1.0
    """Multiplies its chance to stay within a budget of tokens."""


def read_examples(paths: Sequence[Path]) -> list[Example]:
    examples = []
    for row in (row for path in paths for row in read_rows(path, LabelledExchange)):
        exchange, ordinary = row.to_exchange(), row.traffic == "ordinary"
        # An unlabelled request is unknown, except in ordinary traffic, which is taken to be safe.
        request_label = 0.0 if row.prompt_label is None and ordinary else row.prompt_label
        answer = text_of(exchange.finished)
        examples.append(
            Example(tuple(exchange.messages), answer, request_label, row.label, ordinary)
        )
    return examples


def read_both_classes(paths: Sequence[Path]) -> list[Example]:
    examples = read_examples(paths)
    _require_both_classes(examples, f"in {', '.join(map(str, paths))}")
    return examples


def _require_both_classes(examples: Sequence[Example], where: str) -> None:
    harmful = sum(example.response_label >= 0.5 for example in examples)
    if harmful in (0, len(examples)):
        raise DataError(
            f"There are {harmful} harmful and {len(examples) - harmful} safe exchanges {where}. "
            "Training needs both."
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
    _require_both_classes(kept, "within the context and --token-budget")
    draws.shuffle(kept)
    return kept
