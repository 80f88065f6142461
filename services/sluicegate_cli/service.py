"""`sluicegate service NAME`: one stage behind gRPC, with its model in this process or on Triton.

Each function imports only its own service, so that the light ones start without torch.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, aclosing, suppress
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from sluicegate.bundle.store import open_bundle
from sluicegate.choices import Service
from sluicegate.runtime.lifecycle import Ready, background, settle, stop_signal
from sluicegate.runtime.rpc import client, methods
from sluicegate.runtime.rpc.methods import Request, Response
from sluicegate.runtime.rpc.replicas import Replicas
from sluicegate.runtime.rpc.server import Server
from sluicegate.runtime.settings import Settings
from sluicegate.runtime.stages import FrameStage, FusionModel, ProbeModel, ReviewStage
from sluicegate.runtime.telemetry import telemetry
from sluicegate.runtime.triton import models
from sluicegate.runtime.worker import Worker

if TYPE_CHECKING:
    from sluicegate.runtime.kafka.topics import Topic
    from sluicegate.runtime.lane import Fail, Work
    from sluicegate.runtime.triton.client import TritonModel

Stage = TypeVar("Stage")


def run(name: Service, settings: Settings) -> None:
    async def serve() -> None:
        async with _Parts(settings) as parts:
            await _SERVICES[name](parts)

    with telemetry(name, settings):
        asyncio.run(serve())


class _Parts(AsyncExitStack):
    """What a service is built from. It is ready when every part that it depends on is."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.settings = settings
        self.bundle = open_bundle(settings.bundle)
        self.dtype = self.bundle.calibration(settings.strategy).dtype
        self.needs: list[Ready] = []

    async def ready(self) -> bool:
        for need in self.needs:
            if not await need():
                return False
        return True

    async def replicas(self, service: Service, *, needed: bool = True) -> Replicas:
        replicas = await self.enter_async_context(Replicas(service, self.settings).watching())
        self.needs += [replicas.serving] if needed else []
        return replicas

    async def upstream(
        self, method: methods.Method[Request, Response]
    ) -> client.Stream[Request, Response]:
        replicas = await self.replicas(method.service)
        return client.Stream(method, replicas, self.settings.answer_timeout)

    async def on_triton(
        self, model: models.Model[Request, Response], *, needed: bool = True
    ) -> "TritonModel[Request, Response]":
        from sluicegate.runtime.triton.client import TritonModel

        remote = await self.enter_async_context(aclosing(TritonModel(model, self.settings)))
        self.needs += [remote.ready] if needed else []
        return remote

    async def in_process(self, load: Callable[[Worker], Stage]) -> Stage:
        worker = Worker()
        self.push_async_callback(worker.close)

        async def stepping() -> bool:
            return not worker.stalled(self.settings.stall_timeout)

        self.needs.append(stepping)
        return await worker.call(partial(load, worker))

    async def lane(
        self, source: "Topic", target: "Topic", work: "Work", fail: "Fail | None" = None
    ) -> None:
        if self.settings.lane:
            from sluicegate.runtime.kafka.sender import Sender
            from sluicegate.runtime.lane import Step

            sender = await self.enter_async_context(aclosing(Sender(self.settings)))
            step = Step(self.settings, sender, source, target, work, fail)
            await self.enter_async_context(background(step.run()))

    async def serve(self, server: Server[Request, Response]) -> None:
        settle()
        stop = stop_signal()
        async with server.serving(self.ready):
            await stop.wait()


async def _generation(parts: _Parts) -> None:
    from sluicegate_generation.lane import read_dossier

    settings, bundle = parts.settings, parts.bundle
    server = Server(methods.GENERATE, settings)
    stage: FrameStage
    if settings.triton_address:
        stage = (await parts.on_triton(models.GENERATION)).stream
    else:
        from sluicegate_generation.wiring import load_generation

        stage = await parts.in_process(partial(load_generation, settings, bundle, parts.dtype))
    server.streams(stage)
    await parts.lane("submitted", "generated", partial(read_dossier, stage, bundle.digest))
    await parts.serve(server)


