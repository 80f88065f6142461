"""Working through a topic as a member of a group. An offset is committed only after its work."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import partial

from kafka import KafkaConsumer, OffsetAndMetadata, TopicPartition
from kafka.consumer.fetcher import ConsumerRecord
from kafka.errors import CommitFailedError, RebalanceInProgressError

from sluicegate.errors import BrokerError
from sluicegate.runtime import metrics
from sluicegate.runtime.failures import explain
from sluicegate.runtime.kafka.connection import WAIT_MS, open_consumer
from sluicegate.runtime.kafka.records import Record
from sluicegate.runtime.kafka.settings import KafkaSettings
from sluicegate.runtime.kafka.thread import ClientThread

_log = logging.getLogger(__name__)

_IN_FLIGHT = 32
_BUSY_POLL_MS, _IDLE_POLL_MS = 50, 1000

Handler = Callable[[Record], Coroutine[None, None, None]]


class GroupConsumer:
    """It keeps polling while work runs, so slow work cannot get it thrown out of its group."""

    def __init__(self, settings: KafkaSettings, topic: str, handle: Handler) -> None:
        self._settings = settings
        self._topic = topic
        self._handle = handle
        self._thread = ClientThread(settings)
        self._consumer: KafkaConsumer | None = None
        self._running: deque[tuple[ConsumerRecord, asyncio.Task[None]]] = deque()

    async def run(self) -> None:
        try:
            while True:
                try:
                    await self._turn()
                except Exception as error:
                    # Live answers share this process, and must outlast anything on the topic.
                    _log.warning("%s Trying again.", explain(f"Reading {self._topic}", error))
                    await self._leave()
                    await asyncio.sleep(1)
        finally:
            await self._leave()

    async def _turn(self) -> None:
        if len(self._running) >= _IN_FLIGHT:
            await asyncio.wait([self._running[0][1]], timeout=1)
        finished = self._finished()
        if self._running and self._running[0][1].done():
            self._running[0][1].result()
        for record in await self._thread.call(partial(self._poll, finished, len(self._running))):
            self._running.append((record, asyncio.create_task(self._handle(Record.read(record)))))

    def _finished(self) -> dict[TopicPartition, OffsetAndMetadata]:
        offsets = {}
        while self._running and self._running[0][1].done() and not self._running[0][1].exception():
            record, _ = self._running.popleft()
            position = OffsetAndMetadata(record.offset + 1, "", -1)
            offsets[TopicPartition(record.topic, record.partition)] = position
        return offsets

    def _poll(
        self, finished: dict[TopicPartition, OffsetAndMetadata], running: int
    ) -> list[ConsumerRecord]:
        if self._consumer is None:
            self._consumer = open_consumer(self._settings, group=self._topic)
            self._consumer.subscribe([self._topic])
        consumer, room = self._consumer, _IN_FLIGHT - running
        self._commit(finished)
        own = consumer.assignment()
        (consumer.resume if room > 0 else consumer.pause)(*own)
        unread = sum(
            max(0, end - (consumer.position(each, timeout_ms=WAIT_MS) or 0))
            for each in own
            if (end := consumer.highwater(each)) is not None
        )
        metrics.CONSUMER_LAG.labels(self._topic).set(unread + running)
        batches = consumer.poll(_BUSY_POLL_MS if running else _IDLE_POLL_MS, max(1, room))
        return [record for batch in batches.values() for record in batch]

    def _commit(self, finished: dict[TopicPartition, OffsetAndMetadata]) -> None:
        """What a rebalance keeps from being committed is read again, which costs only time."""
        own = self._consumer.assignment() if self._consumer else ()
        offsets = {partition: at for partition, at in finished.items() if partition in own}
        if self._consumer and offsets:
            with suppress(CommitFailedError, RebalanceInProgressError):
                self._consumer.commit(offsets, timeout_ms=WAIT_MS)

    async def _leave(self) -> None:
        finished, unfinished = self._finished(), [task for _, task in self._running]
        self._running.clear()
        for task in unfinished:
            task.cancel()
        await asyncio.gather(*unfinished, return_exceptions=True)
        for step in (partial(self._commit, finished), self._close):
            with suppress(BrokerError):
                await self._thread.call(step)

    def _close(self) -> None:
        consumer, self._consumer = self._consumer, None
        if consumer:
            consumer.close(autocommit=False, timeout_ms=2000)
