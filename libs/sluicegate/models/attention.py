"""Attention over many sequences packed into one row, plugged into transformers' models.

A model's layers treat the packed row as one long sequence, which is right for everything except
attention. For that they call the `Batch` that came with the forward pass.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, PreTrainedModel

from sluicegate.errors import ModelError

_NAME = "sluicegate"
_CPU_TILE = 64
"""The CPU kernel computes what a mask hides, so long queries go in tiles that leave it out."""


@dataclass(frozen=True, slots=True)
class Layer:
    index: int
    scale: float
    window: int | None
    softcap: float | None


class Batch(Protocol):
    def attend(self, layer: Layer, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """Every tensor, and the result, is [tokens, heads, head size]."""


def install(model: PreTrainedModel) -> None:
    """After this, each forward pass of `model` needs a `batch=` argument."""
    kinds = set(getattr(model.config.get_text_config(), "layer_types", None) or ())
    if other := kinds - {"full_attention", "sliding_attention"}:
        raise ModelError(
            f"{model.config.model_type} has {', '.join(sorted(other))} layers. "
            "The engine serves full and sliding-window attention only."
        )
    AttentionInterface.register(_NAME, _forward)
    model.set_attn_implementation(_NAME)


def causal_mask(positions: Tensor, keys: int, layer: Layer, query: Tensor, key: Tensor) -> Tensor:
    """The additive mask that `attend` takes, for queries at `positions`, [sequences, queries]."""
    rows = positions.repeat_interleave(query.shape[-2] // key.shape[-2], dim=1)
    distance = rows[:, None, :, None] - torch.arange(keys, device=positions.device)
    hidden = distance < 0
    if layer.window is not None:
        hidden |= distance >= layer.window
    return torch.zeros_like(hidden, dtype=query.dtype).masked_fill_(hidden, -torch.inf)


def attend(layer: Layer, query: Tensor, key: Tensor, value: Tensor, mask: Tensor) -> Tensor:
    """Takes [sequences, tokens, heads, head size] and returns [all tokens, heads, head size].

    Query heads that share a key head become extra query rows, so keys are never repeated.
    """
    sequences, tokens, heads, size = query.shape
    shared = key.shape[2]
    query = query.reshape(sequences, tokens, shared, -1, size).transpose(1, 2).flatten(2, 3)
    key, value = key.transpose(1, 2), value.transpose(1, 2)
    if tokens <= _CPU_TILE or query.is_cuda:
        mixed = _mix(layer, query, key, value, mask)
    else:
        tiles = []
        for start in range(0, tokens, _CPU_TILE):
            rows = slice(start * heads // shared, (start + _CPU_TILE) * heads // shared)
            past = slice(key.shape[2] - max(0, tokens - start - _CPU_TILE))
            parts = query[:, :, rows], key[:, :, past], value[:, :, past], mask[:, :, rows, past]
            tiles.append(_mix(layer, *parts))
        mixed = torch.cat(tiles, 2)
    mixed = torch.unflatten(mixed, 2, (tokens, -1)).transpose(1, 2)
    return mixed.reshape(sequences * tokens, heads, -1)


def _mix(layer: Layer, query: Tensor, key: Tensor, value: Tensor, mask: Tensor) -> Tensor:
    if layer.softcap is None:
        return scaled_dot_product_attention(query, key, value, mask, scale=layer.scale)
    logits = torch.tanh(query @ key.mT * (layer.scale / layer.softcap)) * layer.softcap
    weights: Tensor = (logits + mask).softmax(-1, dtype=torch.float32)
    return weights.to(value.dtype) @ value


class WholeBatch:
    """Whole sequences with no cache, so that gradients flow."""

    def __init__(self, lengths: Sequence[int], device: torch.device) -> None:
        self._lengths = list(lengths)
        self._masks: dict[int | None, list[Tensor]] = {}
        self.positions = torch.cat([torch.arange(length, device=device) for length in lengths])

    def attend(self, layer: Layer, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        if layer.window not in self._masks:
            self._masks[layer.window] = [
                causal_mask(positions[None], len(positions), layer, query, key)
                for positions in self.positions.split(self._lengths)
            ]
        split = (packed[None].split(self._lengths, 1) for packed in (query, key, value))
        each = zip(*split, self._masks[layer.window], strict=True)
        return torch.cat([attend(layer, *sequence) for sequence in each])


class _Config(Protocol):
    layer_types: list[str] | None


class _AttentionModule(Protocol):
    layer_idx: int
    config: _Config


def _forward(
    module: _AttentionModule,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    batch: Batch,
    scaling: float | None = None,
    softcap: float | None = None,
    **_: object,
) -> tuple[Tensor, None]:
    kinds = getattr(module.config, "layer_types", None)
    slides = not kinds or kinds[module.layer_idx] == "sliding_attention"
    window = getattr(module.config, "sliding_window", None) if slides else None
    layer = Layer(module.layer_idx, scaling or query.shape[-1] ** -0.5, window or None, softcap)
    query, key, value = (packed[0].transpose(0, 1) for packed in (query, key, value))
    return batch.attend(layer, query, key, value)[None], None
