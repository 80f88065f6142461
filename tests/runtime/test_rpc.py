"""Real gRPC servers and channels on loopback, around stages that only count and wait."""

import asyncio
import socket
from collections import Counter
from contextlib import AsyncExitStack, aclosing, suppress

import grpc
import numpy as np
import pytest
import trustme
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

from sluicegate.errors import (
    OverloadedError,
    RefusedError,
    SluicegateError,
    StageError,
    UnavailableError,
)
from sluicegate.runtime.rpc import client, replicas
from sluicegate.runtime.rpc.methods import ANSWER, CLASSIFY, GENERATE
from sluicegate.runtime.rpc.server import Server
from sluicegate.runtime.settings import Settings
from sluicegate.v1.exchange_pb2 import Exchange
from sluicegate.v1.frames_pb2 import Frame, Release
from sluicegate.v1.review_pb2 import ReviewRequest, ReviewResponse
from tests.support.certificates import issue
from tests.support.heap import heap_bytes
from tests.support.live import eventually

pytestmark = pytest.mark.anyio


@pytest.fixture
async def stack(monkeypatch):
    monkeypatch.setattr(replicas, "LOOKUP_SECONDS", 0.2)
    async with AsyncExitStack() as stack:
        yield stack


async def ready():
    return True


def naming(name, gate=None):
    async def stage(_):
        yield Frame(bundle_digest=name)
        if gate:
            await gate.wait()
            yield Frame(bundle_digest=name)

    return stage


async def serve(stack, stage, method=GENERATE, **settings):
    """In a task of its own, so that a test can drain it by setting `stop`."""
    settings = {"listen": "127.0.0.1:0", "callers": "*", "drain_delay": 0.1, **settings}
    server, listening = Server(method, Settings(**settings)), asyncio.Event()
    (server.answers if method is CLASSIFY else server.streams)(stage)
    server.stop = asyncio.Event()

    async def run():
        async with server.serving(ready):
            listening.set()
            await server.stop.wait()

    server.task = asyncio.create_task(run())
    stack.push_async_callback(asyncio.wait, [server.task])
    stack.callback(server.stop.set)
    await listening.wait()
    return server


async def connect(stack, *addresses, method=GENERATE, seconds=30, reachable=True, **settings):
    settings = Settings(**{f"{method.service}_address": addresses}, **settings)
    found = await stack.enter_async_context(replicas.Replicas(method.service, settings).watching())
    if reachable:
        await eventually(lambda: sum(r.serving for r in found.ranked(id)) == len(addresses))
    if method is CLASSIFY:
        return client.Reviews(found, seconds)
    return client.Stream(method, found, seconds)


async def names(call):
    return [frame.bundle_digest async for frame in call(Exchange())]


@pytest.mark.parametrize(
    ("raised", "arrives"),
    [
        (RefusedError("Too long.", "code", "messages"), None),
        (OverloadedError("No room."), None),
        (StageError("Broken."), None),
        (ValueError("the prompt"), StageError("Generation failed with ValueError.")),
    ],
)
async def test_a_failure_arrives_as_itself_and_never_quotes_text(stack, caplog, raised, arrives):
    async def failing(_):
        yield Frame()
        raise raised

    with pytest.raises(SluicegateError) as caught:
        await names(await connect(stack, (await serve(stack, failing)).address))
    wanted = arrives or raised
    assert (repr(caught.value), vars(caught.value)) == (repr(wanted), vars(wanted))
    assert "the prompt" not in caplog.text


@pytest.mark.parametrize("ending", ["hang-up", "deadline"])
async def test_a_hang_up_or_a_deadline_stops_the_stage(stack, ending):
    stopped = []

    async def endless(_):
        try:
            yield Frame()
            await asyncio.Event().wait()
        finally:
            stopped.append(True)

    address = (await serve(stack, endless)).address
    call = await connect(stack, address, seconds=1 if ending == "deadline" else 300)
    async with aclosing(call(Exchange())) as frames:
        await anext(frames)
        if ending == "deadline":
            with pytest.raises(StageError, match="DEADLINE_EXCEEDED"):
                await anext(frames)
    assert await eventually(lambda: stopped) == [True]


