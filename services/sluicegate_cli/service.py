"""`sluicegate service NAME`: one stage behind gRPC, with its model in this process or on Triton.

Each function imports only its own service, so that the light ones start without torch.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from sluicegate.bundle.store import Bundle
from sluicegate.chat import DEFAULT_TENANT
from sluicegate.choices import Service
from sluicegate.runtime.known_answer import greeting, greeting_review
from sluicegate.runtime.lifecycle import settle, stop_signal
from sluicegate.runtime.rpc import client, methods
from sluicegate.runtime.rpc.server import Server
from sluicegate.runtime.settings import Settings
from sluicegate.runtime.stages import FrameStage, ProbeModel, ReviewStage
from sluicegate.runtime.telemetry import telemetry
from sluicegate.runtime.triton import models
from sluicegate.v1.frames_pb2 import Frame
from sluicegate.v1.models_pb2 import FuseRequest, ProbeStep
from sluicegate_cli.parts import Parts


def run(name: Service, settings: Settings) -> None:
    async def serve() -> None:
        async with Parts(name, settings) as parts:
            await _SERVICES[name](parts)

    with telemetry(name, settings):
        asyncio.run(serve())


async def _generation(parts: Parts) -> None:
    from sluicegate_generation.lane import read_dossier

    settings, server = parts.settings, Server(methods.GENERATE, parts.settings)
    if settings.triton_address:
        triton = await parts.on_triton(models.GENERATION)

        async def confirmed(bundle: Bundle) -> FrameStage:
            await parts.confirm(triton, greeting(bundle.digest))
            return triton.stream

        load: Callable[[Bundle], Awaitable[FrameStage]] = confirmed
    else:
        from sluicegate_generation.wiring import open_generation

        load = await open_generation(settings, parts.base, parts.dtype, parts.worker(), parts)

    shelf = await parts.shelf(load)
    server.streams(lambda exchange: shelf[exchange.bundle_digest](exchange))
    await parts.lane("submitted", "generated", partial(read_dossier, shelf))
    await parts.serve(server)


async def _probe(parts: Parts) -> None:
    from sluicegate_probe.lane import score_dossier
    from sluicegate_probe.stage import Probe
    from sluicegate_probe.wiring import load_scorer, load_screen

    settings, server = parts.settings, Server(methods.SCREEN, parts.settings)
    triton = await parts.on_triton(models.PROBE) if settings.triton_address else None
    generation = await parts.upstream(methods.GENERATE)

    async def load(bundle: Bundle) -> Probe:
        model: ProbeModel
        if triton:
            await parts.confirm(triton, ProbeStep(frame=Frame(bundle_digest=bundle.digest)))
            model = triton.call
        else:
            model = await asyncio.to_thread(load_scorer, settings, bundle, parts.dtype)
        return Probe(generation, model, bundle.digest, await asyncio.to_thread(load_screen, bundle))

    shelf = await parts.shelf(load)
    server.streams(lambda exchange: shelf[exchange.bundle_digest](exchange))
    await parts.lane(
        "generated", "scored", lambda d: score_dossier(shelf[d.exchange.bundle_digest], d)
    )
    await parts.serve(server)


async def _review(parts: Parts) -> None:
    from sluicegate_review.fair_queue import FairQueue
    from sluicegate_review.lane import review_dossier

    settings, server = parts.settings, Server(methods.CLASSIFY, parts.settings)
    if settings.triton_address:
        triton = await parts.on_triton(models.REVIEW)

        async def load(bundle: Bundle) -> ReviewStage:
            await parts.confirm(triton, greeting_review(bundle.digest))
            return triton.call
    else:
        from sluicegate_review.wiring import load_review

        worker = parts.worker()

        async def load(bundle: Bundle) -> ReviewStage:
            return await worker.call_aside(
                partial(load_review, settings, bundle, parts.dtype, worker, live=True)
            )

    shelf = await parts.shelf(load)

    def queue() -> ReviewStage:
        return FairQueue(
            lambda request: shelf[request.bundle_digest](request), settings.review_slots
        )

    server.answers(queue())
    # A queue of its own, so that a backlog on the lane takes no slot from a live answer.
    await parts.lane("escalated", "reviewed", partial(review_dossier, queue()))
    await parts.serve(server)


async def _fusion(parts: Parts) -> None:
    from sluicegate_fusion.admission import ClassifierContext
    from sluicegate_fusion.hearing import Stages
    from sluicegate_fusion.planned import Loaded, PlannedJudges, fusing
    from sluicegate_fusion.readiness import Readiness
    from sluicegate_fusion.wiring import open_fusion, open_outbox, seats_of

    settings, server = parts.settings, Server(methods.ANSWER, parts.settings)
    outbox = await parts.enter_async_context(open_outbox(settings))

    def enforced() -> bool:
        return shelf.plan.assignment(DEFAULT_TENANT).effective.mode == "enforce"

    review = triton = None
    if settings.may_judge:
        review = client.Reviews(await parts.replicas("review", enforced), settings.stage_timeout)
        if settings.triton_address:
            triton = await parts.on_triton(models.FUSION, enforced)

    async def load(bundle: Bundle) -> Loaded:
        if not settings.may_judge:
            return Loaded(bundle, None)
        if triton:
            strategy = next(iter(bundle.manifest.calibrations))
            pair = FuseRequest(
                bundle_digest=bundle.digest, strategy=strategy, probe=[0], classifier=[0]
            )
            await parts.confirm(triton, pair)
        return Loaded(bundle, await asyncio.to_thread(ClassifierContext.load, bundle, settings))

    shelf, probe = await parts.shelf(load), await parts.upstream(methods.SCREEN)
    model = triton.call if triton else fusing(shelf)
    judges = PlannedJudges(shelf, Stages.watched(probe, review, model, settings.stage_timeout))
    judges.export_metrics()
    # Every stage may be healthy and yet have another bundle, so one exchange must pass first.
    judges.stages.probe_watch.failing = True
    parts.needs.append(Readiness(judges))
    console = None
    if any(tenant.capture for tenant in settings.file.tenants.values()):
        replicas = await parts.replicas("console", needed=lambda: False)
        console = client.Unary(methods.KEEP, replicas, settings.stage_timeout)
    opening = open_fusion(settings, judges, outbox, seats_of(settings), console)
    fusion = await parts.enter_async_context(opening)
    parts.report = lambda: shelf.report(fusion.bundles_in_use())
    server.streams(fusion)
    if settings.lane and outbox:
        from sluicegate_fusion.lane import LaneFusion

        lane = LaneFusion(judges, outbox, fusion.captures)
        await parts.lane("scored", "escalated", lane, lane.fail)
        await parts.lane("reviewed", "escalated", lane, lane.fail)
    await parts.serve(server)


async def _gateway(parts: Parts) -> None:
    from sluicegate_cli import fronts

    settings, listener = parts.settings, fronts.bind_gateway(parts.settings, parts)
    fusion = await parts.upstream(methods.ANSWER)
    catalog = await fronts.open_catalog(settings, parts.base, fusion, {}, parts)
    # Where fusion is up already, the first request should not race the connection to it.
    with suppress(TimeoutError):
        async with asyncio.timeout(2):
            while not await parts.ready():  # noqa: ASYNC110
                await asyncio.sleep(0.02)
    stop = stop_signal()
    await parts.enter_async_context(parts.monitored())
    await fronts.start_gateway(settings, listener, catalog, parts.ready, parts)
    settle()
    await stop.wait()


async def _console(parts: Parts) -> None:
    from sluicegate_cli import fronts
    from sluicegate_console.wiring import keeping, open_store

    settings, server = parts.settings, Server(methods.KEEP, parts.settings)
    listener = fronts.bind_console(settings, parts)
    store = await parts.enter_async_context(open_store(settings))
    # An operator needs the console most while fusion is down.
    replicas = await parts.replicas("fusion", needed=lambda: False)
    fusion = client.Stream(methods.ANSWER, replicas, settings.answer_timeout)
    catalog = await fronts.open_catalog(settings, parts.base, fusion, {}, parts)
    await fronts.start_console(settings, listener, catalog, store, parts)
    server.answers(keeping(store))
    await parts.serve(server)


_SERVICES: dict[Service, Callable[[Parts], Awaitable[None]]] = {
    "generation": _generation,
    "probe": _probe,
    "review": _review,
    "fusion": _fusion,
    "gateway": _gateway,
    "console": _console,
}
