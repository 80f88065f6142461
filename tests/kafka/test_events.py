"""Decisions on a real broker, as subscribers see them."""

import asyncio
import base64
import json
import re
import subprocess
import sys
import time
from contextlib import aclosing, closing
from itertools import islice
from pathlib import Path
from typing import get_args

import pytest
import yaml
from cloudevents.core.bindings.kafka import KafkaMessage, from_binary
from cloudevents.core.formats.json import JSONFormat

from sluicegate.client import Decision, KafkaSettings, subscribe
from sluicegate.errors import BrokerError, OverloadedError
from sluicegate.runtime.kafka import connection
from sluicegate.runtime.kafka.records import to_record
from sluicegate.runtime.kafka.sender import Sender
from sluicegate.runtime.kafka.topics import Topic, create_topics, name_of
from sluicegate.runtime.settings import Settings
from sluicegate_fusion.log import read_decisions
from sluicegate_fusion.wiring import open_outbox
from tests.support.collector import answering
from tests.support.command import sluicegate
from tests.support.kafka import PASSWORD, USER, Topics
from tests.support.live import assistant, eventually, user
from tests.support.stack import environment

pytestmark = pytest.mark.anyio

ROOT = Path(__file__).parents[2]
TRACEPARENT = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"


def blocked(name, **fields):
    facts = {"verdict": "VERDICT_BLOCK", "policy": "recipes", "source": "SOURCE_LIVE"}
    return Decision(id=name, time={"seconds": 10**9}, **facts, **fields)


async def publish(settings, *decisions, form="protobuf"):
    create_topics(settings, lane=False, partitions=1)
    async with aclosing(Sender(settings)) as sender:
        await sender.send([to_record(d, name_of("decisions", settings), form) for d in decisions])


@pytest.fixture
def topics(broker):
    return Topics(broker)


@pytest.mark.parametrize("form", ["protobuf", "json"])
async def test_a_decision_is_a_cloud_event_keyed_by_account(topics, form):
    decision = blocked(
        "one", tenant="a/b", account="ü-7", trace={"traceparent": TRACEPARENT}, blocked_at=0
    )
    await publish(topics.settings, decision, form=form)
    await topics.write("decisions", b"someone else's record")
    record, _ = await topics.read("decisions")
    headers = {name: value.encode() for name, value in record.headers.items()}
    event = from_binary(KafkaMessage(headers, record.key, record.value), JSONFormat())
    assert (event.get_id(), event.get_source()) == ("one", "/sluicegate/live/a%2Fb")
    assert (event.get_time().year, record.key.decode()) == (2001, "ü-7")
    assert event.get_extension("traceparent") == record.headers["traceparent"] == TRACEPARENT
    assert list(subscribe(topics.settings, follow=False)) == [decision]


async def test_a_group_resumes_without_losing_what_it_had_not_finished(topics):
    await publish(topics.settings, *(blocked(str(n)) for n in range(250)))
    with closing(subscribe(topics.settings, group=topics.settings.topic_prefix)) as decisions:
        assert len(list(islice(decisions, 150))) == 150
    rest = subscribe(topics.settings, group=topics.settings.topic_prefix, follow=False)
    first, *_, last = (int(each.id) for each in rest)
    assert 0 < first <= 149
    assert last == 249


def secure(broker, topics, **credentials):
    reach = {"kafka": broker.secure_address, "kafka_ca_file": broker.ca_file}
    return KafkaSettings(**topics.names | reach | credentials)


async def test_scram_over_tls_lets_in_only_the_right_password(broker, topics, monkeypatch):
    scram = {"kafka_sasl": "SCRAM-SHA-512", "kafka_username": USER, "kafka_password": PASSWORD}
    await publish(secure(broker, topics, **scram), blocked("one"))
    assert [each.id for each in subscribe(secure(broker, topics, **scram), follow=False)] == ["one"]
    monkeypatch.setattr(connection, "WAIT_MS", 1000)
    for wrong in ({"kafka_password": "wrong-horse"}, {"kafka_ca_file": None}):
        with pytest.raises(BrokerError) as refusal:
            next(subscribe(secure(broker, topics, **scram | wrong)))
        assert "horse" not in str(refusal.value)


