"""One step of the event lane: a dossier in from one topic, and on to the next.

A step that cannot judge a record copies it to the dead-letter topic, and passes on a dossier with
only its ids and the cause, which fusion turns into an `error` decision.
"""

import asyncio
import hashlib
import itertools
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

from google.protobuf.message import DecodeError

from sluicegate.chat import MAX_ID_CHARACTERS, ids_fit
from sluicegate.errors import DataError, RefusedError, SluicegateError, UnavailableError
from sluicegate.exchange_file import BadLine, parse_line
from sluicegate.runtime import metrics, tracing
from sluicegate.runtime.failures import explain
from sluicegate.runtime.kafka.consumer import GroupConsumer
from sluicegate.runtime.kafka.records import Record
from sluicegate.runtime.kafka.sender import Sender
from sluicegate.runtime.kafka.settings import KafkaSettings
from sluicegate.runtime.kafka.topics import MAX_RECORD_BYTES, Topic, name_of
from sluicegate.submission import MAX_SUBMISSION_BYTES, Submission
from sluicegate.v1.exchange_pb2 import Exchange, Message
from sluicegate.v1.lane_pb2 import Dossier

_log = logging.getLogger(__name__)

_ATTEMPTS = 3
_CAUSE_CHARACTERS = 1000
_RETRY_SECONDS = 1.0

Result = TypeVar("Result")
Work = Callable[[Dossier], Awaitable[Dossier | None]]
Fail = Callable[[Dossier], Awaitable[None]]


async def patiently(call: Callable[[], Awaitable[Result]]) -> Result:
    """Waits out a stage that is away, since an error now and a verdict later would be two."""
    while True:
        try:
            return await call()
        except UnavailableError as error:
            _log.debug("%s Trying again.", error)
            await asyncio.sleep(_RETRY_SECONDS)


@dataclass(frozen=True)
class Step:
    settings: KafkaSettings
    sender: Sender
    source: Topic
    target: Topic
    work: Work
    """Returns the dossier with this step's findings, or None if it has decided the exchange."""
    fail: Fail | None = None
    """Decides a dossier that holds an error. Without it such a dossier is passed on."""

    async def run(self) -> None:
        await GroupConsumer(self.settings, name_of(self.source, self.settings), self._handle).run()

    async def _handle(self, record: Record) -> None:
        with record.processing():
            dossier, cause = self._open(record)
            if not cause and not dossier.error:
                try:
                    if onward := await self._attempt(dossier):
                        await self._pass_on(onward)
                    return
                except SluicegateError as error:
                    cause = str(error)[:_CAUSE_CHARACTERS]
            if cause:
                await self._bury(record, cause)
                dossier = _failed(dossier, record, cause)
            await (self.fail or self._pass_on)(dossier)

    def _open(self, record: Record) -> tuple[Dossier, str]:
        """The dossier, as far as it can be read, and what is wrong with it."""
        if self.source == "submitted":
            return _submitted(record)
        try:
            dossier = Dossier.FromString(record.value)
        except DecodeError:
            dossier = Dossier()
        exchange, dossier.error = dossier.exchange, dossier.error[:_CAUSE_CHARACTERS]
        if exchange.id and ids_fit(exchange) and exchange.HasField("finished"):
            return dossier, ""
        return Dossier(), "The record is not a sluicegate.v1.Dossier."

    async def _attempt(self, dossier: Dossier) -> Dossier | None:
        """A failure can be a neighbour's in the same batch, so one is not enough."""
        stored = dossier.SerializeToString()
        for attempt in itertools.count(1):
            try:
                onward = await patiently(lambda: self.work(Dossier.FromString(stored)))
                break
            except Exception as error:
                if attempt == _ATTEMPTS or isinstance(error, RefusedError):
                    raise explain(f"The step after {self.source}", error) from None
            await asyncio.sleep(_RETRY_SECONDS)
        return onward

    async def _pass_on(self, dossier: Dossier) -> None:
        if (size := dossier.ByteSize()) > MAX_RECORD_BYTES:
            raise DataError(f"With its scores it has {size:,} bytes, over {MAX_RECORD_BYTES:,}.")
        topic, key = name_of(self.target, self.settings), dossier.exchange.id.encode()
        value = dossier.SerializeToString()
        await self.sender.deliver([Record(topic, key, value, tracing.headers())])

    async def _bury(self, record: Record, cause: str) -> None:
        _log.warning("%s cannot be judged: %s", record.origin, cause)
        headers = {"origin": record.origin, "cause": cause, **tracing.headers()}
        topic, value = name_of("dead-letters", self.settings), record.value[:MAX_RECORD_BYTES]
        await self.sender.deliver([Record(topic, None, value, headers)])
        metrics.DEAD_LETTERS.labels(record.topic).inc()


def _submitted(record: Record) -> tuple[Dossier, str]:
    dossier = Dossier(fingerprint=hashlib.sha256(record.value).digest())
    line = parse_line(1, record.value.decode("utf-8-sig", "surrogateescape"), Submission)
    if isinstance(line, BadLine):
        dossier.exchange.id = line.id if line.id and len(line.id) <= MAX_ID_CHARACTERS else ""
        return dossier, line.cause
    dossier.exchange.CopyFrom(line.row.to_exchange())
    if len(record.value) > MAX_SUBMISSION_BYTES:
        return dossier, f"The record is over the limit of {MAX_SUBMISSION_BYTES:,} bytes."
    dossier.exchange.id = dossier.exchange.id or record.origin
    return dossier, ""


def _failed(dossier: Dossier, record: Record, cause: str) -> Dossier:
    known = dossier.exchange
    exchange = Exchange(
        id=known.id or record.origin,
        tenant=known.tenant,
        account=known.account,
        request_id=known.request_id,
        finished=Message(),
    )
    return Dossier(exchange=exchange, error=cause, fingerprint=dossier.fingerprint)
