"""Writing records, and knowing that the broker has them."""

import asyncio
import logging
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from functools import partial

from kafka import KafkaProducer

from sluicegate.errors import BrokerError
from sluicegate.runtime.kafka.connection import WAIT_MS, arguments, reaching
from sluicegate.runtime.kafka.records import Record
from sluicegate.runtime.kafka.settings import KafkaSettings
from sluicegate.runtime.kafka.thread import ClientThread
from sluicegate.runtime.kafka.topics import MAX_RECORD_BYTES

_log = logging.getLogger(__name__)


class Sender:
    """The producer's memory has no bound of its own, so callers bound what they have in flight."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._thread = ClientThread(settings)
        self._producer: KafkaProducer | None = None

    async def send(self, records: Sequence[Record]) -> None:
        """Raises `BrokerError` unless all are acknowledged. Some may have been written anyway."""
        producer, receipts = await self._thread.call(partial(self._enqueue, records))
        failures = await asyncio.gather(*map(asyncio.wrap_future, receipts))
        if failure := next(filter(None, failures), None):
            await self._thread.call(partial(self._discard, producer))
            with reaching(self._settings):
                raise failure

    async def deliver(self, records: Sequence[Record]) -> None:
        """Keeps trying for as long as it takes."""
        while True:
            try:
                return await self.send(records)
            except BrokerError as error:
                _log.warning("%s Trying again.", error)
                await asyncio.sleep(1)

    async def aclose(self) -> None:
        await self._thread.call(lambda: self._discard(self._producer))

    def _enqueue(
        self, records: Sequence[Record]
    ) -> tuple[KafkaProducer, list[Future[Exception | None]]]:
        producer = self._producer = self._producer or KafkaProducer(
            **arguments(self._settings),
            allow_auto_create_topics=False,
            max_block_ms=WAIT_MS,
            request_timeout_ms=WAIT_MS,
            delivery_timeout_ms=2 * WAIT_MS,
            max_request_size=MAX_RECORD_BYTES + 2**19,
            batch_size=2**17,
            linger_ms=2,
            metrics_enabled=False,
        )
        try:
            return producer, [_send(producer, record) for record in records]
        except Exception:
            self._discard(producer)
            raise

    def _discard(self, producer: KafkaProducer | None) -> None:
        """After some failures an idempotent producer refuses everything, so none is used again."""
        current = self._producer
        if current is not None and id(current) == id(producer):
            self._producer = None
            # With a timeout `close` raises and leaves it open. What it still holds soon expires.
            threading.Thread(target=current.close, daemon=True).start()


def _send(producer: KafkaProducer, record: Record) -> Future[Exception | None]:
    receipt: Future[Exception | None] = Future()
    receipt.set_running_or_notify_cancel()
    headers = [(name, value.encode()) for name, value in record.headers.items()]
    sent = producer.send(record.topic, record.value, record.key, headers)
    sent.add_callback(lambda _: receipt.set_result(None)).add_errback(receipt.set_result)
    return receipt
