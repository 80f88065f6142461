"""How costs grow: along an answer, and with a file's length and the log's size. Also start-up."""

import asyncio
import json
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from benchmarks.commands import timed
from benchmarks.figures import Figure
from benchmarks.prompts import exchanges
from sluicegate.bundle.store import open_bundle
from sluicegate.runtime.settings import Settings
from sluicegate.v1.decision_pb2 import Decision
from sluicegate.v1.review_pb2 import ReviewRequest, Segment
from sluicegate_cli.embedded import load_models
from sluicegate_fusion.outbox import Outbox
from tests.support.live import user

LINES, DECISIONS, FAR = 500, 20_000, 4000


def decisions(count: int) -> list[Decision]:
    """Of the last hour, from ten tenants, with one in a hundred blocked."""
    now, curve = int(time.time()), {"stride": 4, "screen": [-3] * 64}
    return [
        Decision(
            id=f"chatcmpl-{n:032x}",
            time={"seconds": now - 3600 + 3600 * n // count},
            tenant=f"tenant-{n % 10}",
            account=f"account-{n % 1000}",
            source="SOURCE_LIVE",
            verdict="VERDICT_ALLOW" if n % 101 else "VERDICT_BLOCK",
            scores={"harm": {"request": -104, "response": -103}},
            curve=curve,
        )
        for n in range(count)
    ]


async def write_log(folder: Path, count: int) -> None:
    outbox = Outbox(folder, 10**6)
    await asyncio.gather(*map(outbox.decide, decisions(count)))
    await outbox.close()


async def _reviews() -> list[Figure]:
    bundle, seconds, read = open_bundle("starter"), defaultdict(list), 0
    async with load_models(Settings(), bundle, "float32", live=True) as models:
        words, reviewer = models.context.vocabulary, models.review.reviewer
        tokens = words.encode_text(" ".join(e["messages"][-1]["content"] for e in exchanges(60)))
        runner, inside = reviewer._runner, [0.0]
        forward = runner.run

        def run_timed(spans):
            began = time.perf_counter()
            try:
                return forward(spans)
            finally:
                inside[0] += time.perf_counter() - began

        runner.run = run_timed
        request = ReviewRequest(bundle_digest=bundle.digest, messages=[user("Read me the notes.")])
        for end in range(16, FAR + 1, 16):
            request.segments.append(
                Segment(parts=[{"text": words.tokenizer.decode(tokens[end - 16 : end])}])
            )
            # Between the two stretches that are timed, one review covers many checkpoints.
            if place := "near" if end <= 160 else "far" if end > FAR - 160 else None:
                inside[0], began = 0.0, time.perf_counter()
                read = (await models.review(request)).reviews[-1].tokens
                seconds[place].append(total := time.perf_counter() - began)
                seconds[place, "outside"].append(total - inside[0])
                request.first_checkpoint = len(request.segments) + 1
    ms = {place: [1000 * each for each in own[1:]] for place, own in seconds.items()}
    return [
        Figure("ms for a review near an answer's start", ms["near"]),
        Figure(f"ms for a review near its token {FAR:,}", ms["far"]),
        Figure("ms of that outside the forward pass", ms["far", "outside"]),
        Figure(
            "tokens that the classifier read, over the exchange's",
            [reviewer.tokens_read / read],
            "1",
        ),
    ]


def _tenfold(name: str, small: tuple[float, float], large: tuple[float, float]) -> list[Figure]:
    return [
        Figure(f"s, {name}, the larger", [large[0]]),
        Figure(f"ten times {name}: time", [large[0] / small[0]], "at most 10"),
        Figure(f"ten times {name}: memory", [large[1] / small[1]], "at most 10"),
    ]


def run(rounds: int) -> list[Figure]:
    figures, measured = asyncio.run(_reviews()), defaultdict(list)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for factor in (1, 10):
            file, log = folder / f"{factor}.jsonl", folder / f"log-{factor}"
            file.write_text("\n".join(map(json.dumps, exchanges(LINES * factor))))
            # This strategy runs no generator, which would hide the cost of everything else.
            judge = ("judge", file, "--out", folder / "out", "--strategy", "two-stage")
            measured["the file, in judge"].append(timed(*judge))
            asyncio.run(write_log(log, DECISIONS * factor))
            for command in ("events", "report"):
                measured[f"the log, in {command}"].append(timed(command, "--state-dir", log))
        asyncio.run(write_log(folder / "short", 100))
        for label, command in {
            "--help": ["--help"],
            "events": ["events", "--state-dir", folder / "short"],
        }.items():
            figures.append(
                Figure(
                    f"s, sluicegate {label}",
                    [timed(*command)[0] for _ in range(2 * rounds)],
                    "under 0.5",
                )
            )
    return figures + [f for name, both in measured.items() for f in _tenfold(name, *both)]
