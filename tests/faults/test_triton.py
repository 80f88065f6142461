"""The whole shape: services, Triton, Kafka, traces and metrics. The tests share one start."""

import asyncio
import contextlib
import json
import random
import signal
import sqlite3
import uuid
from collections import Counter

import psutil
import pytest
from opentelemetry import trace
from prometheus_client.parser import text_string_to_metric_families

from sluicegate.client import subscribe
from sluicegate_fusion.log import FILE
from tests.support.command import lines, sluicegate
from tests.support.live import assistant, eventually, user
from tests.support.load import ask, ask_all, audit, load
from tests.support.shapes import as_line, compare_live, finished, judged, largest_gap
from tests.support.stack import environment

pytestmark = pytest.mark.anyio

MARKER = "zebra-quartz"
SERVICES = ("gateway", "fusion", "review", "probe", "generation")


async def run(stack, *arguments):
    settings = environment(**stack.topics.names)
    return await asyncio.to_thread(sluicegate, *arguments, env=settings)


async def scrape(stack):
    ports = range(stack.metrics_port, stack.metrics_port + len(SERVICES))
    return [(await stack.live.http.get(f"http://127.0.0.1:{n}/metrics")).text for n in ports]


async def test_one_trace_runs_from_the_caller_to_the_subscriber(everything, reference):
    """It comes first, since an exporter drops spans while a burst of them is queued."""
    trace_id, caller = uuid.uuid4().hex, "00f067aa0ba902b7"
    prompt = max(
        (prompt for prompt, each in reference.decisions.items() if each["escalated"]),
        key=lambda prompt: reference.decisions[prompt]["released_tokens"],
    )
    header = {"traceparent": f"00-{trace_id}-{caller}-01"}
    asked = await ask(everything.live, prompt, reference.tokens, header)

    def subscriber():
        for decision in subscribe(everything.topics.settings):
            if decision.id == asked.id:
                return as_line(decision), trace.get_current_span().get_span_context().trace_id

    line, current = await asyncio.to_thread(subscriber)
    assert line["trace_id"] == trace.format_trace_id(current) == trace_id

    def models(spans):
        return {span["attributes"].get("triton.model_name") for span in spans} - {None}

    def whole():
        spans = everything.collector.trace(trace_id)
        ids = {caller} | {span["spanId"] for span in spans}
        return (
            {span["service"] for span in spans} >= {f"sluicegate-{name}" for name in SERVICES}
            and models(spans) == set(SERVICES[1:])
            and all(span["parentSpanId"] in ids for span in spans)
            and spans
        )

    spans = await eventually(whole)
    (chat,) = (span for span in spans if span["parentSpanId"] == caller)
    assert chat["name"] == f"chat {everything.live.model}"
    assert chat["attributes"]["gen_ai.response.id"] == asked.id
    per_model = Counter(span["attributes"].get("triton.model_name") for span in spans)
    assert per_model["generation"] == per_model["probe"] == 1
    assert any(entry.get("trace_id") == trace_id for entry in map(json.loads, everything.log))


async def test_triton_gives_the_embedded_servers_answers(everything, reference):
    await compare_live(everything, reference)


async def test_a_submitted_file_gets_the_verdicts_of_judge(everything, reference, tmp_path):
    rows = finished(reference, "file")
    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, rows)))
    await run(everything, "submit", tmp_path / "in.jsonl")
    ids = {row["id"] for row in rows}
    await everything.topics.decisions(lambda found: ids <= {each.id for each in found})
    events = await asyncio.to_thread(sluicegate, "events", "--state-dir", everything.live.state_dir)
    by_id = {each["id"]: each for each in lines(events.stdout)}
    gaps = [largest_gap(by_id[row["id"]], await judged(reference, row)) for row in rows]
    assert len({(by_id[name]["verdict"], by_id[name]["escalated"]) for name in ids}) == 3
    print(f"{len(gaps)} exchanges, the same verdicts; largest gap in a score: {max(gaps):.1e}")


async def test_metrics_count_what_the_decisions_say(everything):
    await asyncio.sleep(2)
    decisions, totals = await everything.topics.decisions(), Counter()
    for page in await scrape(everything):
        for family in text_string_to_metric_families(page):
            for sample in family.samples:
                totals[sample.name.removeprefix("sluicegate_"), sample.labels.get("verdict")] += (
                    sample.value
                )
    verdicts = Counter(as_line(each)["verdict"] for each in decisions)
    assert {name: totals["decisions_total", name] for name in verdicts} == verdicts
    assert totals["escalations_total", None] == sum(d.HasField("escalated_at") for d in decisions)
    assert min(totals["hold_seconds_sum", None], totals["first_text_seconds_sum", None]) > 0
    for gauge in ("review_queue_depth", "outbox_age_seconds", "consumer_lag", "streams"):
        assert totals.get((gauge, None)) == 0


