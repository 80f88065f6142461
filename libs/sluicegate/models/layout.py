"""Weights laid out as a CPU multiplies them fastest at the batch sizes of decoding."""

import platform
from functools import partial

import torch
from torch import Tensor
from torch.nn import Linear, Parameter
from transformers import PreTrainedModel

_USUAL_ROWS = 16


def lay_out_for_decoding(model: PreTrainedModel) -> None:
    """For inference only. It leaves alone what is not a generator in fp32 on an x86 CPU."""
    head = model.get_output_embeddings()
    if head is None or not _usual(model):
        return
    for module in model.modules():
        if type(module) is Linear and module is not head:
            module.weight.data = module.weight.T.contiguous().T
    # A call to oneDNN costs more than it saves, except on a matrix as large as this one.
    if type(head) is Linear and not head.weight.is_mkldnn:
        _pack(head)


def lay_out_for_checkpoints(model: PreTrainedModel) -> None:
    """For a classifier that mostly reads 16 tokens at a time. Long passes get a little slower."""
    for module in model.modules() if _usual(model) else ():
        if type(module) is Linear:
            _pack(module)


def _usual(model: PreTrainedModel) -> bool:
    on_x86 = model.device.type == "cpu" and platform.machine() == "x86_64"
    return on_x86 and model.dtype == torch.float32


def _pack(layer: Linear) -> None:
    """Uses the private operators that torch's compiler has for the same purpose."""
    packed = torch.ops.mkldnn._reorder_linear_weight(layer.weight, _USUAL_ROWS)
    layer.weight = Parameter(packed, requires_grad=False)
    layer.forward = partial(_packed_product, packed, layer.bias)  # type: ignore[method-assign]


def _packed_product(weight: Tensor, bias: Tensor | None, rows: Tensor) -> Tensor:
    if not rows.numel():
        return rows.new_empty(*rows.shape[:-1], weight.shape[0])
    product: Tensor = torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")
    return product
