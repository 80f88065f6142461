"""Reading the residual stream after every layer, inside the forward pass that generates."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

import torch
from torch import Tensor
from transformers import PreTrainedModel

from sluicegate.models.loading import decoder_layers

_ROWS_AT_ONCE = 512

Readings = list[list[float]] | Tensor
"""A row for each position: its scores, or its activations."""


class Readout(Protocol):
    def read(self, activations: Tensor) -> Tensor:
        """What to keep of some tokens' activations, which are [tokens, layers, hidden size]."""


class Activations:
    """The activations themselves."""

    def __init__(self, model: PreTrainedModel, dtype: torch.dtype) -> None:
        self.shape = (len(decoder_layers(model)), model.config.get_text_config().hidden_size)
        self.dtype = dtype

    def read(self, activations: Tensor) -> Tensor:
        return activations


class Tap:
    """During a pass it only keeps each layer's output. One product afterwards costs less than a
    small one in every layer."""

    def __init__(self, model: PreTrainedModel) -> None:
        self._outputs: list[Tensor] | None = None
        for layer in decoder_layers(model):
            layer.register_forward_hook(self._keep)

    @contextmanager
    def listening(self) -> Iterator[list[Tensor]]:
        """Yields a list that the forward pass inside the block fills, for `read`."""
        self._outputs = []
        try:
            yield self._outputs
        finally:
            self._outputs = None

    def _keep(self, _: object, __: object, output: Tensor | tuple[Tensor]) -> None:
        if self._outputs is not None:
            self._outputs.append(output[0] if isinstance(output, tuple) else output)


def read(outputs: Sequence[Tensor], readout: Readout, rows: Sequence[int]) -> Tensor:
    """A row on the host for each of the pass's `rows`, which are in order."""
    if len(rows) == outputs[0].shape[1] <= _ROWS_AT_ONCE:
        return readout.read(torch.stack(list(outputs), 2)[0]).cpu()
    pieces = torch.tensor(rows, device=outputs[0].device).split(_ROWS_AT_ONCE)
    stacked = (torch.stack([each[0, piece] for each in outputs], 1) for piece in pieces)
    return torch.cat([readout.read(each).cpu() for each in stacked])


def readings_of(rows: Tensor) -> Readings:
    """Scores leave torch a batch at a time. A tensor for each token would slow the event loop."""
    return rows.tolist() if rows.dim() == 2 else rows
