"""Decisions through the outbox into a real broker, beside the same records sent bare."""

import asyncio
import tempfile
import time
import uuid
from pathlib import Path

from kafka import KafkaProducer

from benchmarks.figures import Figure, alternating, ratios
from sluicegate.runtime.kafka.records import to_record
from sluicegate.runtime.kafka.topics import create_topics, name_of
from sluicegate.runtime.lifecycle import settle
from sluicegate.runtime.settings import Settings
from sluicegate.v1.decision_pb2 import Decision
from sluicegate_fusion.wiring import open_outbox
from tools.broker import Broker

DECISIONS, STREAMS = 10_000, 250


async def _through_outbox(settings: Settings, decisions: list[Decision]) -> None:
    async def stream(own: list[Decision]) -> None:
        for decision in own:
            await outbox.admit(decision)
            await outbox.decide(decision)

    async with open_outbox(settings) as outbox:
        await asyncio.gather(*(stream(decisions[n::STREAMS]) for n in range(STREAMS)))
        while await outbox.read(after=0):  # noqa: ASYNC110
            await asyncio.sleep(0.05)


async def _bare(settings: Settings, decisions: list[Decision]) -> None:
    producer = KafkaProducer(bootstrap_servers=settings.kafka, linger_ms=2, batch_size=2**17)
    for decision in decisions:
        record = to_record(decision, name_of("decisions", settings), "protobuf")
        headers = [(name, value.encode()) for name, value in record.headers.items()]
        producer.send(record.topic, record.value, record.key, headers)
    producer.close()


def run(rounds: int) -> list[Figure]:
    systems, rates = {"outbox": _through_outbox, "bare": _bare}, {"outbox": [], "bare": []}
    with tempfile.TemporaryDirectory() as folder, Broker(Path(folder)) as broker:
        settings = Settings(kafka=broker.address, state_dir=Path(folder) / "state")
        create_topics(settings, lane=False)
        settle()  # As a service does. Earlier benchmarks may have imported torch.
        for round_ in range(rounds):
            decisions = [Decision(id=uuid.uuid4().hex, model="m" * 200) for _ in range(DECISIONS)]
            for name in alternating(list(systems), round_):
                began = time.perf_counter()
                asyncio.run(systems[name](settings, decisions))
                rates[name].append(DECISIONS / (time.perf_counter() - began))
    return [
        Figure(
            "decisions a second, through the outbox into Kafka", rates["outbox"], "at least 2,000"
        ),
        Figure("that over a bare producer", ratios(rates["outbox"], rates["bare"])),
    ]
