"""Asking fusion for its rulings on finished text."""

import asyncio
from collections.abc import Sequence
from contextlib import aclosing

from sluicegate.errors import StageError
from sluicegate.runtime.stages import ReleaseStage
from sluicegate.v1.exchange_pb2 import Exchange
from sluicegate.v1.frames_pb2 import Ruling


async def rulings(
    fusion: ReleaseStage, exchanges: Sequence[Exchange], at_once: int
) -> list[Ruling | None]:
    """There is none where the mode is `off`, or where a stage fails in `shadow`."""
    slots = asyncio.Semaphore(at_once)

    async def ask(exchange: Exchange) -> Ruling | None:
        async with slots, aclosing(fusion(exchange)) as releases:
            async for release in releases:
                if release.HasField("finish"):
                    return release.finish.ruling if release.finish.HasField("ruling") else None
        raise StageError("Fusion stopped without its finish.")

    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(ask(exchange)) for exchange in exchanges]
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    return [task.result() for task in tasks]
