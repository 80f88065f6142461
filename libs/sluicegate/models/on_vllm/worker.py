"""The tap inside vLLM's worker. It is traced into the compiled graph, so CUDA graphs replay it."""

from typing import Any

import torch
from safetensors.torch import load
from torch import Tensor
from vllm.platforms import current_platform
from vllm.v1.outputs import AsyncModelRunnerOutput

from sluicegate.errors import ModelError
from sluicegate.models.on_vllm.arguments import COLUMNS, KEY

if current_platform.is_cpu():
    from vllm.v1.worker.cpu_worker import CPUWorker as Worker
else:
    from vllm.v1.worker.gpu_worker import Worker


def _read(
    decoder: Any, parts: list[Tensor], layer: int, hidden: Tensor, residual: Tensor | None
) -> list[Tensor]:
    """Takes the place of the hook by which a model hands its layers' outputs to a draft model."""
    if layer > 0:
        stream = hidden if residual is None else hidden + residual
        parts.append(stream if decoder.tap_full else stream.float() @ decoder.tap_weight[layer - 1])
    if layer == decoder.tap_layers:
        rows = torch.stack(parts, 1)
        decoder.tap_rows[: hidden.shape[0]] = rows if decoder.tap_full else rows.sum(1)
        parts.clear()
    return parts


class TappedWorker(Worker):  # type: ignore[misc]
    def load_model(self, *arguments: Any, **options: Any) -> None:
        super().load_model(*arguments, **options)
        config, model = self.model_config.hf_text_config, self.model_runner.get_model()
        decoder: Any = getattr(model, "model", None)
        self._decoder = decoder
        if not hasattr(decoder, "_maybe_add_hidden_state"):
            raise ModelError(f"vLLM's {type(model).__name__} has no hook after its layers.")
        shape = (config.num_hidden_layers, config.hidden_size)
        decoder.tap_full = full = self.vllm_config.additional_config[KEY]["full"]
        decoder.tap_layers = shape[0]
        decoder.tap_weight = torch.zeros(*shape, COLUMNS, dtype=torch.float32, device=self.device)
        decoder.tap_rows = torch.full(
            (self.scheduler_config.max_num_batched_tokens, *(shape if full else [COLUMNS])),
            torch.nan,
            dtype=self.model_config.dtype if full else torch.float32,
            device=self.device,
        )
        type(decoder)._maybe_add_hidden_state = _read

    @torch.inference_mode()
    def install_probe(self, first: int, tensors: bytes) -> None:
        """In place, since a captured graph holds the weight's address."""
        weight = load(tensors)["weight"]
        self._decoder.tap_weight[..., first : first + weight.shape[-1]] = weight

    @torch.inference_mode()
    def sample_tokens(self, grammar_output: Any) -> Any:
        if (state := self.model_runner.execute_model_state) is None:
            return super().sample_tokens(grammar_output)
        order = list(self.model_runner.input_batch.req_ids)
        written = self._decoder.tap_rows[: state.scheduler_output.total_num_scheduled_tokens]
        # It is queued before vLLM's own copy to the host, whose event then covers both.
        rows = written.to("cpu", non_blocking=True, copy=True)
        # A graph without the tap must not look like a score.
        written.fill_(torch.nan)

        def with_rows(output: Any) -> Any:
            setattr(output, KEY, (order, rows.flatten(1).view(torch.uint8).numpy()))
            return output

        output = super().sample_tokens(grammar_output)
        if not isinstance(output, AsyncModelRunnerOutput):
            return with_rows(output)
        wait = output.get_output
        output.get_output = lambda: with_rows(wait())
        return output