async def test_a_reader_that_leaves_at_the_end_frame_cancels_nothing(stack):
    closed = []

    async def slow_to_close(_):
        yield Frame(end={})
        await asyncio.sleep(0.1)
        closed.append(True)

    call = await connect(stack, (await serve(stack, slow_to_close)).address)
    async with aclosing(call(Exchange())) as frames:
        assert (await anext(frames)).HasField("end")
    assert closed


async def test_hang_ups_leak_no_memory(stack):
    async def endless(_):
        yield Frame()
        await asyncio.Event().wait()

    async def hang_up():
        await anext(frames := call(Exchange()))
        with suppress(TimeoutError):
            await asyncio.wait_for(anext(frames), 0.001)

    async def heap_after(hang_ups):
        for _ in range(hang_ups):
            await hang_up()
        await asyncio.sleep(0.1)
        return heap_bytes()

    call = await connect(stack, (await serve(stack, endless)).address)
    sizes = [await heap_after(100) for _ in range(8)]
    assert np.median(np.diff(sizes)) / 100 < 48, "a cancelled read leaks 96 bytes"


async def test_a_reader_that_stops_holds_the_stage_back(stack):
    made = Counter()

    async def flood(_):
        for _ in range(2000):
            made["frames"] += 1
            yield Frame(start={"activations": bytes(2**20)})

    call = await connect(stack, (await serve(stack, flood)).address)
    async with aclosing(call(Exchange())) as frames:
        await anext(frames)
        await asyncio.sleep(1.5)
    assert made["frames"] < 100


async def test_it_answers_health_and_reflection(stack):
    server = await serve(stack, naming("a"))
    await connect(stack, server.address)
    async with grpc.aio.insecure_channel(server.address) as channel:
        request = health_pb2.HealthCheckRequest(service=GENERATE.service_name)
        report = await health_pb2_grpc.HealthStub(channel).Check(request)
        ask = reflection_pb2.ServerReflectionRequest(file_containing_symbol=GENERATE.service_name)
        stub = reflection_pb2_grpc.ServerReflectionStub(channel)
        (reply,) = [each async for each in stub.ServerReflectionInfo(iter([ask]))]
    assert report.status == health_pb2.HealthCheckResponse.SERVING
    assert b"Generate" in reply.file_descriptor_response.file_descriptor_proto[0]


async def test_a_watcher_hears_of_a_drain_after_another_has_left(stack):
    server = await serve(stack, naming("a"), drain_delay=1)
    channel = await stack.enter_async_context(grpc.aio.insecure_channel(server.address))
    stub, statuses = health_pb2_grpc.HealthStub(channel), health_pb2.HealthCheckResponse
    staying, leaving = (stub.Watch(health_pb2.HealthCheckRequest()) for _ in range(2))
    for watch in (staying, leaving):
        while (await watch.read()).status != statuses.SERVING:
            pass
    leaving.cancel()
    await asyncio.sleep(0.2)
    server.stop.set()
    assert (await staying.read()).status == statuses.NOT_SERVING


async def test_a_drain_finishes_open_streams_and_sends_new_ones_elsewhere(stack):
    gate = asyncio.Event()
    servers = {name: await serve(stack, naming(name, gate)) for name in "ab"}
    call = await connect(stack, *(server.address for server in servers.values()))
    frames = call(Exchange())
    leaving = (await anext(frames)).bundle_digest
    servers[leaving].stop.set()
    others = []
    for _ in range(20):
        others.append(asyncio.create_task(names(call)))
        await asyncio.sleep(0.02)
    assert not servers[leaving].task.done()
    gate.set()
    assert [frame.bundle_digest async for frame in frames] == [leaving]
    assert (await asyncio.gather(*others))[-1] == [min(set("ab") - {leaving})] * 2
    await servers[leaving].task


async def test_calls_spread_over_replicas_that_a_name_gains(stack, monkeypatch):
    first = await serve(stack, naming("a"))
    port, hosts = first.address.partition(":")[2], ["127.0.0.1"]
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_: [(0, 0, 0, "", (h, 0)) for h in hosts])
    call = await connect(stack, f"generation.test:{port}")
    await serve(stack, naming("b"), listen=f"127.0.0.2:{port}")
    hosts.append("127.0.0.2")
    await eventually(lambda: sum(each.serving for each in call.replicas.ranked(id)) == 2)
    streams = [call(Exchange()) for _ in range(10)]
    assert Counter([(await anext(each)).bundle_digest for each in streams]) == {"a": 5, "b": 5}
    for each in streams:
        await each.aclose()


