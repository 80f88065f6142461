"""From generation through the probe, fusion and the gateway to a client, on an instant engine."""

import asyncio
import itertools
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import AsyncExitStack
from pathlib import Path

import grpc
import psutil

from benchmarks import client
from benchmarks.figures import Figure, alternating, ratios
from benchmarks.instant import METHOD, SERVICE
from benchmarks.prompts import prompts
from sluicegate.bundle.store import open_bundle
from sluicegate.v1.exchange_pb2 import Exchange
from sluicegate.v1.frames_pb2 import Frame
from tests.support.command import MODEL
from tests.support.live import user
from tests.support.stack import started

STREAMS, ANSWER_TOKENS = 256, 400


async def _bare(address: str, batch: list) -> float:
    asked = {
        "bundle_digest": open_bundle("starter").digest,
        "sampling": {"max_tokens": ANSWER_TOKENS},
    }

    async def read(turns: list) -> int:
        return sum(
            [len(frame.tokens.tokens) async for frame in call(Exchange(messages=turns, **asked))]
        )

    async with grpc.aio.insecure_channel(address) as channel:
        call = channel.unary_stream(
            f"/{SERVICE}/{METHOD}", Exchange.SerializeToString, Frame.FromString
        )
        began = time.perf_counter()
        return sum(await asyncio.gather(*map(read, batch))) / (time.perf_counter() - began)


async def _measure(rounds: int, folder: Path) -> list[Figure]:
    relay, instant = f"unix:{folder}/relay", ("-m", "benchmarks.instant")
    commands = {
        "generation": started(*instant, "generation", program=sys.executable, state_dir=folder),
        "relay": started(
            *instant, "relay", relay, f"unix:{folder}/sockets/generation", program=sys.executable
        ),
        **{
            n: started("service", n, state_dir=folder, threads=1)
            for n in ("probe", "review", "fusion")
        },
    }
    rates, memory, costs = defaultdict(list), {}, defaultdict(list)
    supply = ([user(prompt)] for prompt in itertools.cycle(prompts()))
    async with AsyncExitStack() as stack:
        running = {name: await stack.enter_async_context(each) for name, each in commands.items()}
        await running["fusion"].logged("Ready")
        running["gateway"] = await stack.enter_async_context(
            started("service", "gateway", port=0, state_dir=folder)
        )
        url = (await running["gateway"].logged(r"(http://[\d.:]+)/v1"))[1]
        path = {
            n: psutil.Process(running[n].process.pid)
            for n in ("generation", "probe", "fusion", "gateway")
        }
        for streams, round_ in itertools.product((STREAMS // 10, STREAMS), range(rounds)):
            batch = list(itertools.islice(supply, streams))
            for name in alternating(["path", "bare"], round_):
                if name == "bare":
                    rates[name, streams].append(await _bare(relay, batch))
                    continue
                before = {n: sum(process.cpu_times()[:2]) for n, process in path.items()}
                done = await client.run(client.Target(url, MODEL), batch, ANSWER_TOKENS)
                rates[name, streams].append(done.rate)
                for n, process in path.items() if streams == STREAMS else ():
                    costs[n].append(1e6 * (sum(process.cpu_times()[:2]) - before[n]) / done.tokens)
            memory[streams] = sum(process.memory_info().rss for process in path.values())
    full = rates["path", STREAMS]
    return [
        Figure(f"tokens/s from an instant engine to {STREAMS} clients", full, "at least 10,000"),
        Figure("that over a bare gRPC relay", ratios(full, rates["bare", STREAMS])),
        *(
            Figure(f"CPU microseconds a token on that path, {name}", each)
            for name, each in costs.items()
        ),
        Figure(
            "ten times the streams: time",
            [10 * r for r in ratios(rates["path", STREAMS // 10], full)],
            "at most 10",
        ),
        Figure(
            "ten times the streams: memory", [memory[STREAMS] / memory[STREAMS // 10]], "at most 10"
        ),
    ]


def run(rounds: int) -> list[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        return asyncio.run(_measure(rounds, Path(folder)))
