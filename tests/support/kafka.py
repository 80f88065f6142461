"""The session's broker, with SCRAM and OAUTHBEARER over TLS, and reading and writing its topics."""

import asyncio
import itertools
import uuid
from contextlib import closing

import trustme
from cryptography.hazmat.primitives import serialization
from kafka import KafkaProducer, TopicPartition

from sluicegate.runtime.kafka.connection import arguments, open_consumer
from sluicegate.runtime.kafka.records import Record, to_decision
from sluicegate.runtime.kafka.settings import KafkaSettings
from sluicegate.runtime.kafka.topics import name_of
from tools.broker import Broker

USER, PASSWORD = "reader", "correct-horse"
_CODECS = itertools.cycle(["zstd", "lz4", "snappy", "gzip"])
_MODULES = "org.apache.kafka.common.security"
_SECURE = f"""
ssl.keystore.type=PEM
sasl.enabled.mechanisms=SCRAM-SHA-512,OAUTHBEARER
listener.name.secure.scram-sha-512.sasl.jaas.config={_MODULES}.scram.ScramLoginModule required;
listener.name.secure.oauthbearer.sasl.jaas.config={_MODULES}.oauthbearer.OAuthBearerLoginModule \
required unsecuredLoginStringClaim_sub="broker";
"""


def secure_broker(folder):
    authority = trustme.CA()
    leaf = authority.issue_cert("127.0.0.1")
    key = serialization.load_pem_private_key(leaf.private_key_pem.bytes(), None).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (folder / "broker.pem").write_bytes(key + leaf.cert_chain_pems[0].bytes())
    authority.cert_pem.write_to_path(folder / "ca.crt")
    broker = Broker(
        folder,
        secure=f"{_SECURE}ssl.keystore.location={folder / 'broker.pem'}",
        format_flags=["--add-scram", f"SCRAM-SHA-512=[name={USER},password={PASSWORD}]"],
    )
    broker.ca_file = folder / "ca.crt"
    return broker


class Topics:
    """One test's own set of topics."""

    def __init__(self, broker):
        self.names = {"kafka": broker.address, "topic_prefix": uuid.uuid4().hex[:8]}
        self.settings = KafkaSettings(**self.names)

    async def write(self, topic, *values):
        name = name_of(topic, self.settings)
        await asyncio.to_thread(self._write, name, values)

    def _write(self, name, values):
        """As other people's producers do: without keys, and compressed."""
        options = {"compression_type": next(_CODECS), "max_request_size": 2**23}
        with closing(KafkaProducer(**arguments(self.settings), **options)) as producer:
            for receipt in [producer.send(name, value) for value in values]:
                receipt.get(60)

    async def read(self, topic):
        return await asyncio.to_thread(self._read, name_of(topic, self.settings))

    async def decisions(self, until=lambda _: True):
        """Every decision in the topic, once `until` holds for them."""
        async with asyncio.timeout(600):
            while not until(found := [*map(to_decision, await self.read("decisions"))]):  # noqa: ASYNC110
                await asyncio.sleep(1)
        return found

    def _read(self, name):
        records = []
        with closing(open_consumer(self.settings, None)) as consumer:
            partitions = [TopicPartition(name, n) for n in consumer.partitions_for_topic(name)]
            consumer.assign(partitions)
            ends = consumer.end_offsets(partitions)
            while any(consumer.position(each) < ends[each] for each in partitions):
                records += [each for batch in consumer.poll(200).values() for each in batch]
        return [Record.read(each) for each in records]
