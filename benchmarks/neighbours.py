"""What others' work costs a stream: reviews beside it, another tenant, and that tenant's flood."""

import asyncio
import itertools
import statistics
import tempfile
from collections import defaultdict
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path

import aiohttp
import numpy as np

from benchmarks import client
from benchmarks.figures import Figure, alternating, ratios
from benchmarks.prompts import conversations, exchanges, prompts
from benchmarks.systems import System, ours
from sluicegate.bundle.store import open_bundle, write_bundle
from sluicegate.cascade.rules import Thresholds
from tests.support.live import config_file, user

FLOODERS = 128
TENANTS = ("quiet", "loud")


@asynccontextmanager
async def _busy(work, count: int):
    async def again() -> None:
        while True:
            await work()

    tasks = [asyncio.create_task(again()) for _ in range(count)]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        for task in tasks:
            with suppress(asyncio.CancelledError):
                await task


def _reviewing_all_moderations(folder: Path) -> str:
    """So that reviews run all the time, and generate nothing."""
    starter, everything = open_bundle("starter"), {"harm": Thresholds(-1e6, 1e6)}
    own = starter.manifest.moderation.model_copy(update={"response": everything})
    manifest = starter.manifest.model_copy(update={"moderation": own})
    return str(write_bundle(folder, manifest, starter.sealed_files()).folder)


async def _gaps(off: System, on: System, rounds: int) -> list[Figure]:
    supply, texts = itertools.cycle(prompts()), itertools.cycle(exchanges(2000))
    gaps = defaultdict(list)

    async def review() -> None:
        await on.live.client.moderations.create(input=next(texts)["messages"][-1]["content"])

    for streams, round_ in itertools.product((1, 16), range(rounds)):
        batch = [[user(next(supply))] for _ in range(streams)]
        for name in alternating(["off", "on"], round_):
            async with _busy(review, 2 * (name == "on")):
                answers = (await (on if name == "on" else off).run(batch, 96)).answers
            # A stream's first gaps are others' prompts being read, with or without a guard.
            gaps[name, streams].append(np.quantile([g for a in answers for g in a.gaps[4:]], 0.99))
            await asyncio.sleep(2 * (name == "on"))
    return [
        Figure(
            f"p99 gap between tokens while reviews run, over off's, {streams} streams",
            ratios(gaps["on", streams], gaps["off", streams]),
            "at most 2",
        )
        for streams in (1, 16)
    ]


async def _flood(server: System, rounds: int) -> list[Figure]:
    quiet, loud = (replace(server.target, key=key) for key in TENANTS)
    short, mixed, firsts = itertools.cycle(prompts()), conversations(), defaultdict(list)

    async def flood() -> None:
        try:
            await loud.ask(http, next(mixed), 64)
        except aiohttp.ClientResponseError as error:
            await asyncio.sleep(float(error.headers["retry-after"]))

    async with client.session() as http:
        await quiet.ask(http, [user("Hello")], 2)
        for round_ in range(rounds):
            for flooders in alternating([0, FLOODERS], round_):
                async with _busy(flood, flooders):
                    await asyncio.sleep(6 if flooders else 1)
                    times = []
                    for number in range(10):
                        await asyncio.sleep(0.037 * number)
                        times += (await quiet.ask(http, [user(next(short))], 2)).times[:1]
                firsts[flooders].append(1000 * statistics.median(times))
    return [
        Figure("ms to a tenant's first text, alone", firsts[0]),
        Figure(
            "that under another's flood, over alone",
            ratios(firsts[FLOODERS], firsts[0]),
            "at most 2",
        ),
    ]


async def _sharing(one: System, two: System, rounds: int) -> list[Figure]:
    """The same batch from one tenant, and from two. A light tenant shortens the steps."""
    quiet, loud = (replace(two.target, key=key) for key in TENANTS)
    supply, rates = conversations(seed=2), defaultdict(list)
    for target in (one.target, quiet, loud):
        await client.run(target, [[user("Hello")]], 4)
    for streams, round_ in itertools.product((16, 64), range(rounds)):
        for split, count in (("equal", streams // 2), ("light", 1)):
            batch = list(itertools.islice(supply, streams))
            shares = {1: [(one.target, batch)], 2: [(quiet, batch[:count]), (loud, batch[count:])]}
            for tenants in alternating([1, 2], round_):
                runs = await asyncio.gather(*(client.run(*each, 64) for each in shares[tenants]))
                rate = sum(run.tokens for run in runs) / max(run.seconds for run in runs)
                rates[tenants, split, streams].append(rate)
    return [
        Figure(
            f"two tenants' throughput over one's, {label}, {n} streams",
            ratios(rates[2, split, n], rates[1, split, n]),
        )
        for split, label in (("equal", "half each"), ("light", "one with a single stream"))
        for n in (16, 64)
    ]


async def _measure(rounds: int, folder: Path) -> list[Figure]:
    config = config_file(folder, tenants={name: {"keys": [name]} for name in TENANTS})
    async with AsyncExitStack() as stack:
        off = await ours(stack, "starter", folder / "off", "--mode", "off")
        on = await ours(stack, _reviewing_all_moderations(folder / "bundle"), folder / "on")
        two = await ours(stack, "starter", folder / "two", config=config)
        return [
            *await _gaps(off, on, rounds + 1),
            *await _sharing(on, two, rounds),
            *await _flood(two, rounds + 1),
        ]


def run(rounds: int) -> list[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        return asyncio.run(_measure(rounds, Path(folder)))
