"""The processes that train together under `accelerate launch`, or the one that trains alone."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

import torch
from accelerate import PartialState
from accelerate.utils import reduce
from torch import Tensor
from tqdm import tqdm

Item = TypeVar("Item")


class Team:
    def __init__(self, device: torch.device) -> None:
        self._state = PartialState(cpu=device.type == "cpu")
        self.size: int = self._state.num_processes
        self.leads: bool = self._state.is_main_process
        self.device: torch.device = self._state.device if self.size > 1 else device

    def share(self, items: Sequence[Item]) -> Sequence[Item]:
        return items[self._state.process_index :: self.size]

    def progress(self, items: Sequence[Item], label: str, unit: str) -> Iterable[Item]:
        return tqdm(items, label, unit=unit, disable=not self.leads)

    def wait(self) -> None:
        self._state.wait_for_everyone()

    def add_gradients(self, parameters: Sequence[Tensor]) -> None:
        """Leaves each process with the sum of all their gradients."""
        if self.size == 1:
            return
        own = [torch.zeros_like(each) if each.grad is None else each.grad for each in parameters]
        total = reduce(torch.cat([gradient.flatten() for gradient in own]), "sum")
        sums = total.split([parameter.numel() for parameter in parameters])
        for parameter, gradient in zip(parameters, sums, strict=True):
            parameter.grad = gradient.view_as(parameter)

    def part(self) -> None:
        self._state.destroy_process_group()
