"""A generator on the engine that the settings choose, for serving and training alike."""

from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial

import torch

from sluicegate.choices import Dtype
from sluicegate.models import sizing
from sluicegate.models.device import pick_device
from sluicegate.models.engine import Engine, Job, Progress
from sluicegate.models.pretrained import Pretrained
from sluicegate.models.runner import Runner
from sluicegate.models.tap import Activations
from sluicegate.runtime.settings import Settings
from sluicegate.runtime.worker import Worker

Load = Callable[[torch.device, Dtype], Pretrained]


@dataclass(frozen=True)
class Generator:
    """The model, which every bundle for it shares."""

    pretrained: Pretrained
    run: Callable[[Job], AsyncGenerator[Sequence[Progress]]]
    context: int
    device: torch.device
    """Where a readout belongs."""
    activations: Activations
    engine: Engine | None = None
    """The built-in one, which takes no tuning and needs its schemas kept for it."""


async def open_generator(
    settings: Settings, load: Load, dtype: Dtype, worker: Worker, stack: AsyncExitStack
) -> Generator:
    if settings.engine == "vllm":
        from sluicegate.models.on_vllm.engine import VllmEngine

        cpu = torch.device("cpu")
        pretrained = await worker.call(partial(load, cpu, "bfloat16"))
        # It was loaded to be identified. vLLM holds the copy that runs.
        pretrained.model.to("meta")
        activations = Activations(pretrained.model, getattr(torch, dtype))
        vllm = VllmEngine(settings, pretrained, dtype, activations)
        stack.callback(vllm.close)
        return Generator(pretrained, vllm.run, vllm.context, cpu, activations)

    def builtin() -> Generator:
        device = pick_device(settings.device, settings.threads)
        pretrained = load(device, dtype)
        cache = sizing.cache_bytes(settings.generation_cache_gb, device, on_cpu=1, share=0.7)
        runner = Runner(pretrained.model, cache)
        engine = Engine(runner, pretrained.end_tokens, sizing.step_tokens(device, on_cpu=512))
        activations = Activations(pretrained.model, getattr(torch, dtype))
        context = min(pretrained.context, runner.capacity)
        return Generator(
            pretrained, partial(worker.run, engine), context, device, activations, engine
        )

    return await worker.call(builtin)
