"""The probe's product, summed on the device in fp32: a few floats a token."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import torch
from safetensors.torch import load_file
from torch import Tensor

from sluicegate.choices import Dtype
from sluicegate.errors import StageError


class Projection:
    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        """`weight` is [layers, hidden size, columns]."""
        self.weight, self.bias = weight.float(), bias.float()
        self._flat = self.weight.flatten(0, 1).T.contiguous().T

    @classmethod
    def load(cls, path: Path, device: torch.device | str) -> Self:
        tensors = load_file(path, str(device))
        return cls(tensors["weight"], tensors["bias"])

    def read(self, activations: Tensor) -> Tensor:
        return torch.addmm(self.bias, activations.flatten(1).float(), self._flat)

    def of(self, activations: Sequence[bytes], dtype: Dtype) -> list[list[float]]:
        """The same product, for positions whose activations came over the wire."""
        kind: torch.dtype = getattr(torch, dtype)
        if any(len(each) != len(self._flat) * kind.itemsize for each in activations):
            raise StageError("The activations do not have the probe's shape and dtype.")
        rows = torch.frombuffer(bytearray().join(activations), dtype=kind)
        return self.read(rows.to(self._flat.device).view(len(activations), -1)).tolist()
