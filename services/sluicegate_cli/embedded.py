"""Every stage in one process, with no transport between them."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial

from sluicegate.bundle.store import Bundle
from sluicegate.cascade.rules import Rules
from sluicegate.choices import Dtype, Mode
from sluicegate.runtime import tracing
from sluicegate.runtime.settings import Settings
from sluicegate.runtime.stages import FrameStage, ProbeModel, ReviewStage
from sluicegate.runtime.worker import Worker
from sluicegate_fusion.admission import ClassifierContext
from sluicegate_fusion.hearing import Stages
from sluicegate_fusion.judge import Judge
from sluicegate_fusion.model import fuse
from sluicegate_fusion.policy import GuardPolicy
from sluicegate_probe.screen import Screen
from sluicegate_probe.stage import Probe
from sluicegate_probe.wiring import load_scorer, load_screen


@dataclass(frozen=True)
class Models:
    """The stages that hold a model. There is no classifier where the mode is `off`."""

    bundle: Bundle
    dtype: Dtype
    worker: Worker
    generation: FrameStage
    scorer: ProbeModel
    screen: Screen
    review: ReviewStage | None
    context: ClassifierContext | None

    def judge(self, rules: Rules, mode: Mode, timeout: float | None = None) -> Judge:
        digest, frames = self.bundle.digest, tracing.streaming("generation", self.generation)
        if mode != "off":
            probe = Probe(frames, self.scorer, digest, self.screen)
            frames = tracing.streaming("probe", probe)
        review = self.review and tracing.unary("review", self.review)
        stages = Stages.watched(frames, review, partial(fuse, rules), timeout)
        policy = GuardPolicy(self.bundle.manifest.generator.name, digest, rules, mode)
        return Judge(policy, stages, self.context.room if self.context else None)


@asynccontextmanager
async def load_models(
    settings: Settings, bundle: Bundle, dtype: Dtype, *, live: bool
) -> AsyncIterator[Models]:
    # torch takes seconds to import, so mistakes that can be found without it are found first.
    from sluicegate_generation.wiring import load_generation, load_generator
    from sluicegate_review.wiring import load_review

    def load() -> Models:
        review = context = None
        if settings.mode != "off":
            review = load_review(settings, bundle, dtype, worker, live=live)
            context = ClassifierContext(review.vocabulary, bundle.manifest.classifier.context)
        generation = load_generation(
            settings, bundle, load_generator(settings, bundle, dtype, worker)
        )
        scorer = load_scorer(settings, bundle, dtype)
        return Models(
            bundle, dtype, worker, generation, scorer, load_screen(bundle), review, context
        )

    worker = Worker()
    try:
        yield await worker.call(load)
    finally:
        await worker.close()
