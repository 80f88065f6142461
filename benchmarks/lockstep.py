"""The guard's cost with little noise: two servers answer the same batch at the same moment.

Each has one core, so the guard has no idle one to hide on. They trade cores all the while, since
the speed of each core drifts. They then swap modes and answer the batch again, which cancels any
difference between the two processes. Each batch comes from new tenants, so that neither mode, nor
the classifier, has anything cached from an earlier one.
"""

import asyncio
import itertools
import os
import statistics
from collections.abc import Iterator
from contextlib import AsyncExitStack, suppress

import psutil

from benchmarks.figures import Figure
from benchmarks.prompts import ALARMING, ESCALATED, conversations
from benchmarks.serving import ANSWER_TOKENS, WARM_UP
from benchmarks.systems import System, modes
from sluicegate.runtime.lifecycle import background

# Streams at once, and for each round asked for, the batches with no alarming prompt.
LOADS = {1: 3, 16: 3, 64: 2}

_Tenant = list[System]
"""On each server."""
_Unused = dict[str, Iterator[_Tenant]]


async def _cost(unused: _Unused, mode: str, batch: list) -> float:
    """The batch's time under `mode`, over that under `off`."""
    tenants, seconds = [next(unused[mode]), next(unused["off"])], [0.0, 0.0]
    for order in itertools.permutations(range(2)):
        both = (tenants[which][server] for server, which in enumerate(order))
        runs = await asyncio.gather(*(each.run(batch, ANSWER_TOKENS) for each in both))
        assert runs[0].tokens == runs[1].tokens, "An answer was blocked."
        for which, run in zip(order, runs, strict=True):
            seconds[which] += run.seconds
    return seconds[0] / seconds[1]


async def _load(unused: _Unused, live, streams: int, count: int, supply) -> list[Figure]:
    def batch(*given: list) -> list:
        ordinary = list(itertools.islice(supply, streams - len(given)))
        return [*ordinary[: streams // 2], *given, *ordinary[streams // 2 :]]

    earlier = len(live.decisions())
    plain = [await _cost(unused, "enforce", batch()) for _ in range(count)]
    alarmed = [await _cost(unused, "enforce", batch(turns)) for turns in ALARMING]
    noise = [await _cost(unused, "off", batch()) for _ in range((count + 1) // 2)]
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


async def _trade_cores(servers: list[System], cores: list[int]) -> None:
    processes = [psutil.Process(each.pids[0]) for each in servers]
    for order in itertools.cycle(itertools.permutations(cores)):
        threads = [process.threads() for process in processes]
        for own, core in zip(threads, order, strict=True):
            for thread in own:
                with suppress(ProcessLookupError):
                    os.sched_setaffinity(thread.id, {core})
        await asyncio.sleep(0.25)


async def _measure(rounds: int) -> list[Figure]:
    cores, supply, figures = sorted(os.sched_getaffinity(0))[:2], conversations(seed=1), []
    most = sum(2 * batches * rounds + len(ALARMING) + 2 for batches in LOADS.values())
    names = {mode: [f"{mode}-{n}" for n in range(most)] for mode in ("enforce", "off")}
    named = {name: mode for mode, own in names.items() for name in own}
    async with AsyncExitStack() as stack:
        servers = await asyncio.gather(*(modes(stack, named, threads=1) for _ in cores))
        unused = {
            mode: iter([[each[name] for each in servers] for name in own])
            for mode, own in names.items()
        }
        for first in map(next, unused.values()):
            await asyncio.gather(*(each.run(WARM_UP, 4) for each in first))
        await stack.enter_async_context(background(_trade_cores(first, cores)))
        for streams, batches in LOADS.items():
            figures += await _load(unused, first[0].live, streams, batches * rounds, supply)
    return figures


def run(rounds: int) -> list[Figure]:
    return asyncio.run(_measure(rounds))
