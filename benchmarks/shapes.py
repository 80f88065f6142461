"""`sluicegate up`, with and without Triton, beside `sluicegate serve`."""

import asyncio
import itertools
import tempfile
import time
from collections import defaultdict
from contextlib import AsyncExitStack
from pathlib import Path

import psutil

from benchmarks import client
from benchmarks.figures import Figure, alternating, ratios
from benchmarks.prompts import conversations
from tests.support.stack import up

STREAMS, ANSWER_TOKENS = 16, 64
SHAPES = {"serve": ("serve",), "up": ("up",), "up --triton": ("up", "--triton")}


def _cpu_seconds(pids: dict[str, int]) -> dict[str, float]:
    return {name: sum(psutil.Process(pid).cpu_times()[:2]) for name, pid in pids.items()}


async def _measure(rounds: int, folder: Path) -> list[Figure]:
    servers, startup, rates, supply = {}, {}, defaultdict(list), conversations()
    pids, costs = {}, defaultdict(list)
    async with AsyncExitStack() as stack:
        for name, (command, *flags) in SHAPES.items():
            began, starting = (
                time.perf_counter(),
                up("starter", folder / name, *flags, command=command),
            )
            running = await stack.enter_async_context(starting)
            servers[name], pids[name] = running.live, running.pids
            startup[name] = time.perf_counter() - began
            await servers[name].create("Hello")
        for round_ in range(rounds):
            batch = list(itertools.islice(supply, STREAMS))
            for name in alternating(list(servers), round_):
                before = _cpu_seconds(pids[name])
                done = await client.run(client.target_of(servers[name]), batch, ANSWER_TOKENS)
                rates[name].append(done.rate)
                for service, used in _cpu_seconds(pids[name]).items() if name == "up" else ():
                    costs[service].append(1000 * (used - before[service]) / done.tokens)
    targets = {"up": "at least 0.85", "up --triton": ""}
    return [
        *(
            Figure(f"throughput, {name} over serve", ratios(rates[name], rates["serve"]), target)
            for name, target in targets.items()
        ),
        *(Figure(f"start-up in s, {name}", [startup[name]]) for name in targets),
        *(Figure(f"CPU ms a token under up, {service}", each) for service, each in costs.items()),
    ]


def run(rounds: int) -> list[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        return asyncio.run(_measure(rounds, Path(folder)))
