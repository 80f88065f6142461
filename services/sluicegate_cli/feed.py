"""Following decisions from Kafka or the local log, for the cooldown and the console."""

import asyncio
import logging
import queue
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager

from sluicegate.errors import SluicegateError
from sluicegate.runtime.failures import explain
from sluicegate.runtime.lifecycle import background
from sluicegate.runtime.settings import Settings
from sluicegate.v1.decision_pb2 import Decision
from sluicegate_fusion.log import read_decisions

_log = logging.getLogger(__name__)

_BATCH = 500
_GATHER_SECONDS = 0.02
_RETRY_SECONDS = 1


@asynccontextmanager
async def following(
    settings: Settings, seconds: float, take: Callable[[Sequence[Decision]], None]
) -> AsyncIterator[None]:
    """Calls `take` in a thread, beginning with the decisions of the last `seconds`.

    After a failure it begins there again, so `take` must bear repeats.
    """
    elsewhere = any(model.fusion for model in settings.file.models.values()) or not all(
        address.startswith("unix:") for address in settings.fusion_address
    )
    if elsewhere and not settings.kafka:
        raise SluicegateError(
            "The cooldown and the console read decisions, and those of a fusion elsewhere come "
            "only through a broker. Give --kafka."
        )
    arrived: queue.Queue[Decision] = queue.Queue(4 * _BATCH)
    stopped = threading.Event()

    def read() -> None:
        while not stopped.is_set():
            try:
                for decision in _source(settings, time.time() - seconds, stopped):
                    arrived.put(decision)
                    if stopped.is_set():
                        return
            except Exception as error:
                _log.warning("%s Trying again.", explain("Reading decisions", error))
                stopped.wait(_RETRY_SECONDS)

    async def hand_over() -> None:
        while True:
            if size := min(arrived.qsize(), _BATCH):
                await asyncio.to_thread(take, [arrived.get() for _ in range(size)])
            await asyncio.sleep(0 if size == _BATCH else _GATHER_SECONDS)

    threading.Thread(target=read, name="sluicegate-feed", daemon=True).start()
    try:
        async with background(hand_over()):
            yield
    finally:
        stopped.set()


def _source(settings: Settings, since: float, stopped: threading.Event) -> Iterator[Decision]:
    if not settings.kafka:
        return read_decisions(settings.state_dir, follow=True, since=since, stop=stopped)
    from sluicegate.client import subscribe  # Slow to import, and often not needed.

    return subscribe(settings, since=since)
