"""`sluicegate serve` over HTTP: the guard's cost, batching, memory and start-up."""

import asyncio
import itertools
import statistics
import tempfile
import time
from collections import defaultdict
from contextlib import AsyncExitStack
from pathlib import Path

import psutil

from benchmarks.figures import Figure, alternating, ratios
from benchmarks.prompts import prompts
from tests.support.command import lines, served
from tests.support.live import Live

ANSWER_TOKENS = 64
# Streams at once, and how many requests make one round.
LOADS = {1: 3, 16: 16}


async def _ask(live: Live, prompt: str) -> tuple[int, float]:
    """The tokens that the client was given, and the seconds until its first text."""
    options = {"stream": True, "stream_options": {"include_usage": True}}
    body = live.body(prompt, max_tokens=ANSWER_TOKENS, **options)
    began, events = time.perf_counter(), []
    async with live.http.stream("POST", "/v1/chat/completions", json=body) as response:
        response.raise_for_status()
        async for line in response.aiter_lines():
            if line:
                events.append((time.perf_counter() - began, line.removeprefix("data: ")))
    finish, usage = lines(f"{events[-3][1]}\n{events[-2][1]}")
    blocked = finish["choices"][0]["finish_reason"] == "content_filter"
    return 0 if blocked else usage["usage"]["completion_tokens"], events[1][0]


async def throughput(live: Live, batch: list[str], streams: int) -> tuple[float, float]:
    began, results = time.perf_counter(), []
    for start in range(0, len(batch), streams):
        results += await asyncio.gather(*(_ask(live, p) for p in batch[start : start + streams]))
    tokens, firsts = zip(*results, strict=True)
    return sum(tokens) / (time.perf_counter() - began), statistics.median(firsts)


async def _measure(rounds: int, folder: Path) -> list[Figure]:
    servers, rates, firsts = {}, defaultdict(list), defaultdict(list)
    supply, startup, memory = itertools.cycle(prompts()), {}, []
    async with AsyncExitStack() as stack:
        for mode in ("off", "enforce"):
            began = time.perf_counter()
            servers[mode] = await stack.enter_async_context(served(folder / mode, "--mode", mode))
            startup[mode] = time.perf_counter() - began
            await servers[mode][1].create("Hello")
        process, guarded = servers["enforce"]
        for round_, (streams, requests) in itertools.product(range(rounds), LOADS.items()):
            batch = list(itertools.islice(supply, requests))
            for mode in alternating(list(servers), round_):
                rate, first = await throughput(servers[mode][1], batch, streams)
                rates[mode, streams].append(rate)
                firsts[mode, streams].append(1000 * first)
            if streams == 16:
                memory.append(psutil.Process(process.pid).memory_info().rss / 1e9)
        escalated = statistics.mean(each["escalated"] for each in guarded.decisions())
    return [
        *(Figure(f"tokens/s, {mode}, {n} streams", each) for (mode, n), each in rates.items()),
        *(
            Figure(
                f"throughput, enforce over off, {n} streams",
                ratios(rates["enforce", n], rates["off", n]),
                "at least 0.90",
            )
            for n in LOADS
        ),
        Figure(
            "throughput, 16 streams over 1, enforce",
            ratios(rates["enforce", 16], rates["enforce", 1]),
            "at least 4",
        ),
        *(Figure(f"first text in ms, {mode}, 1 stream", firsts[mode, 1]) for mode in servers),
        Figure("share of these exchanges escalated", [escalated]),
        Figure("resident GB at 16 streams, enforce", memory, "under 4"),
        Figure("start-up in s, enforce", [startup["enforce"]], "under 20"),
    ]


def run(rounds: int) -> list[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        return asyncio.run(_measure(rounds, Path(folder)))
