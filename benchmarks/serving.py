"""`sluicegate serve` over HTTP, beside the bare engine, the bare engine again and the peer."""

import asyncio
import itertools
import math
import statistics
import tempfile
import time
from collections import defaultdict
from contextlib import AsyncExitStack
from pathlib import Path

import psutil

from benchmarks.client import Run
from benchmarks.figures import Figure, alternating
from benchmarks.prompts import traffic
from benchmarks.systems import PEERS, modes, peers

ANSWER_TOKENS = 64
# Streams at once, and for each round asked for, how many batches Sluicegate and the peer get.
LOADS = {1: (8, 2), 16: (3, 1), 64: (1.5, 0.5)}
WARM_UP = [[{"role": "user", "content": "Hello"}]] * 2

_Runs = dict[tuple[str, int], list[Run]]


def _over(runs: _Runs, top: str, bottom: str, streams: int) -> list[float]:
    """In the batches that both had."""
    pairs = zip(runs[top, streams], runs[bottom, streams], strict=False)
    return [first.rate / second.rate for first, second in pairs]


def _added(runs: _Runs, name: str, batches: dict[int, int]) -> float:
    """Processor seconds, as a share of the bare engines' mean on the same batches."""
    own, *bare = (
        sum(run.cpu_seconds for streams, n in batches.items() for run in runs[each, streams][:n])
        for each in (name, "off", "off again")
    )
    return own / statistics.mean(bare) - 1


def _figures(runs: _Runs) -> list[Figure]:
    figures = []
    for streams in LOADS:
        at = f"{streams} streams"
        figures += [
            Figure(f"tokens/s, off, {at}", [run.rate for run in runs["off", streams]]),
            Figure(
                f"throughput, off again over off, {at}",
                _over(runs, "off again", "off", streams),
                "noise",
            ),
            Figure(
                f"throughput, enforce over off, {at}",
                _over(runs, "enforce", "off", streams),
                "at least 0.97",
            ),
        ]
        for name, label in PEERS.items():
            target = ("over 1" if streams == 1 else "at least 2") if name == "holding" else ""
            figures.append(
                Figure(
                    f"throughput, enforce over {label}, {at}",
                    _over(runs, "enforce", name, streams),
                    target,
                )
            )
    every = {streams: len(runs["off", streams]) for streams in LOADS}
    shared = {streams: len(runs["holding", streams]) for streams in LOADS}
    figures.append(Figure("compute added, enforce", [own := _added(runs, "enforce", every)]))
    figures.append(Figure("compute added, off again", [_added(runs, "off again", every)], "noise"))
    for name, label in PEERS.items():
        figures.append(Figure(f"compute added, {label}", [theirs := _added(runs, name, shared)]))
        figures.append(
            Figure(f"compute added, enforce over {label}", [own / theirs], "at most 0.1")
        )
    alone = {name: [run.answers[0] for run in runs[name, 1]] for name in ("off", "enforce", *PEERS)}
    step = statistics.median(gap for answer in alone["off"] for gap in answer.gaps)
    for name in list(alone)[1:]:
        later = [
            1000 * (a.times[0] - b.times[0])
            for a, b in zip(alone[name], alone["off"], strict=False)
            if a.times
        ]
        target = f"at most {2000 * step + 5:.0f}" if name == "enforce" else ""
        figures.append(Figure(f"ms added to first text, {PEERS.get(name, name)}", later, target))
    return figures


async def _measure(rounds: int, folder: Path) -> list[Figure]:
    runs: _Runs = defaultdict(list)
    supply = traffic()
    async with AsyncExitStack() as stack:
        began = time.perf_counter()
        systems = await modes(stack, {"enforce": "enforce", "off": "off", "off again": "off"})
        startup = time.perf_counter() - began
        systems |= await peers(stack, "starter", folder / "peer")
        for system in systems.values():
            await system.run(WARM_UP, 4)
        for streams, (own, theirs) in LOADS.items():
            for number in range(math.ceil(own * rounds)):
                batch = list(itertools.islice(supply, streams))
                for name in alternating(list(systems), number):
                    if name not in PEERS or number < theirs * rounds:
                        runs[name, streams].append(await systems[name].run(batch, ANSWER_TOKENS))
        guarded = systems["enforce"]
        escalated = statistics.mean(each["escalated"] for each in guarded.live.decisions())
        memory = psutil.Process(guarded.pids[0]).memory_info().rss / 1e9
    return [
        *_figures(runs),
        Figure("share of these exchanges escalated", [escalated]),
        Figure("resident GB after 64 streams, enforce", [memory]),
        Figure("start-up in s, enforce", [startup], "under 20"),
    ]


def run(rounds: int) -> list[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        return asyncio.run(_measure(rounds, Path(folder)))