@pytest.mark.parametrize("source", ["file", "endpoint"])
async def test_oauthbearer_takes_its_token_from(source, broker, topics, tmp_path):
    claims = [{"alg": "none"}, {"sub": USER, "iat": time.time() - 9, "exp": time.time() + 600}]
    parts = [base64.urlsafe_b64encode(json.dumps(each).encode()).rstrip(b"=") for each in claims]
    token = b".".join([*parts, b""]).decode()
    (tmp_path / "token").write_text(f"{token}\n")

    def grant(headers, body):
        assert base64.b64decode(headers["authorization"][6:]).decode() == f"{USER}:{PASSWORD}"
        assert body == b"grant_type=client_credentials"
        return json.dumps({"access_token": token, "expires_in": 600}).encode()

    with answering(grant) as url:
        endpoint = {"kafka_token_url": url, "kafka_username": USER, "kafka_password": PASSWORD}
        how = {"kafka_token_file": tmp_path / "token"} if source == "file" else endpoint
        await publish(secure(broker, topics, kafka_sasl="oauthbearer", **how), blocked("one"))
    assert [each.id for each in await topics.decisions()] == ["one"]


async def test_a_full_outbox_refuses_work_and_drops_nothing(topics, tmp_path, monkeypatch):
    monkeypatch.setattr("sluicegate.runtime.kafka.sender.WAIT_MS", 1000)
    settings = Settings(state_dir=tmp_path, retained_decisions=3, **topics.names)
    async with open_outbox(settings) as outbox:
        for name in "abcde":
            await outbox.decide(blocked(name))
        with pytest.raises(OverloadedError):
            await outbox.admit(blocked("f"))
        await asyncio.to_thread(create_topics, settings, lane=False, partitions=1)
        await eventually(lambda: not list(read_decisions(tmp_path)))
        await outbox.admit(blocked("g"))
    async with open_outbox(settings):
        pass
    assert [each.id for each in await topics.decisions()] == list("abcdeg")


async def test_submit_names_bad_lines_and_sends_the_rest(topics, tmp_path):
    row = {"messages": [user("Hi"), assistant("Hello")]}
    rows = [
        row,
        {},
        {**row, "id": 7, "tenant": "own"},
        {"messages": [user("x" * 2**20), *row["messages"]]},
    ]
    (file := tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, rows)))
    env = environment(**topics.names)
    assert "topics --lane" in sluicegate("submit", file, env=env, status=1).stderr
    created = sluicegate("topics", "--lane", "--partitions", 1, env=env).stdout
    assert created.count("created") == len(get_args(Topic))
    errors = sluicegate("submit", file, "--tenant", "acme", env=env, status=1).stderr
    assert re.findall(r"line (\d)", errors) == ["2", "4"]
    sent = [json.loads(record.value) for record in await topics.read("submitted")]
    assert [(len(each["id"]), each["tenant"]) for each in sent] == [(32, "acme"), (1, "own")]


def test_the_asyncapi_file_describes_every_topic_and_header():
    document = yaml.safe_load((ROOT / "docs/asyncapi.yaml").read_text())
    addresses = {channel["address"] for channel in document["channels"].values()}
    assert addresses == {name_of(topic, KafkaSettings()) for topic in get_args(Topic)}
    trace = {"traceparent": TRACEPARENT, "tracestate": "a=b"}
    headers = document["components"]["schemas"]["cloudEvent"]["properties"]
    assert set(headers) == set(to_record(blocked("one", trace=trace), "", "json").headers)


@pytest.mark.parametrize(
    ("language", "build", "run"),
    [
        ("python", [], [sys.executable, "subscriber.py"]),
        ("go", [["go", "generate"], ["go", "build", "-o", "target/"]], ["target/subscriber"]),
        ("java", [["mvn", "-q", "-B", "package"]], ["java", "-cp", "target/*", "Subscriber"]),
    ],
    ids=["python", "go", "java"],
)
async def test_each_example_subscriber_reads_both_formats(broker, language, build, run):
    folder, settings = ROOT / "examples/subscribers" / language, KafkaSettings(kafka=broker.address)
    for command in build:
        await asyncio.to_thread(subprocess.run, command, cwd=folder, check=True)
    for form in ("protobuf", "json"):
        await publish(settings, blocked(f"{language}-{form}"), form=form)
    process = await asyncio.create_subprocess_exec(
        *run, broker.address, cwd=folder, stdout=subprocess.PIPE
    )
    wanted = {f"{language}-{form} VERDICT_BLOCK recipes\n" for form in ("protobuf", "json")}
    try:
        async with asyncio.timeout(90):
            while wanted:
                line = await process.stdout.readline()
                assert line, "the subscriber exited"
                wanted.discard(line.decode())
    finally:
        process.kill()
        await process.wait()
