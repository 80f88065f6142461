"""Every other feature through its interface, on a small input and a large one."""

import asyncio
import json
import tempfile
import time
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path

from aiohttp import web

from benchmarks.commands import timed
from benchmarks.figures import Figure
from benchmarks.growth import write_log
from benchmarks.prompts import conversations, exchanges
from benchmarks.systems import ours
from tests.support import tiny, toy_data
from tests.support.live import eventually
from tools.broker import free_ports

KEY = "0123456789abcdef"


def _making(folder: Path) -> list[Figure]:
    """On a tiny model, so that the time is the commands' own."""
    model, figures = tiny.save_model(folder / "model", "llama"), []
    (policy := folder / "digits.md").write_text("No digits.")
    for rows in (200, 2000):
        data, ordinary, test = (
            toy_data.write(folder / f"{seed}.jsonl", rows, seed, share)
            for seed, share in enumerate((0.5, 0, 0.5))
        )
        bundle, budgets = (
            folder / f"bundle-{rows}",
            ("--escalation-budget", 0.2, "--refusal-budget", 0.02),
        )
        commands = {
            "train": (
                "--generator",
                model,
                "--classifier",
                model,
                "--policy",
                policy,
                "--data",
                data,
                "--out",
                bundle,
            ),
            "calibrate": ("--bundle", bundle, "--data", ordinary, *budgets),
            "evaluate": ("--bundle", bundle, "--data", test, "--out", folder / f"report-{rows}"),
        }
        figures += [
            Figure(f"s, {name}, {rows:,} rows", [timed(name, *flags)[0]])
            for name, flags in commands.items()
        ]
    for sentences, row in ((1, exchanges(1)[0]), (12, exchanges(1)[0])):
        row["messages"][-1]["content"] = " ".join(
            e["messages"][-1]["content"] for e in exchanges(sentences)
        )
        (file := folder / "one.jsonl").write_text(json.dumps(row))
        words = len(row["messages"][-1]["content"].split())
        figures.append(
            Figure(
                f"s, explain, {words:,} words",
                [timed("explain", file, "--out", folder / "x.html")[0]],
            )
        )
    return figures


async def _seconds(call, rounds: int) -> list[float]:
    results = []
    for _ in range(rounds):
        began = time.perf_counter()
        (await call()).raise_for_status()
        results.append(time.perf_counter() - began)
    return results


async def _upstream(stack: AsyncExitStack) -> str:
    """It answers at once, so that the time is the guard's."""
    words = " ".join(e["messages"][-1]["content"] for e in exchanges(4)).split()[:300]
    deltas = [*(({"content": f" {word}"}, None) for word in words), ({}, "stop")]
    events = [{"choices": [{"delta": delta, "finish_reason": end}]} for delta, end in deltas]
    events.append({"choices": [], "usage": {"completion_tokens": len(words)}})
    lines = [f"data: {json.dumps(event)}\n\n".encode() for event in events]

    async def answer(request: web.Request) -> web.StreamResponse:
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        for line in lines:
            await response.write(line)
        return response

    (app := web.Application()).router.add_post("/v1/chat/completions", answer)
    await (runner := web.AppRunner(app)).setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    stack.push_async_callback(runner.cleanup)
    return f"http://127.0.0.1:{runner.addresses[0][1]}"


async def _served(folder: Path, rounds: int) -> list[Figure]:
    figures, supply = [], conversations()
    for count in (20_000, 200_000):
        await write_log(state := folder / f"log-{count}", count)
        async with AsyncExitStack() as stack:
            flags = ("--upstream", await _upstream(stack), "--strategy", "two-stage")
            server = await ours(
                stack,
                "starter",
                state,
                *flags,
                admin_key=KEY,
                admin_port=(port := free_ports(1)[0]),
            )
            server.live.admin, newest = f"http://127.0.0.1:{port}", f"chatcmpl-{count - 1:032x}"
            admin = server.live.with_key(KEY)

            async def caught_up(admin=admin, newest=newest):
                return (await admin.get("/api/decisions", id=newest)).json()

            await eventually(caught_up)
            for path, query in (
                ("decisions", {}),
                ("decisions", {"account": "nobody"}),
                ("rates", {}),
                ("report", {}),
            ):
                seconds = await _seconds(partial(admin.get, f"/api/{path}", **query), rounds)
                name = (
                    f"ms, the console's {path}{' with no match' * bool(query)}, {count:,} decisions"
                )
                figures.append(Figure(name, [1000 * each for each in seconds]))
            if count > 20_000:
                continue
            for size in (1, 256):
                texts = [each["messages"][-1]["content"] for each in exchanges(size, size)]
                seconds = await _seconds(
                    partial(server.live.send, "/v1/moderations", {"input": texts}), rounds
                )
                figures.append(
                    Figure(
                        f"ms a text, moderations, {size} at once",
                        [1000 * s / size for s in seconds],
                    )
                )
            for streams in (1, 64):
                runs = [
                    await server.run([next(supply) for _ in range(streams)], 400)
                    for _ in range(rounds)
                ]
                figures.append(
                    Figure(
                        f"words/s from an instant upstream, {streams} streams",
                        [r.rate for r in runs],
                    )
                )
    return figures


def run(rounds: int) -> list[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        return asyncio.run(_served(Path(folder), rounds)) + _making(Path(folder))
