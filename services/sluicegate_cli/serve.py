"""`sluicegate serve`."""

import asyncio
import logging
import socket
from collections.abc import Mapping
from contextlib import AsyncExitStack

from sluicegate.bundle.store import Bundle, open_bundle
from sluicegate.runtime import tracing
from sluicegate.runtime.lifecycle import Ready, settle, stop_signal
from sluicegate.runtime.plan import Plan
from sluicegate.runtime.settings import Settings
from sluicegate.runtime.shelf import Shelf
from sluicegate.runtime.stages import ReleaseStage
from sluicegate.runtime.telemetry import telemetry
from sluicegate.v1.review_pb2 import ReviewRequest, ReviewResponse
from sluicegate_cli import fronts
from sluicegate_cli.embedded import Models, load_models
from sluicegate_console.wiring import keeping, open_store
from sluicegate_fusion.hearing import Stages
from sluicegate_fusion.outbox import Outbox
from sluicegate_fusion.planned import PlannedJudges, fusing
from sluicegate_fusion.readiness import Readiness
from sluicegate_fusion.wiring import open_fusion, open_outbox, seats_of
from sluicegate_review.fair_queue import FairQueue

_log = logging.getLogger(__name__)


def run(settings: Settings) -> None:
    with telemetry("embedded", settings):
        asyncio.run(_serve(settings))


async def _serve(settings: Settings) -> None:
    local = [name for name, model in settings.file.models.items() if not model.fusion]
    each = {"": settings, **{name: settings.for_model(name) for name in local}}
    bundles = {name: open_bundle(own.bundle) for name, own in each.items()}
    for name, own in each.items():
        Plan.of(own, bundles[name])  # It finds a wrong bundle or strategy before any model loads.
    async with AsyncExitStack() as stack:
        gateway = fronts.bind_gateway(settings, stack)
        console = fronts.bind_console(settings, stack) if settings.wants_console else None
        outbox, models = await stack.enter_async_context(open_outbox(settings)), dict[str, Models]()
        for name, own in each.items():
            bundle, worker = bundles[name], models[""].worker if models else None
            _log.info("Loading the bundle %s and its models.", bundle.manifest.name)
            dtype = bundle.calibration(own.strategy).dtype
            loading = load_models(own, bundle, dtype, live=True, worker=worker)
            models[name] = await stack.enter_async_context(loading)
        stop = stop_signal()
        await start(settings, models, outbox, gateway, console, stack)
        settle()
        await stop.wait()


async def start(
    settings: Settings,
    models: Mapping[str, Models],
    outbox: Outbox | None,
    gateway: socket.socket,
    console: socket.socket | None,
    stack: AsyncExitStack,
) -> None:
    """`models` has the main one under "", and then the config file's by name."""
    store = await stack.enter_async_context(open_store(settings)) if console else None
    seats, stages, checks = seats_of(settings), dict[str, ReleaseStage](), list[Ready]()
    for name, loaded in models.items():
        own = settings.for_model(name) if name else settings
        judges = await _judges(own, loaded, stack)
        opening = open_fusion(own, judges, outbox, seats, keeping(store) if store else None)
        stages[name] = tracing.streaming("fusion", await stack.enter_async_context(opening))
        checks.append(Readiness(judges))

    async def ready() -> bool:
        stalled = models[""].worker.stalled(settings.stall_timeout)
        return not stalled and all([await check() for check in checks])

    catalog = await fronts.open_catalog(settings, models[""].bundle, stages.pop(""), stages, stack)
    if console and store:
        await fronts.start_console(settings, console, catalog, store, stack)
    await fronts.start_gateway(settings, gateway, catalog, ready, stack)


async def _judges(settings: Settings, base: Models, stack: AsyncExitStack) -> PlannedJudges[Models]:
    async def load(bundle: Bundle) -> Models:
        return base if bundle is base.bundle else await base.beside(bundle)

    async def classify(request: ReviewRequest) -> ReviewResponse:
        review = shelf[request.bundle_digest].review
        assert review is not None
        return await review(request)

    shelf = Shelf("embedded", settings, base.bundle, load)
    await stack.enter_async_context(shelf.following())
    stages = Stages.watched(
        lambda exchange: shelf[exchange.bundle_digest].frames(exchange),
        tracing.unary("review", FairQueue(classify, settings.review_slots)),
        fusing(shelf),
        settings.stage_timeout,
    )
    return PlannedJudges(shelf, stages)
