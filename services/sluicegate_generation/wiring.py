"""Loading a generator or reaching an upstream, and each bundle's stage on it."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, aclosing
from functools import partial

from sluicegate.bundle.hub import fetch_model
from sluicegate.bundle.store import PROBE, Bundle
from sluicegate.choices import Dtype
from sluicegate.errors import BundleError
from sluicegate.models.generator import open_generator
from sluicegate.models.pretrained import Pretrained
from sluicegate.models.projection import Projection
from sluicegate.models.tap import Readout
from sluicegate.models.vocabulary import Vocabulary
from sluicegate.runtime.known_answer import greeting, recorded, reference, require_close
from sluicegate.runtime.settings import Settings
from sluicegate.runtime.stages import FrameStage, set_scores
from sluicegate.runtime.worker import Worker
from sluicegate_generation.pacing import Pacer
from sluicegate_generation.stage import Generation

Load = Callable[[Bundle], Awaitable[FrameStage]]


async def open_generation(
    settings: Settings, base: Bundle, dtype: Dtype, worker: Worker, stack: AsyncExitStack
) -> Load:
    pacer = Pacer()
    if settings.upstream:
        return await _open_relay(settings, pacer, stack)
    read = partial(Pretrained.load_same, base.manifest.generator, settings.generator)
    generator = await open_generator(settings, read, dtype, worker, stack)

    async def load(bundle: Bundle) -> FrameStage:
        wanted = bundle.manifest.generator
        if wanted.digests != generator.pretrained.identity.digests:
            raise BundleError(
                f"The bundle {bundle.manifest.name} was made for {wanted.name}, which is not the "
                "model served."
            )
        readout: Readout = generator.activations
        if settings.activations == "projected":
            readout = await worker.call(
                partial(Projection.load, bundle.folder / PROBE, generator.device)
            )
        stage = Generation(generator, readout, bundle.policies, bundle.digest, pacer)
        # A bundle that is only now being calibrated has no known answer.
        if settings.engine == "vllm" and dtype in bundle.dtypes:
            await prove(stage, bundle, dtype)
        return stage

    return load


async def prove(stage: FrameStage, bundle: Bundle, dtype: Dtype) -> str:
    """Raises unless the stage gives the scores that the bundle records. Returns its text."""
    frames = [frame async for frame in stage(greeting(bundle.digest))]
    start, calibration = frames[0].start, reference(bundle, dtype)
    if start.activations:
        projection = Projection.load(bundle.folder / PROBE, "cpu")
        set_scores(start, bundle.policies, projection.of([start.activations], dtype)[0])
    if known := recorded(calibration).probe:
        require_close(start.scores, known, calibration)
    return "".join(token.text for frame in frames for token in frame.tokens.tokens)


async def _open_relay(settings: Settings, pacer: Pacer, stack: AsyncExitStack) -> Load:
    from sluicegate.runtime.upstream import Upstream
    from sluicegate_generation.relay import Relay

    upstream = await stack.enter_async_context(aclosing(Upstream(settings)))

    def load(bundle: Bundle) -> FrameStage:
        folder = fetch_model(bundle.manifest.generator, settings.generator, weights=False)
        return Relay(upstream, settings.upstream_model, Vocabulary(folder), bundle.digest, pacer)

    return lambda bundle: asyncio.to_thread(load, bundle)
