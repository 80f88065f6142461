"""Putting the console together, for the embedded server and the service alike."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing

from sluicegate.errors import StageError
from sluicegate.runtime.lifecycle import background
from sluicegate.runtime.settings import Settings
from sluicegate.runtime.stages import CaptureStage
from sluicegate.v1.capture_pb2 import Capture, Kept
from sluicegate_console.store import Store

_log = logging.getLogger(__name__)

_EXPIRY_SECONDS = 60


@asynccontextmanager
async def open_store(settings: Settings) -> AsyncIterator[Store]:
    async def keep_expiring() -> None:
        while True:
            try:
                await asyncio.to_thread(store.expire)
            except StageError as error:
                _log.error("%s", error)
            await asyncio.sleep(_EXPIRY_SECONDS)

    with closing(Store(settings.state_dir, settings.file.capture_days)) as store:
        async with background(keep_expiring()):
            yield store


def keeping(store: Store) -> CaptureStage:
    async def keep(capture: Capture) -> Kept:
        await asyncio.to_thread(store.keep, capture)
        return Kept()

    return keep
