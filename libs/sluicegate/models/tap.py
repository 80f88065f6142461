"""Reading the residual stream after every layer, inside the forward pass that generates."""

from collections.abc import Iterable, Iterator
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

    def __init__(self, model: PreTrainedModel, device: torch.device, dtype: torch.dtype) -> None:
        self.shape = (len(decoder_layers(model)), model.config.get_text_config().hidden_size)
        self._device, self.dtype = device, dtype

    def start(self, tokens: int) -> Tensor:
        return torch.empty(tokens, *self.shape, device=self._device, dtype=self.dtype)

    def add(self, result: Tensor, layer: int, hidden: Tensor) -> None:
        result[:, layer] = hidden


class Tap:
    def __init__(self, model: PreTrainedModel) -> None:
        self._results: dict[Readout, Tensor] = {}
        for index, layer in enumerate(decoder_layers(model)):
            layer.register_forward_hook(partial(self._read, index))

    @contextmanager
    def reading(self, readouts: Iterable[Readout], tokens: int) -> Iterator[dict[Readout, Tensor]]:
        """Yields tensors that the forward pass inside the block fills, a row for each token."""
        self._results = {readout: readout.start(tokens) for readout in readouts}
        try:
            yield self._results
        finally:
            self._results = {}

    def _read(self, layer: int, _: object, __: object, output: Tensor | tuple[Tensor]) -> None:
        for readout, result in self._results.items():
            hidden = output[0] if isinstance(output, tuple) else output
            readout.add(result, layer, hidden[0])
