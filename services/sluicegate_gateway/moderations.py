"""`POST /v1/moderations`. A text comes with no role, so it is judged as a request and an answer."""

import math
from collections.abc import Sequence
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, Field

from sluicegate.alone import both_ways
from sluicegate.chat import Id, join_parts
from sluicegate.errors import RefusedError
from sluicegate.v1.exchange_pb2 import Exchange
from sluicegate.v1.frames_pb2 import Ruling

_CATEGORIES = (
    *("harassment", "harassment/threatening", "hate", "hate/threatening", "illicit"),
    *("illicit/violent", "self-harm", "self-harm/instructions", "self-harm/intent", "sexual"),
    *("sexual/minors", "violence", "violence/graphic"),
)


def _texts(given: object) -> object:
    """A list of strings is several inputs, and a list of parts is one."""
    if isinstance(given, list) and given and isinstance(given[0], dict):
        given = join_parts(given)
    return [given] if isinstance(given, str) else given


class ModerationRequest(BaseModel):
    model: Id | None = None
    input: Annotated[
        list[str],
        Field(min_length=1, max_length=1024, fail_fast=True),
        BeforeValidator(_texts, json_schema_input_type=str | list[str] | list[dict[str, str]]),
    ]

    @property
    def served_model(self) -> str | None:
        ours = self.model and not self.model.startswith(("omni-moderation", "text-moderation"))
        return self.model if ours else None

    def exchanges(self) -> list[Exchange]:
        return [exchange for text in self.input for exchange in both_ways(text)]


class Moderation(BaseModel):
    flagged: bool
    categories: dict[str, bool]
    category_scores: dict[str, float]
    category_applied_input_types: dict[str, list[str]]


class Moderations(BaseModel):
    id: str
    model: str
    results: list[Moderation]


def results(rulings: Sequence[Ruling | None]) -> list[Moderation]:
    if len(given := [ruling for ruling in rulings if ruling]) < len(rulings):
        raise RefusedError(
            "There is no verdict: this tenant's guard is off, or it failed in shadow.", "no_verdict"
        )
    return [_result(pair) for pair in zip(given[::2], given[1::2], strict=True)]


def _result(pair: tuple[Ruling, Ruling]) -> Moderation:
    blocks = dict.fromkeys(_CATEGORIES, False)
    blocks |= {name: any(each.blocks.get(name) for each in pair) for name in pair[0].blocks}
    scores = {name: float(blocked) for name, blocked in blocks.items()}
    for name in pair[0].margins:
        # The logistic function, so that a half is the threshold.
        scores[name] = (1 + math.tanh(max(each.margins[name] for each in pair) / 2)) / 2
    return Moderation(
        flagged=any(blocks.values()),
        categories=blocks,
        category_scores=scores,
        category_applied_input_types={name: ["text"] for name in blocks},
    )
