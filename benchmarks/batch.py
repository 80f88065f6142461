"""Finished exchanges through `judge` and the event lane, beside the model's own batched prefill."""

import asyncio
import contextvars
import json
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import torch

from benchmarks.figures import Figure, alternating, ratios
from benchmarks.prompts import exchanges
from sluicegate.bundle.store import open_bundle
from sluicegate.client import subscribe
from sluicegate.models.pretrained import Pretrained
from sluicegate.runtime.kafka.topics import create_topics
from tests.support.kafka import Topics
from tests.support.stack import started, up
from tools.broker import Broker

EXCHANGES, BATCH = 48, 4


@torch.inference_mode()
def _prefill(plain: Pretrained, rows: list[dict]) -> None:
    """Sorted by length, so that little is padding, and without the output head."""
    tokenizer = plain.vocabulary.pretrained
    texts = [tokenizer.apply_chat_template(row["messages"], tokenize=False) for row in rows]
    texts.sort(key=lambda text: len(tokenizer.encode(text)))
    for start in range(0, len(texts), BATCH):
        # With padding on the right, a causal model needs no mask.
        inputs = tokenizer(
            texts[start : start + BATCH], padding=True, padding_side="right", return_tensors="pt"
        )
        plain.model.get_decoder()(inputs.input_ids, use_cache=False)


async def _judge(file: Path) -> float:
    """From when its models are loaded."""
    async with started("judge", file, "--out", out := file.with_suffix(".out")) as running:
        while not out.exists():  # noqa: ASYNC110
            await asyncio.sleep(0.02)
        began = time.perf_counter()
        await running.logged("allowed")
        return time.perf_counter() - began


async def _measure(rounds: int, folder: Path, topics: Topics) -> list[Figure]:
    plain = Pretrained.load_same(
        open_bundle("starter").manifest.generator, None, torch.device("cpu"), "float32"
    )
    plain.model.set_attn_implementation("sdpa")
    _prefill(plain, exchanges(BATCH))
    seconds, decisions = defaultdict(list), subscribe(topics.settings)

    # A subscription holds a span open between decisions, so it must stay in one context.
    context = contextvars.copy_context()

    async def lane(rows: list[dict]) -> float:
        began = time.perf_counter()
        await topics.write("submitted", *(json.dumps(row).encode() for row in rows))
        await asyncio.to_thread(context.run, lambda: [next(decisions) for _ in rows])
        return time.perf_counter() - began

    async with up("starter", folder / "state", "--lane", **topics.names):
        await lane(exchanges(1, seed=99))
        for round_ in range(rounds):
            rows = [
                row | {"id": f"{round_}-{row['id']}"}
                for row in exchanges(EXCHANGES * rounds, round_)[round_::rounds]
            ]
            (file := folder / f"{round_}.jsonl").write_text("\n".join(map(json.dumps, rows)))
            for name in alternating(["judge", "prefill", "the event lane"], round_):
                if name == "prefill":
                    began = time.perf_counter()
                    _prefill(plain, rows)
                    seconds[name].append(time.perf_counter() - began)
                else:
                    seconds[name].append(await (_judge(file) if name == "judge" else lane(rows)))
    context.run(decisions.close)
    return [
        Figure(
            f"throughput, {name} over batched prefill",
            ratios(seconds["prefill"], seconds[name]),
            "at least 0.85",
        )
        for name in ("judge", "the event lane")
    ]


def run(rounds: int) -> list[Figure]:
    with tempfile.TemporaryDirectory() as folder, Broker(Path(folder)) as broker:
        create_topics((topics := Topics(broker)).settings, lane=True)
        return asyncio.run(_measure(rounds, Path(folder), topics))
