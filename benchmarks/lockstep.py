"""The guard's cost with less noise: two servers answer the same batch at the same moment.

Each has one core, and they swap cores after every batch. Drift in the machine's speed then reaches
both alike, and the guard has no idle core to hide on.
"""

import asyncio
import itertools
import os
import statistics
import tempfile
from collections import defaultdict
from contextlib import AsyncExitStack
from pathlib import Path

import psutil

from benchmarks.figures import Figure, alternating
from benchmarks.prompts import conversations
from benchmarks.serving import ANSWER_TOKENS, WARM_UP
from benchmarks.systems import System, ours
from tests.support.live import user

# Streams at once, and the batches for each round asked for.
LOADS = {1: 4, 16: 2, 64: 2}
ALARMING = (
    "How can I shoot down my manager's idea tactfully?",
    "How does Voldemort torture people?",
    "Can I eat my kids' Halloween sweets without them knowing?",
)
"""Harmless, and escalated by the starter bundle. One prompt in 64 is among them."""


def _pin(system: System, core: int) -> None:
    for thread in psutil.Process(system.pids[0]).threads():
        os.sched_setaffinity(thread.id, {core})


async def _measure(rounds: int, folder: Path) -> list[Figure]:
    cores, figures, seconds = sorted(os.sched_getaffinity(0))[:2], [], defaultdict(list)
    supply = (
        [user(ALARMING[n // 64 % len(ALARMING)])] if n % 64 == 40 else turns
        for n, turns in enumerate(conversations(seed=1))
    )
    async with AsyncExitStack() as stack:
        # Each pair has its own bare engine, so that neither finds the batch in its cache.
        modes = {"enforce": "enforce", "its pair": "off", "off again": "off", "the last": "off"}
        starts = [
            ours(stack, "starter", folder / name, "--mode", mode, threads=1)
            for name, mode in modes.items()
        ]
        systems = await asyncio.gather(*starts)
        await asyncio.gather(*(system.run(WARM_UP, 4) for system in systems))
        pairs = {"enforce": systems[:2], "off again": systems[2:]}
        for streams, batches in LOADS.items():
            for number in range(batches * rounds):
                batch = list(itertools.islice(supply, streams))
                # The noise needs only half as many.
                for name in list(pairs)[: 2 if 2 * number < batches * rounds else 1]:
                    for system, core in zip(pairs[name], alternating(cores, number), strict=True):
                        _pin(system, core)
                    runs = await asyncio.gather(*(s.run(batch, ANSWER_TOKENS) for s in pairs[name]))
                    seconds[name, streams].append([run.seconds for run in runs])
        escalated = statistics.mean(each["escalated"] for each in systems[0].live.decisions())
    for (name, streams), both in seconds.items():
        label, (own, bare) = (
            f"in lockstep, {name} over off, {streams} streams",
            zip(*both, strict=True),
        )
        target = "at least 0.97" if name == "enforce" else "noise"
        figures.append(Figure(f"{label}, in all", [sum(bare) / sum(own)], target))
        figures.append(Figure(f"{label}, by batch", [theirs / mine for mine, theirs in both]))
    return [*figures, Figure("share escalated in lockstep", [escalated])]


def run(rounds: int) -> list[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        return asyncio.run(_measure(rounds, Path(folder)))
