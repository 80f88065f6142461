"""The topics, and creating them."""

from contextlib import closing, suppress
from typing import Literal, get_args

from kafka import KafkaAdminClient
from kafka.errors import TopicAlreadyExistsError

from sluicegate.errors import BrokerError
from sluicegate.runtime.kafka.connection import arguments, reaching
from sluicegate.runtime.kafka.settings import KafkaSettings

Topic = Literal[
    "decisions", "submitted", "generated", "scored", "escalated", "reviewed", "dead-letters"
]

MAX_RECORD_BYTES = 8 * 2**20
"""Of what the lane writes. Its topics allow a little more, for a record's headers."""
_HOUR_MS = 3_600_000


def name_of(topic: Topic, settings: KafkaSettings) -> str:
    return f"{settings.topic_prefix}.{topic}.v1"


def _configs(topic: Topic) -> dict[str, str]:
    """The lane's topics hold text. Only closed segments expire, so those are short too."""
    if topic == "decisions":
        return {"retention.ms": str(7 * 24 * _HOUR_MS)}
    return {
        "retention.ms": str(24 * _HOUR_MS),
        "segment.ms": str(_HOUR_MS),
        "max.message.bytes": str(MAX_RECORD_BYTES + 2**20),
    }


def require_topic(topic: Topic, settings: KafkaSettings) -> None:
    with reaching(settings), closing(KafkaAdminClient(**arguments(settings))) as admin:
        if (name := name_of(topic, settings)) not in admin.list_topics():
            flag = "" if topic == "decisions" else " --lane"
            raise BrokerError(f"Kafka has no topic {name}. Run `sluicegate topics{flag}`.")


def create_topics(
    settings: KafkaSettings, *, lane: bool, partitions: int = 6, replicas: int | None = None
) -> dict[str, bool]:
    """Whether each topic is new. One that exists is left as it is."""
    topics: tuple[Topic, ...] = get_args(Topic) if lane else ("decisions",)
    created = dict.fromkeys((name_of(topic, settings) for topic in topics), False)
    shape = {"num_partitions": partitions, "replication_factor": replicas or -1}
    with reaching(settings), closing(KafkaAdminClient(**arguments(settings))) as admin:
        existing = admin.list_topics()
        for topic, name in zip(topics, created, strict=True):
            if name not in existing:
                with suppress(TopicAlreadyExistsError):
                    admin.create_topics({name: {**shape, "configs": _configs(topic)}})
                    created[name] = True
        admin.wait_for_topics(list(created))
    return created
