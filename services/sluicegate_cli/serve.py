"""`sluicegate serve`."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from fastapi import FastAPI

from sluicegate.bundle.store import open_bundle
from sluicegate.runtime import tracing
from sluicegate.runtime.settings import Settings
from sluicegate.runtime.telemetry import telemetry
from sluicegate_cli.embedded import Models, load_models
from sluicegate_fusion.outbox import Outbox
from sluicegate_fusion.readiness import Readiness
from sluicegate_fusion.wiring import open_fusion, open_outbox
from sluicegate_gateway.app import create_app
from sluicegate_gateway.server import bind, serve_until_stopped
from sluicegate_review.fair_queue import FairQueue

_log = logging.getLogger(__name__)


def run(settings: Settings) -> None:
    with telemetry("embedded", settings):
        asyncio.run(_serve(settings))


@asynccontextmanager
async def embedded_app(
    settings: Settings, models: Models, outbox: Outbox | None
) -> AsyncIterator[FastAPI]:
    models = replace(
        models, review=models.review and FairQueue(models.review, settings.review_slots)
    )
    rules = models.bundle.rules(settings.strategy, settings.lookahead)
    judge = models.judge(rules, settings.mode, settings.stage_timeout)
    stages_work = Readiness(lambda _: judge)

    async def ready() -> bool:
        return not models.worker.stalled(settings.stall_timeout) and await stages_work()

    async with open_fusion(settings, lambda _: judge, outbox) as fusion:
        yield create_app(settings, judge.policy.model, tracing.streaming("fusion", fusion), ready)


async def _serve(settings: Settings) -> None:
    bundle = open_bundle(settings.bundle)
    dtype = bundle.calibration(settings.strategy).dtype
    with bind(settings.host, settings.port, settings.client_timeout) as listener:
        async with open_outbox(settings) as outbox:
            model = bundle.manifest.generator.name
            _log.info("Loading %s with the bundle %s.", model, bundle.manifest.name)
            async with (
                load_models(settings, bundle, dtype, live=True) as models,
                embedded_app(settings, models, outbox) as app,
            ):
                await serve_until_stopped(app, listener, settings)