async def test_an_exchanges_reviews_stay_on_one_replica_until_it_goes(stack):
    def reviewer(name):
        async def review(_):
            return ReviewResponse(bundle_digest=name)

        return review

    servers = [await serve(stack, reviewer(name), CLASSIFY) for name in "ab"]
    review = await connect(stack, *(each.address for each in servers), method=CLASSIFY)

    async def homes():
        return [(await review(ReviewRequest(exchange_id=str(n)))).bundle_digest for n in range(40)]

    first = await homes()
    assert set(first) == {"a", "b"}
    assert await homes() == first
    servers[0].task.cancel()
    await asyncio.wait([servers[0].task])
    assert await homes() == ["b"] * 40


@pytest.mark.parametrize(
    ("method", "sent", "tries"), [(GENERATE, [], 2), (GENERATE, [Frame()], 1), (ANSWER, [], 1)]
)
async def test_only_generation_that_has_not_begun_is_tried_again(stack, method, sent, tries):
    servers, calls = [], []

    def dying(number):
        async def stage(_):
            calls.append(number)
            for frame in sent:
                yield frame
            await asyncio.sleep(0.1)
            servers[number].task.cancel()
            await asyncio.Event().wait()
            yield Release()

        return stage

    servers += [await serve(stack, dying(number), method) for number in range(2)]
    call = await connect(stack, *(each.address for each in servers), method=method)
    with pytest.raises(UnavailableError):
        [each async for each in call(Exchange())]
    assert len(calls) == tries


async def test_generation_accepts_only_the_callers_it_is_told_to(stack, tmp_path):
    authority = trustme.CA()
    own = issue(tmp_path / "server", "sluicegate-generation", authority)
    address = (await serve(stack, naming("a"), tls_dir=own, callers=())).address
    probe = issue(tmp_path / "probe", "sluicegate-probe", authority)
    assert await names(await connect(stack, address, tls_dir=probe)) == ["a"]
    gateway = issue(tmp_path / "gateway", "sluicegate-gateway", authority)
    with pytest.raises(StageError, match="PERMISSION_DENIED"):
        await names(await connect(stack, address, tls_dir=gateway))
    forged = issue(tmp_path / "forged", "sluicegate-probe", trustme.CA(), authority)
    for folder in (forged, None):
        call = await connect(stack, address, tls_dir=folder, reachable=False)
        await asyncio.sleep(0.5)
        with pytest.raises(UnavailableError):
            await names(call)


async def test_new_certificates_are_used_with_no_stream_dropped(stack, tmp_path):
    def issue_both(authority):
        return [issue(tmp_path / n, f"sluicegate-{n}", authority) for n in ("generation", "probe")]

    gate, (own, probe) = asyncio.Event(), issue_both(trustme.CA())
    address = (await serve(stack, naming("a", gate), tls_dir=own, callers=())).address
    call = await connect(stack, address, tls_dir=probe)
    frames, (old,) = call(Exchange()), call.replicas.ranked(id)
    await anext(frames)
    (own / "tls.crt").write_text("half written")
    await connect(stack, address, tls_dir=probe)
    issue_both(trustme.CA())
    await eventually(lambda: call.replicas.ranked(id) != [old])
    gate.set()
    assert len([frame async for frame in frames]) == 1
    assert (
        await names(call) == await names(await connect(stack, address, tls_dir=probe)) == ["a"] * 2
    )


async def test_it_will_not_listen_where_anyone_could_call(tmp_path):
    with pytest.raises(SluicegateError, match="SLUICEGATE_TLS_DIR"):
        Server(GENERATE, Settings(listen="127.0.0.1:0"))
    with pytest.raises(SluicegateError, match=r"tls\.key"):
        Server(GENERATE, Settings(listen="127.0.0.1:0", tls_dir=tmp_path))
    tmp_path.chmod(0o755)
    with pytest.raises(SluicegateError, match="Any user"):
        await Server(GENERATE, Settings(listen=f"unix:{tmp_path}/s")).serving(ready).__aenter__()
