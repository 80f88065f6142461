"""Putting fusion together, for the embedded server and the service alike."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress

from sluicegate.chat import DEFAULT_TENANT
from sluicegate.errors import StageError
from sluicegate.runtime.lifecycle import background
from sluicegate.runtime.settings import Settings
from sluicegate.runtime.stages import CaptureStage
from sluicegate_fusion import log
from sluicegate_fusion.judge import Judges
from sluicegate_fusion.outbox import Outbox
from sluicegate_fusion.seats import Seats
from sluicegate_fusion.stage import Fusion


@asynccontextmanager
async def open_outbox(settings: Settings) -> AsyncIterator[Outbox | None]:
    """With a broker it is a queue, and otherwise the log. Where the mode is `off` there is none."""
    if not settings.may_judge:
        yield None
        return
    outbox = Outbox(settings.state_dir, settings.retained_decisions, queue=bool(settings.kafka))
    try:
        log.note_broker(settings.state_dir, settings.kafka, settings.topic_prefix)
        if settings.kafka:
            async with _publishing(outbox, settings):
                yield outbox
        else:
            yield outbox
    finally:
        await outbox.close()


@asynccontextmanager
async def _publishing(outbox: Outbox, settings: Settings) -> AsyncIterator[None]:
    from sluicegate.runtime.kafka.sender import Sender  # Slow to import, and often not needed.
    from sluicegate_fusion.publisher import Publisher

    async with aclosing(Sender(settings)) as sender:
        publisher = Publisher(outbox, sender, settings)
        async with background(publisher.run()):
            yield
        # What is left stays in the outbox for the next start.
        with suppress(TimeoutError, StageError):
            await asyncio.wait_for(publisher.catch_up(), settings.outbox_timeout)


def seats_of(settings: Settings) -> Seats:
    own = {name: each.streams for name, each in settings.file.tenants.items() if each.streams}
    if settings.file.tenants.keys() - {DEFAULT_TENANT}:
        own.setdefault(DEFAULT_TENANT, settings.tenant_streams)
    return Seats(settings.max_streams, settings.tenant_streams, own)


@asynccontextmanager
async def open_fusion(
    settings: Settings,
    judges: Judges,
    outbox: Outbox | None,
    seats: Seats,
    console: CaptureStage | None,
) -> AsyncIterator[Fusion]:
    fusion = Fusion(judges, outbox, seats, settings.audit_rate, settings.file, console)
    try:
        yield fusion
    finally:
        await fusion.drain()