async def _probe(parts: _Parts) -> None:
    from sluicegate_probe.lane import score_dossier
    from sluicegate_probe.stage import Probe
    from sluicegate_probe.wiring import load_scorer, load_screen

    settings, bundle = parts.settings, parts.bundle
    server = Server(methods.SCREEN, settings)
    model: ProbeModel
    if settings.triton_address:
        model = (await parts.on_triton(models.PROBE)).call
    else:
        model = load_scorer(settings, bundle, parts.dtype)
    generation = await parts.upstream(methods.GENERATE)
    # Where the mode is `off` nothing is judged, and this strategy's screen costs nothing.
    screen = load_screen(bundle, "exchange" if settings.mode == "off" else settings.strategy)
    stage = Probe(generation, model, bundle.digest, screen, shadow=settings.mode == "shadow")
    server.streams(stage)
    await parts.lane("generated", "scored", partial(score_dossier, stage))
    await parts.serve(server)


async def _review(parts: _Parts) -> None:
    from sluicegate_review.fair_queue import FairQueue
    from sluicegate_review.lane import review_dossier

    settings, bundle = parts.settings, parts.bundle
    server = Server(methods.CLASSIFY, settings)
    model: ReviewStage
    if settings.triton_address:
        model = (await parts.on_triton(models.REVIEW)).call
    else:
        from sluicegate_review.wiring import load_review

        load = partial(load_review, settings, bundle, parts.dtype, live=True)
        model = await parts.in_process(load)
    server.answers(FairQueue(model, settings.review_slots))
    # A queue of its own, so that a backlog on the lane takes no slot from a live answer.
    backlog = FairQueue(model, settings.review_slots)
    await parts.lane("escalated", "reviewed", partial(review_dossier, backlog))
    await parts.serve(server)


async def _fusion(parts: _Parts) -> None:
    from sluicegate_fusion.admission import ClassifierContext
    from sluicegate_fusion.hearing import Stages
    from sluicegate_fusion.judge import Judge
    from sluicegate_fusion.model import fuse
    from sluicegate_fusion.policy import GuardPolicy
    from sluicegate_fusion.readiness import Readiness
    from sluicegate_fusion.wiring import open_fusion, open_outbox

    settings, bundle = parts.settings, parts.bundle
    server = Server(methods.ANSWER, settings)
    rules = bundle.rules(settings.strategy, settings.lookahead)
    outbox = await parts.enter_async_context(open_outbox(settings))
    model: FusionModel = partial(fuse, rules)
    review = room = None
    if settings.mode != "off":
        enforced = settings.mode == "enforce"
        room = ClassifierContext.load(bundle, settings).room
        reviewers = await parts.replicas("review", needed=enforced)
        review = client.Reviews(reviewers, settings.stage_timeout)
        if settings.triton_address:
            model = (await parts.on_triton(models.FUSION, needed=enforced)).call
    probe = await parts.upstream(methods.SCREEN)
    policy = GuardPolicy(bundle.manifest.generator.name, bundle.digest, rules, settings.mode)
    judge = Judge(policy, Stages.watched(probe, review, model, settings.stage_timeout), room)
    # Every stage may be healthy and yet have another bundle, so one exchange must pass first.
    judge.stages.probe_watch.failing = True
    parts.needs.append(Readiness(judge))
    server.streams(await parts.enter_async_context(open_fusion(settings, judge, outbox)))
    if settings.lane and outbox:
        from sluicegate_fusion.lane import LaneFusion

        lane = LaneFusion(judge, outbox)
        await parts.lane("scored", "escalated", lane, lane.fail)
        await parts.lane("reviewed", "escalated", lane, lane.fail)
    await parts.serve(server)


async def _gateway(parts: _Parts) -> None:
    from sluicegate_gateway.app import create_app
    from sluicegate_gateway.server import bind, serve_until_stopped

    settings, model = parts.settings, parts.bundle.manifest.generator.name
    listener = parts.enter_context(bind(settings.port, settings.client_timeout))
    app = create_app(settings, model, await parts.upstream(methods.ANSWER), parts.ready)
    # Where fusion is up already, the first request should not race the connection to it.
    with suppress(TimeoutError):
        async with asyncio.timeout(2):
            while not await parts.ready():  # noqa: ASYNC110
                await asyncio.sleep(0.02)
    await serve_until_stopped(app, listener, settings)


_SERVICES: dict[Service, Callable[[_Parts], Awaitable[None]]] = {
    "generation": _generation,
    "probe": _probe,
    "review": _review,
    "fusion": _fusion,
    "gateway": _gateway,
}
