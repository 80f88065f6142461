"""Loading transformers' causal models, and telling one set of weights from another."""

import hashlib
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, PreTrainedModel
from transformers.utils.logging import disable_progress_bar

from sluicegate.choices import Dtype
from sluicegate.errors import ModelError

_SAMPLES_PER_TENSOR = 4096


def load_model(folder: Path, device: torch.device, dtype: Dtype) -> PreTrainedModel:
    """Loads with eager attention, the reference that the paged runner checks itself against."""
    disable_progress_bar()
    try:
        model: PreTrainedModel = AutoModelForCausalLM.from_pretrained(
            folder,
            dtype=getattr(torch, dtype),
            device_map=device,
            attn_implementation="eager",
            use_safetensors=True,
        )
    except (OSError, ValueError) as error:
        raise ModelError(f"{folder} does not hold a causal language model: {error}") from error
    model.requires_grad_(False)
    return model


def decoder_layers(model: PreTrainedModel) -> torch.nn.ModuleList:
    depth = model.config.get_text_config().num_hidden_layers
    for child in model.get_decoder().children():
        if isinstance(child, torch.nn.ModuleList) and len(child) == depth:
            return child
    raise ModelError(f"{model.config.model_type} has no single stack of decoder layers to tap")


def weights_digest(model: PreTrainedModel) -> str:
    """Changes with any fine-tune, merged adapter or quantisation, but not with the serving dtype.

    It samples each tensor, so that it costs the same at any model size. Values are rounded to
    bfloat16, which both serving dtypes can hold.
    """
    digest = hashlib.sha256()
    for tensor in model.parameters():
        flat = tensor.detach().flatten()
        # An odd stride visits every column of a matrix whose width is a power of two.
        sample = flat[:: len(flat) // _SAMPLES_PER_TENSOR | 1]
        digest.update(sample.bfloat16().float().cpu().numpy().tobytes())
    return digest.hexdigest()
