"""Reading the residual stream after every layer, inside the forward pass that generates."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Protocol

import torch
from torch import Tensor
from transformers import PreTrainedModel

from sluicegate.models.loading import decoder_layers


class Readout(Protocol):
    """What to keep of the activations of some tokens."""

    def start(self, tokens: int) -> Tensor: ...

    def add(self, result: Tensor, layer: int, hidden: Tensor) -> None: ...


class Activations:
    """The activations themselves: [tokens, layers, hidden size]."""

    def __init__(self, model: PreTrainedModel) -> None:
        self.shape = (len(decoder_layers(model)), model.config.get_text_config().hidden_size)
        self._device, self._dtype = model.device, model.dtype

    def start(self, tokens: int) -> Tensor:
        return torch.empty(tokens, *self.shape, device=self._device, dtype=self._dtype)

    def add(self, result: Tensor, layer: int, hidden: Tensor) -> None:
        result[:, layer] = hidden


class Tap:
    def __init__(self, model: PreTrainedModel, readout: Readout) -> None:
        self._readout = readout
        self._result: Tensor | None = None
        for index, layer in enumerate(decoder_layers(model)):
            layer.register_forward_hook(partial(self._read, index))

    @contextmanager
    def reading(self, tokens: int) -> Iterator[Tensor]:
        """Yields a tensor that the forward pass inside the block fills, a row for each token."""
        self._result = self._readout.start(tokens)
        try:
            yield self._result
        finally:
            self._result = None

    def _read(self, layer: int, _: object, __: object, output: Tensor | tuple[Tensor]) -> None:
        if self._result is not None:
            hidden = output[0] if isinstance(output, tuple) else output
            self._readout.add(self._result, layer, hidden[0])
