"""`sluicegate up`, with and without Triton, beside `sluicegate serve`."""

import asyncio
import itertools
import tempfile
import time
from collections import defaultdict
from contextlib import AsyncExitStack
from pathlib import Path

from benchmarks.figures import Figure, alternating, ratios
from benchmarks.prompts import prompts
from benchmarks.serving import throughput
from tests.support.stack import up

STREAMS = 16
SHAPES = {"serve": ("serve",), "up": ("up",), "up --triton": ("up", "--triton")}


async def _measure(rounds: int, folder: Path) -> list[Figure]:
    servers, startup, rates, supply = {}, {}, defaultdict(list), itertools.cycle(prompts())
    async with AsyncExitStack() as stack:
        for name, (command, *flags) in SHAPES.items():
            began, starting = (
                time.perf_counter(),
                up("starter", folder / name, *flags, command=command),
            )
            servers[name] = (await stack.enter_async_context(starting)).live
            startup[name] = time.perf_counter() - began
            await servers[name].create("Hello")
        for round_ in range(rounds):
            batch = list(itertools.islice(supply, STREAMS))
            for name in alternating(list(servers), round_):
                rates[name].append((await throughput(servers[name], batch, STREAMS))[0])
    targets = {"up": "at least 0.85", "up --triton": ""}
    return [
        *(
            Figure(f"throughput, {name} over serve", ratios(rates[name], rates["serve"]), target)
            for name, target in targets.items()
        ),
        *(Figure(f"start-up in s, {name}", [startup[name]]) for name in targets),
    ]


def run(rounds: int) -> list[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        return asyncio.run(_measure(rounds, Path(folder)))
