"""The guard's cost with little noise: two servers answer the same batch at the same moment.

Each has one core, so the guard has no idle one to hide on. They trade cores all the while, since
the speed of each core drifts. They then swap modes and answer the batch again, which cancels any
difference between the two processes.
"""

import asyncio
import itertools
import os
import statistics
from contextlib import AsyncExitStack, suppress

import psutil

from benchmarks.figures import Figure
from benchmarks.prompts import ALARMING, ESCALATED, conversations
from benchmarks.serving import ANSWER_TOKENS, WARM_UP
from benchmarks.systems import System, modes
from sluicegate.runtime.lifecycle import background

# Streams at once, and for each round asked for, the batches with no alarming prompt.
LOADS = {1: 3, 16: 3, 64: 2}

_Servers = list[dict[str, System]]


async def _cost(servers: _Servers, name: str, batch: list) -> float:
    """The batch's time under `name`, over that under `off`."""
    seconds = {name: 0.0, "off": 0.0}
    for order in itertools.permutations(seconds):
        both = zip(servers, order, strict=True)
        runs = await asyncio.gather(*(own[mode].run(batch, ANSWER_TOKENS) for own, mode in both))
        assert runs[0].tokens == runs[1].tokens, "An answer was blocked."
        for mode, run in zip(order, runs, strict=True):
            seconds[mode] += run.seconds
    return seconds[name] / seconds["off"]


async def _load(servers: _Servers, streams: int, count: int, supply) -> list[Figure]:
    def batch(*given: list) -> list:
        ordinary = list(itertools.islice(supply, streams - len(given)))
        return [*ordinary[: streams // 2], *given, *ordinary[streams // 2 :]]

    live = servers[0]["enforce"].live
    earlier = len(live.decisions())
    plain = [await _cost(servers, "enforce", batch()) for _ in range(count)]
    alarmed = [await _cost(servers, "enforce", batch(turns)) for turns in ALARMING]
    noise = [await _cost(servers, "off again", batch()) for _ in range((count + 1) // 2)]
    decisions = live.decisions()[earlier:]
    assert sum(each["escalated"] for each in decisions[count * streams :]) >= len(ALARMING)
    # A run this short cannot hold the natural share, so each kind of batch gets its natural weight.
    weight, at = ESCALATED * streams, f"in lockstep, {streams} streams"
    natural = (1 - weight) * statistics.mean(plain) + weight * statistics.mean(alarmed)
    reviewed = sum(each["reviewed_tokens"] for each in decisions) / len(ALARMING)
    length = statistics.mean(d["prompt_tokens"] + d["response_tokens"] for d in decisions)
    return [
        Figure(f"{at}: enforce over off", [1 / natural], "at least 0.97"),
        Figure(f"{at}: batches with no alarming prompt", [1 / each for each in plain]),
        Figure(f"{at}: batches with one", [1 / each for each in alarmed]),
        Figure(f"{at}: off again over off", [1 / each for each in noise], "noise"),
        Figure(f"{at}: tokens reviewed for one, over an exchange's", [reviewed / length]),
    ]


async def _trade_cores(servers: _Servers, cores: list[int]) -> None:
    processes = [psutil.Process(own["off"].pids[0]) for own in servers]
    for order in itertools.cycle(itertools.permutations(cores)):
        threads = [process.threads() for process in processes]
        for own, core in zip(threads, order, strict=True):
            for thread in own:
                with suppress(ProcessLookupError):
                    os.sched_setaffinity(thread.id, {core})
        await asyncio.sleep(0.25)


async def _measure(rounds: int) -> list[Figure]:
    cores, supply, figures = sorted(os.sched_getaffinity(0))[:2], conversations(seed=1), []
    async with AsyncExitStack() as stack:
        servers = await asyncio.gather(*(modes(stack, threads=1) for _ in cores))
        await stack.enter_async_context(background(_trade_cores(servers, cores)))
        for system in (each for own in servers for each in own.values()):
            await system.run(WARM_UP, 4)
        for streams, batches in LOADS.items():
            figures += await _load(servers, streams, batches * rounds, supply)
    return figures


def run(rounds: int) -> list[Figure]:
    return asyncio.run(_measure(rounds))
