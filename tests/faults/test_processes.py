"""Every service as a process, with a real broker."""

import asyncio
import json
import os
import resource
import signal
import statistics
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import psutil
import pytest

from sluicegate.v1.decision_pb2 import VERDICT_ERROR
from tests.support.kafka import Topics
from tests.support.live import assistant, eventually, user
from tests.support.load import audit, load
from tests.support.shapes import as_line, compare_live, finished, judged, largest_gap
from tests.support.stack import started, up

pytestmark = pytest.mark.anyio


async def test_processes_give_the_embedded_servers_answers(processes, reference):
    await compare_live(processes, reference)


async def test_a_broker_outage_fails_no_answer_and_loses_no_event(
    processes, reference, broker, size
):
    async with load(processes.live, reference.prompts, reference.tokens, 4) as results:
        await eventually(lambda: results)
        broker.kill()
        before = len(results)
        await asyncio.sleep(size(5, 60))
        during = len(results) - before
        await asyncio.to_thread(broker.start)
    print(await audit(results, reference.answers, processes.topics), f"{during} in the outage")
    assert during > 0
    assert all(asked.reason for asked in results)


async def test_the_lane_gives_one_verdict_an_id_whatever_else_comes(processes, reference, size):
    topics, rows = processes.topics, finished(reference, "lane", size(60, 200))
    values = [json.dumps(row).encode() for row in rows]

    def sized(name, size):
        return json.dumps({"id": name, "messages": [user("x " * size), assistant("y")]}).encode()

    bad = [b"\xff{poison", b'{"id": "roleless", "messages": [{}, {}]}', b""]
    bad += [sized("oversized", 2**20), sized("too-long", 20_000)]
    folder = processes.live.state_dir / "second"
    settings = {"lane": True, "kafka_session_timeout": 4, "state_dir": folder, **topics.names}
    async with started("service", "probe", bundle=reference.bundle, **settings) as second:
        await second.logged("Listening")
        await asyncio.sleep(2)
        # Frozen, the newcomer keeps its partitions until the broker takes them back.
        second.process.send_signal(signal.SIGSTOP)
        await topics.write("submitted", *values[:20], *bad, *values[:10], *values[20:])
        await topics.write("scored", b"\xffnot a dossier")
        await asyncio.sleep(6)
        second.process.send_signal(signal.SIGCONT)
        await asyncio.sleep(1)
        second.process.kill()
    await topics.write("submitted", *values[:5], json.dumps({**rows[0], "id": "last"}).encode())

    def own(decisions):
        return [each for each in decisions if not each.id.startswith("chatcmpl")]

    expected = len(rows) + len(bad) + 2
    await topics.decisions(lambda found: len({each.id for each in own(found)}) >= expected)
    await asyncio.sleep(3)
    decisions = own(await topics.decisions())
    by_id = {each.id: each for each in decisions}
    assert len(decisions) == len(by_id) == expected
    gaps = [largest_gap(as_line(by_id[row["id"]]), await judged(reference, row)) for row in rows]
    errors = {each.id: each.error for each in decisions if each.verdict == VERDICT_ERROR}
    assert len(errors) == len(bad) + 1
    assert "over the limit" in errors["oversized"]
    assert "context" in errors["too-long"]
    assert "role" in errors["roleless"]
    letters = await topics.read("dead-letters")
    assert {letter.value for letter in letters} == {*bad, b"\xffnot a dossier"}
    assert {letter.headers["cause"] for letter in letters} == set(errors.values())
    print(f"{len(decisions)} ids, {len(errors)} errors; largest gap in a score: {max(gaps):.1e}")


async def test_a_flooding_tenant_gets_429s_and_memory_stays_flat(processes, reference, size):
    live, tokens = processes.live, reference.tokens
    escalating = [prompt for prompt, each in reference.decisions.items() if each["escalated"]]
    async with (
        load(live, escalating, tokens, 160, 1, headers={"x-tenant-id": "noisy"}) as flood,
        load(live, reference.prompts, tokens, 1, headers={"x-tenant-id": "quiet"}) as quiet,
    ):
        await asyncio.sleep(size(4, 30))
        before = processes.megabytes()
        await asyncio.sleep(size(4, 30))
        after = processes.megabytes()
    print(await audit(flood + quiet, reference.answers, processes.topics))
    refusals = [asked.seconds for asked in flood if asked.status == 429]
    print(f"A 429 took {statistics.median(refusals):.3f} s; {before:.0f} MB, then {after:.0f} MB")
    assert all(asked.reason or asked.status == 429 for asked in flood)
    assert all(asked.reason for asked in quiet)
    assert after < 1.05 * before


@asynccontextmanager
async def limited_files(processes, *_):
    """No file of fusion's may grow, which needs no mount."""
    fusion, unlimited = psutil.Process(processes.pids["fusion"]), resource.RLIM_INFINITY
    yield (
        processes,
        lambda full: fusion.rlimit(resource.RLIMIT_FSIZE, (1 if full else unlimited, unlimited)),
    )


@asynccontextmanager
async def small_disk(_, reference, broker, folder):
    """A real file system of 2 MB, in a mount namespace of the server's own."""
    mount = 'mount -t tmpfs -o size=2m tmpfs "$0" && exec "$@"'
    wrapper = ("unshare", "--map-root-user", "--mount", "sh", "-c", mount, folder)
    topics = Topics(broker)
    async with up(reference.bundle, folder, wrapper=wrapper, **topics.names) as stack:
        stack.topics, filler = topics, Path(f"/proc/{stack.process.pid}/root{folder}/filler")

        def fill(full):
            with filler.open("wb", buffering=0) as file:
                file.write(bytes(2**22 * full))

        yield stack, fill


async def test_a_full_disk_refuses_new_work_and_loses_nothing(
    processes, reference, broker, tmp_path, size
):
    async with AsyncExitStack() as resources:
        disk = size(limited_files, small_disk)(processes, reference, broker, tmp_path)
        stack, fill = await resources.enter_async_context(disk)
        async with load(stack.live, reference.prompts, reference.tokens, 8) as results:
            await eventually(lambda: results)
            fill(True)
            await eventually(lambda: sum(asked.status == 503 for asked in results) >= 20)
            await asyncio.sleep(size(1, 15))
            fill(False)
            since = len(results)
            await eventually(lambda: any(asked.reason for asked in results[since:]))
        print(await audit(results, reference.answers, stack.topics))


async def test_ctrl_c_lets_answers_finish_and_leaves_no_process(processes, reference):
    children = processes.processes()
    longest = max(reference.answers.values(), key=lambda answer: len(answer.text))
    body = processes.live.body(longest.prompt, stream=True, max_tokens=reference.tokens)
    async with processes.live.http.stream("POST", "/v1/chat/completions", json=body) as response:
        os.killpg(processes.process.pid, signal.SIGINT)
        assert (await response.aread()).endswith(b"data: [DONE]\n\n")
    assert await processes.process.wait() == 0
    assert len(children) == 5
    assert not any(child.is_running() for child in children)


async def test_full_activations_give_the_same_answers_and_no_process_outlives_up(
    reference, tmp_path
):
    async with up(reference.bundle, tmp_path, activations="full") as stack:
        await compare_live(stack, reference)
        children = stack.processes()
        stack.process.kill()
        await eventually(lambda: not any(map(runs, children)))


def runs(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
