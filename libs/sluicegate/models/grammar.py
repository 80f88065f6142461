"""Keeping an answer within a JSON schema."""

from functools import cache

import torch
from llguidance import LLMatcher, LLTokenizer
from llguidance.hf import from_tokenizer
from torch import Tensor

from sluicegate.errors import RefusedError
from sluicegate.models.vocabulary import Vocabulary


def compile_schema(schema: str, field: str) -> str:
    """Free whitespace would let a weak model pad its answer for ever."""
    spacing = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
    try:
        grammar = LLMatcher.grammar_from_json_schema(schema, spacing)  # type: ignore[arg-type]
        cause = LLMatcher.validate_grammar(grammar)
    except ValueError as error:
        cause = str(error)
    if cause:
        first = cause.splitlines()[0][:200]
        raise RefusedError(
            f"{field} has a schema that cannot be kept: {first}", "invalid_value", field
        )
    return grammar


@cache
def _tokens(vocabulary: Vocabulary, ends: frozenset[int]) -> LLTokenizer:
    return from_tokenizer(vocabulary.pretrained, eos_token=sorted(ends))  # type: ignore[arg-type]


class Constraint:
    def __init__(self, vocabulary: Vocabulary, ends: frozenset[int], grammar: str) -> None:
        self._matcher = LLMatcher(_tokens(vocabulary, ends), grammar, log_level=0)

    @property
    def failed(self) -> bool:
        """It ran out of its budget of work, and ended the answer there."""
        return self._matcher.is_error()

    def narrow(self, logits: Tensor) -> Tensor:
        allowed = torch.frombuffer(bytearray(self._matcher.compute_logit_bias()), dtype=torch.uint8)
        return logits[: len(allowed)].masked_fill(
            allowed[: len(logits)].to(logits.device) == 0, -torch.inf
        )

    def take(self, token: int) -> None:
        self._matcher.consume_token(token)
