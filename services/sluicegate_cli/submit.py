"""`sluicegate submit`."""

import asyncio
import hashlib
import logging
from collections.abc import Iterator
from contextlib import aclosing
from itertools import islice
from pathlib import Path

from sluicegate.errors import DataError
from sluicegate.exchange_file import BadLine, read_lines
from sluicegate.runtime.kafka.records import Record
from sluicegate.runtime.kafka.sender import Sender
from sluicegate.runtime.kafka.settings import KafkaSettings
from sluicegate.runtime.kafka.topics import name_of, require_topic
from sluicegate.submission import MAX_SUBMISSION_BYTES, Submission

_log = logging.getLogger(__name__)

_BATCH = 256


def run(settings: KafkaSettings, file: Path, tenant: str | None) -> None:
    require_topic("submitted", settings)
    topic, skipped = name_of("submitted", settings), []

    def records() -> Iterator[Record]:
        for line in read_lines(file, Submission):
            if isinstance(line, BadLine):
                cause = line.cause
            elif len((record := _record(line.row, topic, tenant)).value) > MAX_SUBMISSION_BYTES:
                cause = f"over the limit of {MAX_SUBMISSION_BYTES:,} bytes"
            else:
                yield record
                continue
            skipped.append(line.number)
            _log.error("%s, line %d: %s", file, line.number, cause)

    sent = asyncio.run(_send(settings, records()))
    _log.info("Submitted %d exchanges to %s.", sent, topic)
    if skipped:
        raise DataError(f"{len(skipped)} lines were left out. Each is named above.")
    if not sent:
        raise DataError(f"{file} holds no exchanges.")


def _record(row: Submission, topic: str, tenant: str | None) -> Record:
    """A row without an id is named after its content, so submitting a file again adds nothing."""
    row.tenant = row.tenant or tenant
    row.id = row.id or hashlib.sha256(row.model_dump_json().encode()).hexdigest()[:32]
    return Record(topic, row.id.encode(), row.model_dump_json(exclude_none=True).encode())


async def _send(settings: KafkaSettings, records: Iterator[Record]) -> int:
    sent = 0
    async with aclosing(Sender(settings)) as sender:
        while batch := list(islice(records, _BATCH)):
            await sender.send(batch)
            sent += len(batch)
    return sent
