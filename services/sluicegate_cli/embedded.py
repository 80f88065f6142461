"""Every stage in one process, with no transport between them."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import cached_property, partial

from sluicegate.bundle.store import Bundle
from sluicegate.cascade.rules import Rules
from sluicegate.choices import Dtype, Mode
from sluicegate.runtime import tracing
from sluicegate.runtime.settings import Settings
from sluicegate.runtime.stages import FrameStage, ProbeModel, ReviewStage
from sluicegate.runtime.worker import Worker
from sluicegate.v1.exchange_pb2 import Exchange
from sluicegate.v1.frames_pb2 import Frame
from sluicegate_fusion.admission import ClassifierContext
from sluicegate_fusion.hearing import Stages
from sluicegate_fusion.judge import Judge
from sluicegate_fusion.model import fuse
from sluicegate_fusion.planned import Loaded
from sluicegate_fusion.policy import GuardPolicy
from sluicegate_probe.screen import Screen
from sluicegate_probe.stage import Probe
from sluicegate_probe.wiring import load_scorer, load_screen


@dataclass(frozen=True)
class Models(Loaded):
    """One bundle's stages."""

    dtype: Dtype
    worker: Worker
    generation: FrameStage
    scorer: ProbeModel
    screen: Screen
    review: ReviewStage | None
    beside: Callable[[Bundle], Awaitable["Models"]]
    """Loads another bundle for the same generator."""

    def frames(self, exchange: Exchange) -> AsyncGenerator[Frame]:
        return self._traced[exchange.strategy != "off"](exchange)

    def judge(self, rules: Rules, mode: Mode) -> Judge:
        stages = Stages.watched(self.frames, self.review, partial(fuse, rules), None)
        policy = GuardPolicy(self.bundle.manifest.generator.name, self.bundle.digest, rules, mode)
        return Judge(policy, stages, self.context.room if self.context else None)

    @cached_property
    def _traced(self) -> tuple[FrameStage, FrameStage]:
        bare = tracing.streaming("generation", self.generation)
        probe = Probe(bare, self.scorer, self.bundle.digest, self.screen)
        return bare, tracing.streaming("probe", probe)


@asynccontextmanager
async def load_models(
    settings: Settings, base: Bundle, dtype: Dtype, *, live: bool, worker: Worker | None = None
) -> AsyncIterator[Models]:
    # torch takes seconds to import, so mistakes that can be found without it are found first.
    from sluicegate_generation.wiring import open_generation
    from sluicegate_review.wiring import load_review

    async with AsyncExitStack() as stack:
        if (own := worker) is None:
            own = Worker()
            stack.push_async_callback(own.close)

        async def classifier(bundle: Bundle) -> tuple[ClassifierContext | None, ReviewStage | None]:
            if not settings.may_judge:
                return None, None
            review = await own.call(partial(load_review, settings, bundle, dtype, own, live=live))
            return await asyncio.to_thread(ClassifierContext.load, bundle, settings), review

        # On a GPU the generator's cache takes most of the memory that is left.
        first = await classifier(base)
        generation = await open_generation(settings, base, dtype, own, stack)

        async def load(bundle: Bundle) -> Models:
            context, review = first if bundle is base else await classifier(bundle)
            scorer = await own.call(partial(load_scorer, settings, bundle, dtype))
            frames, screen = await generation(bundle), load_screen(bundle)
            return Models(bundle, context, dtype, own, frames, scorer, screen, review, load)

        yield await load(base)
