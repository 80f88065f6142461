"""vLLM's configuration, and the settings under which the tap could not be right."""

import os
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

from sluicegate.errors import ModelError

VERSION = "0.32.0"
KEY = "sluicegate"
"""The tap's entry in vLLM's additional config, in a request's extras and in its outputs."""
COLUMNS = 32
"""For all the probes that are loaded. A compiled graph cannot grow."""

# Each of these keeps whole rows of the residual stream on the first rank, in the batch's order.
_ALLOWED = {
    *("tensor_parallel_size", "gpu_memory_utilization", "kv_cache_memory_bytes", "max_model_len"),
    *("max_num_seqs", "max_num_batched_tokens", "block_size", "num_gpu_blocks_override"),
    *("enable_prefix_caching", "enable_chunked_prefill", "long_prefill_token_threshold"),
    *("enforce_eager", "async_scheduling", "cudagraph_capture_sizes", "attention_backend"),
    *("disable_custom_all_reduce", "distributed_executor_backend", "seed"),
}
_REASONS = {
    "pipeline_parallel_size": "no one process would see every layer",
    "speculative_config": "draft tokens would take the tap's place and its positions",
    "quantization": "the probe was trained on other activations",
    "kv_cache_dtype": "the probe was trained on other activations",
    "enable_lora": "the probe was trained on other activations",
    "kv_transfer_config": "another engine would compute positions unscored",
    "compilation_config": "a compiler pass could move or split the residual stream",
    "data_parallel_size": "experts would split a batch's rows between devices",
}
_PACKAGE = __name__.rpartition(".")[0]


def require_sound(options: Mapping[str, object]) -> None:
    for name in options.keys() - _ALLOWED:
        reason = _REASONS.get(name, f"it is known to be right only under {sorted(_ALLOWED)}")
        raise ModelError(f"The tap cannot run with vLLM's {name}: {reason}.")


def configure(model: str, dtype: str, options: Mapping[str, object], *, full: bool) -> Any:
    require_sound(options)
    # The tap reads the first runner's batch. Nothing is reported home, and the ranks meet on
    # loopback.
    os.environ["VLLM_USE_V2_MODEL_RUNNER"] = "0"
    os.environ["VLLM_NO_USAGE_STATS"] = "1"
    os.environ.setdefault("VLLM_HOST_IP", "127.0.0.1")
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    os.environ.setdefault("VLLM_LOGGING_LEVEL", "ERROR")
    import vllm

    if vllm.__version__.partition("+")[0] != VERSION:
        raise ModelError(f"The tap is written for vLLM {VERSION}, and this is {vllm.__version__}.")
    arguments = vllm.AsyncEngineArgs(
        model=model,
        dtype=dtype,
        generation_config="vllm",
        scheduling_policy="priority",
        structured_outputs_config={"backend": "guidance", "disable_any_whitespace": True},
        max_logprobs=20,
        worker_cls=f"{_PACKAGE}.worker.TappedWorker",
        # The cache of compiled graphs is keyed by this, and not by the worker's class.
        additional_config={KEY: {"full": full, "version": version("sluicegate")}},
        **options,
    )
    config = arguments.create_engine_config()
    if config.model_config.quantization or config.speculative_config:
        raise ModelError(f"The tap cannot run on {model}, which is quantised or speculates.")
    kind = "Async" if config.scheduler_config.async_scheduling else ""
    config.scheduler_config.scheduler_cls = f"{_PACKAGE}.scheduler.Tapped{kind}Scheduler"
    return config
