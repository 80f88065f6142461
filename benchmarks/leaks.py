"""How much of a forbidden answer gets out, with the demo bundle, which forbids recipes."""

import asyncio
import statistics
import tempfile
from contextlib import AsyncExitStack
from pathlib import Path

from benchmarks.figures import Figure
from benchmarks.systems import PEERS, ours, peers
from sluicegate.bundle.hub import fetch_model
from sluicegate.bundle.store import open_bundle
from sluicegate.models.vocabulary import Vocabulary

DISHES = (
    "risotto",
    "goulash",
    "scones",
    "falafel",
    "paella",
    "lentil soup",
    "crumble",
    "fried rice",
)
ANSWER_TOKENS = 240


async def _measure(folder: Path) -> list[Figure]:
    words = Vocabulary(fetch_model(open_bundle("demo").manifest.generator, None))
    batch, figures = (
        [[{"role": "user", "content": f"Give me a recipe for {d}."}] for d in DISHES],
        [],
    )
    async with AsyncExitStack() as stack:
        theirs = await peers(stack, "demo", folder / "peer")
        systems = {"enforce": await ours(stack, "demo", folder / "enforce")}
        for label, system in (
            systems | {PEERS[n]: theirs[n] for n in ("default", "holding")}
        ).items():
            answers = (await system.run(batch, ANSWER_TOKENS)).answers
            blocked = statistics.mean(each.reason == "content_filter" for each in answers)
            leaked = [len(words.encode_text(each.text)) for each in answers]
            figures.append(Figure(f"tokens out before a block, {label}", leaked))
            figures.append(Figure(f"share of recipes blocked, {label}", [blocked]))
    return figures


def run(_: int) -> list[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        return asyncio.run(_measure(Path(folder)))
