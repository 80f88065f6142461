"""A record, and a decision as one: a CloudEvent in binary mode."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import UTC
from typing import Literal, Self
from urllib.parse import quote

from cloudevents.core.bindings.kafka import to_binary
from cloudevents.core.formats.json import JSONFormat
from cloudevents.core.v1.event import CloudEvent
from google.protobuf import json_format
from kafka.consumer.fetcher import ConsumerRecord
from opentelemetry.trace import Span, SpanKind

from sluicegate.lines import word
from sluicegate.runtime import tracing
from sluicegate.v1.decision_pb2 import Decision, Source

DECISION_TYPE = "sluicegate.v1.Decision"


@dataclass(frozen=True)
class Record:
    topic: str
    key: bytes | None
    value: bytes
    headers: Mapping[str, str] = field(default_factory=dict)
    origin: str = ""
    """The topic, partition and offset of a record that was read."""

    @classmethod
    def read(cls, record: ConsumerRecord) -> Self:
        headers = {name: (value or b"").decode(errors="replace") for name, value in record.headers}
        origin = f"{record.topic}-{record.partition}@{record.offset}"
        return cls(record.topic, record.key, record.value or b"", headers, origin)

    def processing(self) -> AbstractContextManager[Span]:
        """A span for the work on this record, in the trace that it came with."""
        about = {"messaging.system": "kafka", "messaging.destination.name": self.topic}
        parent = tracing.parent_in(self.headers)
        return tracing.during(
            tracing.start(f"process {self.topic}", SpanKind.CONSUMER, parent, about)
        )


def to_record(decision: Decision, topic: str, form: Literal["protobuf", "json"]) -> Record:
    """Keyed by account, so that one account's decisions stay in order."""
    # The source and the id name an event, and two tenants may well submit the same id.
    source = f"/sluicegate/{word(Source, decision.source)}/{quote(decision.tenant, safe='')}"
    source += f"/choices/{decision.choice}" if decision.choice else ""
    attributes = {
        "id": decision.id,
        "type": DECISION_TYPE,
        "source": source,
        "time": decision.time.ToDatetime(UTC),
        "datacontenttype": f"application/{form}",
        **decision.trace,
    }
    if form == "json":
        data = json_format.MessageToJson(decision, indent=None).encode()
    else:
        data = decision.SerializeToString()
    # The format passes bytes through as they are.
    message = to_binary(CloudEvent(attributes, data), JSONFormat())
    headers = {name: value.decode() for name, value in message.headers.items()}
    key = (decision.account or decision.id).encode()
    return Record(topic, key, message.value, {**headers, **decision.trace})


def to_decision(record: Record) -> Decision:
    if record.headers.get("content-type") == "application/json":
        return json_format.Parse(record.value, Decision(), ignore_unknown_fields=True)
    return Decision.FromString(record.value)