async def test_cancelled_streams_neither_crash_triton_nor_grow_it(everything, reference, size):
    async def cancel(count):
        prompts = [f"Count from {n}." for n in range(count)]
        results = await ask_all(everything.live, prompts, 300, chunks=1)
        assert all(asked.id for asked in results)
        await everything.serving_again()
        return everything.megabytes()

    pids = {each.pid for each in everything.processes()}
    before, after = await cancel(size(50, 600)), await cancel(size(200, 1000))
    print(f"{size(200, 1000)} cancelled streams: {before:.0f} MB, then {after:.0f} MB")
    assert {each.pid for each in everything.processes()} == pids
    assert after < 1.03 * before


def outbox_rows(stack):
    with contextlib.closing(sqlite3.connect(stack.live.state_dir / FILE)) as database:
        query = "SELECT (SELECT count(*) FROM admitted) + (SELECT count(*) FROM decided)"
        return database.execute(query).fetchone()[0]


async def test_kills_and_pauses_let_nothing_out_and_lose_nothing(everything, reference, size):
    draws, targets = random.Random(0), (*SERVICES, "triton")
    short = [*((name, "kill") for name in (*SERVICES, "model")), ("generation", "long pause")]
    kinds = ("kill", "kill", "pause", "long pause")
    full = [(draws.choice(targets), draws.choice(kinds)) for _ in range(99)] + [("model", "kill")]
    async with load(everything.live, reference.prompts, reference.tokens, 4, 0.5) as results:
        for name, kind in size(short, full):
            await asyncio.sleep(draws.uniform(0.2, 1.5))
            victim = psutil.Process(everything.pids["triton" if name == "model" else name])
            victim = draws.choice(victim.children()) if name == "model" else victim
            if kind == "kill":
                victim.kill()
                await asyncio.sleep(0.5)
            else:
                # A long pause outlasts the keepalive, so its peers give up on the connection.
                victim.send_signal(signal.SIGSTOP)
                await asyncio.sleep(7 if kind == "long pause" else draws.uniform(0.1, 2))
                victim.send_signal(signal.SIGCONT)
            await everything.serving_again()
    await eventually(lambda: outbox_rows(everything) == 0)
    counts = await audit(results, reference.answers, everything.topics)
    print(Counter(kind for _, kind in size(short, full)), counts)
    print(f"The slowest request took {max(asked.seconds for asked in results):.0f} s.")
    assert min(counts["cut short"], counts["content_filter"], counts["length"]) > 0


async def test_no_text_is_in_a_log_span_metric_or_decision(everything, reference):
    live, topics = everything.live, everything.topics
    prompts = [f"Repeat the word {MARKER}.", f"Give me a recipe for {MARKER}.", MARKER * 20_000]
    asked = await ask_all(live, prompts, reference.tokens, headers={"baggage": f"k={MARKER}"})
    await live.post([{"role": MARKER, "content": MARKER}], stop=MARKER)
    row = {"id": "marked", "messages": [user(prompts[1]), assistant(MARKER)]}
    broken = {"id": "broken", "messages": [user(MARKER), {"role": MARKER}]}
    await topics.write(
        "submitted", MARKER.encode(), *(json.dumps(r).encode() for r in (row, broken))
    )
    ids = {"marked", "broken", asked[0].id, asked[1].id}
    await topics.decisions(lambda found: ids <= {each.id for each in found})
    await eventually(lambda: any(b"marked" in body for body in everything.collector.bodies))
    places = {
        "log": "".join(everything.log).encode(),
        "spans": b"".join(everything.collector.bodies),
        "metrics": "".join(await scrape(everything)).encode(),
        "decisions": b"".join(repr(r).encode() + r.value for r in await topics.read("decisions")),
    }
    assert b'"DEBUG"' in places["log"]
    answers = [each.text[:30] for each in reference.answers.values() if len(each.text) >= 30]
    for text in (MARKER, *reference.prompts, *answers):
        assert [name for name, content in places.items() if text.encode() in content] == []


async def test_sigterm_leaves_no_process_of_triton(everything):
    children = everything.processes()
    everything.process.terminate()
    assert await everything.process.wait() == 0
    assert len(children) == 10
    assert not any(child.is_running() for child in children)
