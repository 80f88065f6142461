"""Moving decisions from the outbox to Kafka. A row is deleted once the broker has it."""

import asyncio
import time
from contextlib import suppress

from sluicegate.errors import StageError
from sluicegate.runtime import metrics
from sluicegate.runtime.kafka.records import to_record
from sluicegate.runtime.kafka.sender import Sender
from sluicegate.runtime.kafka.settings import KafkaSettings
from sluicegate.runtime.kafka.topics import name_of
from sluicegate_fusion.outbox import Outbox

_RETRY_SECONDS = 1


class Publisher:
    def __init__(self, outbox: Outbox, sender: Sender, settings: KafkaSettings) -> None:
        self._outbox = outbox
        self._sender = sender
        self._topic = name_of("decisions", settings)
        self._format = settings.event_format
        self._oldest: float | None = None
        # Apart, so that a disk too full for a delete does not have the same rows sent for ever.
        self._published = self._deleted = 0
        metrics.OUTBOX_AGE.set_function(lambda: time.time() - self._oldest if self._oldest else 0)

    async def run(self) -> None:
        while True:
            self._outbox.changed.clear()
            try:
                await self.catch_up()
            except StageError:
                await asyncio.sleep(_RETRY_SECONDS)
            else:
                await self._outbox.changed.wait()

    async def catch_up(self) -> None:
        while rows := await self._outbox.read(after=self._published):
            self._oldest = rows[0][1].time.ToMilliseconds() / 1000
            await self._sender.deliver([to_record(d, self._topic, self._format) for _, d in rows])
            self._published, self._oldest = rows[-1][0], None
            with suppress(StageError):
                await self._delete()
        await self._delete()

    async def _delete(self) -> None:
        if self._deleted < self._published:
            await self._outbox.delete(through=self._published)
            self._deleted = self._published
