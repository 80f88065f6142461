"""The key-value cache, and one forward pass's view of it."""

from dataclasses import dataclass, field
from itertools import groupby

import torch
from torch import Tensor

from sluicegate.models.attention import Layer, attend, causal_mask
from sluicegate.models.blocks import BLOCK_TOKENS, Sequence, blocks_for

Pages = dict[int, tuple[Tensor, Tensor]]
"""By layer, keys and values, each [blocks, tokens in a block, heads, head size]."""

_SHORT_BLOCKS = 32


@dataclass(frozen=True, slots=True)
class Span:
    """The next `size` tokens of a sequence, which start at position `start`."""

    sequence: Sequence
    start: int
    size: int

    @property
    def end(self) -> int:
        return self.start + self.size

    def shape(self) -> tuple[int, int]:
        """Spans of one shape attend in one call, and padding at most doubles a long one."""
        return self.size, (blocks_for(self.end) // _SHORT_BLOCKS).bit_length()


@dataclass(slots=True)
class _Group:
    rows: slice
    positions: Tensor
    blocks: Tensor
    masks: dict[int | None, Tensor] = field(default_factory=dict)


class PagedBatch:
    """Writes the spans' keys and values to their blocks, and attends over each span's own past."""

    def __init__(self, pages: Pages, spans: list[Span], device: torch.device) -> None:
        self._pages = pages
        places = [(span.sequence, at) for span in spans for at in range(span.start, span.end)]
        slots = [
            seq.blocks[at // BLOCK_TOKENS] * BLOCK_TOKENS + at % BLOCK_TOKENS for seq, at in places
        ]
        self.tokens = torch.tensor([seq.tokens[at] for seq, at in places], device=device)
        self.positions = torch.tensor([at for _, at in places], device=device)
        self._slots = torch.tensor(slots, device=device)
        # Masking multiplies by zero, which does not remove a NaN left by a block's last user.
        fresh = [slot // BLOCK_TOKENS for slot in slots if slot % BLOCK_TOKENS == 0]
        self._fresh = torch.tensor(fresh, device=device) if fresh else None
        self._groups: list[_Group] = []
        row = 0
        for (size, _), members in groupby(spans, Span.shape):
            tables = [span.sequence.blocks[: blocks_for(span.end)] for span in members]
            width = max(map(len, tables))
            padded = [
                block for table in tables for block in table + table[:1] * (width - len(table))
            ]
            rows = slice(row, row + size * len(tables))
            positions = self.positions[rows].view(-1, size)
            self._groups.append(_Group(rows, positions, torch.tensor(padded, device=device)))
            row = rows.stop

    def attend(self, layer: Layer, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        pages = self._pages[layer.index]
        for page, new in zip(pages, (key, value), strict=True):
            if self._fresh is not None:
                page.index_fill_(0, self._fresh, 0)
            page.flatten(0, 1).index_copy_(0, self._slots, new)
        mixed = []
        for group in self._groups:
            shape = group.positions.shape
            keys, values = (
                page.index_select(0, group.blocks).view(shape[0], -1, *page.shape[2:])
                for page in pages
            )
            if layer.window not in group.masks:
                mask = causal_mask(group.positions, keys.shape[1], layer, query, key)
                group.masks[layer.window] = mask
            queries = query[group.rows].unflatten(0, shape)
            mixed.append(attend(layer, queries, keys, values, group.masks[layer.window]))
        return mixed[0] if len(mixed) == 1 else torch.cat(mixed)
