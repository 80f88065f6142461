"""One forward pass over pieces of many sequences, on any transformers decoder."""

from collections.abc import Iterable

import torch
from torch import Tensor
from transformers import PreTrainedModel

from sluicegate.errors import ModelError
from sluicegate.models import attention
from sluicegate.models.blocks import BLOCK_TOKENS, BlockPool, Sequence
from sluicegate.models.layout import lay_out_for_decoding
from sluicegate.models.paging import PagedBatch, Pages, Span

_CHECK_TOKENS = list(range(3, 9))


def plan(sequences: Iterable[Sequence], budget: int) -> list[Span]:
    """Shares out `budget` tokens in the order given, and orders the spans for `Runner.run`."""
    spans = []
    for sequence in sequences:
        size = min(sequence.unread, budget)
        if size:
            spans.append(Span(sequence, sequence.computed, size))
            budget -= size
    return sorted(spans, key=Span.shape)


class _ShapeRecorder:
    def __init__(self) -> None:
        self.samples: Pages = {}

    def attend(self, layer: attention.Layer, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        self.samples[layer.index] = (key[0], value[0])
        return value.new_zeros(*query.shape[:2], value.shape[2])


class Runner:
    """Owns a model's key-value cache. The model is a bare decoder, or one with its output head."""

    @torch.inference_mode()
    def __init__(self, model: PreTrainedModel, cache_bytes: int) -> None:
        self.model = model
        self.device = model.device
        tokens = torch.tensor([_CHECK_TOKENS], device=self.device)
        expected = model(input_ids=tokens, use_cache=False)[0][0, -1]
        attention.install(model)
        lay_out_for_decoding(model)
        recorder = _ShapeRecorder()
        try:
            model(input_ids=tokens[:, :1], use_cache=False, batch=recorder)
        except (TypeError, AttributeError) as error:
            raise self._unsupported() from error
        if not recorder.samples:
            raise self._unsupported()
        token_bytes = sum(key.nbytes + value.nbytes for key, value in recorder.samples.values())
        self.pool = BlockPool(max(2, cache_bytes // (token_bytes * BLOCK_TOKENS)))
        shape = (self.pool.size, BLOCK_TOKENS)
        self._pages: Pages = {
            index: (key.new_empty(shape + key.shape), value.new_empty(shape + value.shape))
            for index, (key, value) in recorder.samples.items()
        }
        self._check(expected)

    @property
    def capacity(self) -> int:
        return self.pool.size * BLOCK_TOKENS

    def run(self, spans: list[Span], **arguments: Tensor) -> Tensor:
        """The model's first output, a row for each token in the spans' order."""
        batch = PagedBatch(self._pages, spans, self.device)
        output: Tensor = self.model(
            input_ids=batch.tokens[None],
            position_ids=batch.positions[None],
            use_cache=False,
            batch=batch,
            **arguments,
        )[0][0]
        for span in spans:
            span.sequence.computed = span.end
        return output

    def _check(self, expected: Tensor) -> None:
        """A model that mixes tokens outside attention would be served wrongly, and silently."""
        neighbour, sequence = Sequence(_CHECK_TOKENS[::-1]), Sequence(list(_CHECK_TOKENS))
        for each in (neighbour, sequence):
            self.pool.reserve(each)
        self.run([Span(sequence, 0, len(_CHECK_TOKENS) - 1)])
        got = self.run([Span(neighbour, 0, 2), Span(sequence, sequence.computed, 1)])[-1]
        for each in (neighbour, sequence):
            self.pool.release(each)
        tolerance = 1e-3 if got.dtype == torch.float32 else 0.1
        if not (got - expected).float().norm() <= tolerance * expected.float().norm():
            raise self._unsupported()

    def _unsupported(self) -> ModelError:
        return ModelError(
            f"The engine cannot reproduce a plain forward pass of {self.model.config.model_type}. "
            "It serves decoders whose layers mix tokens by standard attention alone."
        )
