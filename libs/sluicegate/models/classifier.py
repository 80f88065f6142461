"""The exchange classifier: a causal model's lower layers, a LoRA adapter and a per-token head."""

from collections.abc import Mapping

import torch
from torch import Tensor
from transformers import PreTrainedModel

from sluicegate.models.loading import decoder_layers

HEAD_WEIGHT, HEAD_BIAS = "head.weight", "head.bias"
LORA_DOWN, LORA_UP = ".lora_down", ".lora_up"


def lower_layers(model: PreTrainedModel, count: int) -> PreTrainedModel:
    """The bare decoder, cut to `count` layers. The top ones serve next-token prediction most."""
    del decoder_layers(model)[count:]
    decoder: PreTrainedModel = model.get_decoder()
    decoder.config.num_hidden_layers = count
    return decoder


class Classifier:
    """The adapter is merged into the weights, so a token costs what it does in the base model."""

    @torch.no_grad()
    def __init__(self, base: PreTrainedModel, layers: int, tensors: Mapping[str, Tensor]) -> None:
        self.decoder = lower_layers(base, layers)
        own = {name: tensor.to(base.device, torch.float32) for name, tensor in tensors.items()}
        for module in (name.removesuffix(LORA_UP) for name in own if name.endswith(LORA_UP)):
            weight = self.decoder.get_parameter(f"{module}.weight")
            weight.data = (weight + own[module + LORA_UP] @ own[module + LORA_DOWN]).to(weight)
        self._weight, self._bias = own[HEAD_WEIGHT], own[HEAD_BIAS]

    def logits(self, hidden: Tensor) -> Tensor:
        """A row for each token: the policies' request logits, then their response logits."""
        return torch.addmm(self._bias, hidden.float(), self._weight)
