"""`sluicegate serve`."""

import asyncio
import gc
import logging
import signal
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from fastapi import FastAPI

from sluicegate.bundle.store import open_bundle
from sluicegate.runtime.settings import Settings
from sluicegate_cli.embedded import Models, load_models
from sluicegate_fusion.outbox import Outbox
from sluicegate_fusion.readiness import Readiness
from sluicegate_fusion.stage import Fusion
from sluicegate_gateway.app import create_app
from sluicegate_gateway.server import Server, bind

_log = logging.getLogger(__name__)


def run(settings: Settings) -> None:
    asyncio.run(_serve(settings))


@asynccontextmanager
async def embedded_app(
    settings: Settings, models: Models, outbox: Outbox | None
) -> AsyncIterator[FastAPI]:
    rules = models.bundle.rules(settings.strategy)
    judge = models.judge(rules, settings.mode, settings.stage_timeout)
    fusion, stages_work = Fusion(judge, outbox, settings.max_streams), Readiness(judge)

    async def ready() -> bool:
        return not models.worker.stalled(settings.stall_timeout) and await stages_work()

    try:
        yield create_app(settings, judge.policy.model, fusion, ready)
    finally:
        await fusion.drain()


async def _serve(settings: Settings) -> None:
    bundle = open_bundle(settings.bundle)
    dtype = bundle.calibration(settings.strategy).dtype
    async with AsyncExitStack() as stack:
        listener = stack.enter_context(bind(settings))
        outbox = None
        if settings.mode != "off":
            outbox = Outbox(settings.state_dir, settings.retained_decisions)
            stack.push_async_callback(outbox.close)
        model = bundle.manifest.generator.name
        _log.info("Loading %s with the bundle %s.", model, bundle.manifest.name)
        models = await stack.enter_async_context(load_models(settings, bundle, dtype, live=True))
        app = await stack.enter_async_context(embedded_app(settings, models, outbox))
        server = Server(app, settings)
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, server.handle_exit, number, None)
        # A full collection over all that torch and transformers import would pause every stream.
        gc.collect()
        gc.freeze()
        listener.listen()
        _log.info("Serving on http://%s:%d/v1 in mode %s.", *listener.getsockname(), settings.mode)
        await server.serve([listener])
