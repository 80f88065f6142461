"""Reading decisions from Kafka."""

import logging
from collections.abc import Generator
from contextlib import closing, suppress

from google.protobuf.json_format import ParseError
from google.protobuf.message import DecodeError
from kafka import KafkaConsumer, TopicPartition
from kafka.errors import CommitFailedError, KafkaTimeoutError, RebalanceInProgressError

from sluicegate.runtime.kafka.connection import WAIT_MS, open_consumer, reaching
from sluicegate.runtime.kafka.records import DECISION_TYPE, Record, to_decision
from sluicegate.runtime.kafka.settings import KafkaSettings
from sluicegate.runtime.kafka.topics import name_of, require_topic
from sluicegate.v1.decision_pb2 import Decision

_log = logging.getLogger(__name__)

_POLL_MS = 500


def subscribe(
    kafka: str | KafkaSettings | None = None,
    *,
    group: str | None = None,
    follow: bool = True,
    since: float | None = None,
) -> Generator[Decision]:
    """Yields decisions, at least once each, inside the trace of their exchange.

    `kafka` is the broker's address. What it leaves open comes from SLUICEGATE_KAFKA*. Readers in
    one `group` share the decisions and resume where the group stopped; a decision counts as read
    once the loop has come back for another. With no group it starts at the oldest decision,
    or at the first that reached the broker after the Unix time `since`.
    Without `follow` it stops at those that were there when it began.
    """
    if not isinstance(kafka, KafkaSettings):
        kafka = KafkaSettings(kafka=kafka) if kafka else KafkaSettings()
    require_topic("decisions", kafka)
    topic = name_of("decisions", kafka)
    with reaching(kafka), closing(open_consumer(kafka, group)) as consumer:
        partitions = [TopicPartition(topic, n) for n in consumer.partitions_for_topic(topic) or ()]
        if group:
            consumer.subscribe([topic])
        else:
            consumer.assign(partitions)
            if since is not None:
                _seek(consumer, partitions, since)
        ends = None if follow else consumer.end_offsets(partitions, WAIT_MS)
        while ends is None or not _caught_up(consumer, ends):
            batches = consumer.poll(_POLL_MS, max_records=100)
            for record in (record for batch in batches.values() for record in batch):
                yield from _traced(Record.read(record))
            if group and batches:
                # What is not committed now is committed with the next batch, or read again.
                with suppress(CommitFailedError, RebalanceInProgressError, KafkaTimeoutError):
                    consumer.commit(timeout_ms=WAIT_MS)


def _seek(consumer: KafkaConsumer, partitions: list[TopicPartition], since: float) -> None:
    ends = consumer.end_offsets(partitions, WAIT_MS)
    times = dict.fromkeys(partitions, max(0, int(since * 1000)))
    for partition, found in consumer.offsets_for_times(times, WAIT_MS).items():
        consumer.seek(partition, found.offset if found else ends[partition])


def _caught_up(consumer: KafkaConsumer, ends: dict[TopicPartition, int]) -> bool:
    own = consumer.assignment()
    return bool(own) and all((consumer.position(p, WAIT_MS) or 0) >= ends.get(p, 0) for p in own)


def _traced(record: Record) -> Generator[Decision]:
    decision = None
    if record.headers.get("ce_type") == DECISION_TYPE:
        with suppress(DecodeError, ParseError, UnicodeError):
            decision = to_decision(record)
    if decision is None:
        _log.warning("Skipped %s, which is not a decision.", record.origin)
        return
    with record.processing():
        yield decision
