"""Memory over twenty minutes of every service, with reviews, blocks, audits and hang-ups.

The model is tiny, so that many exchanges pass. Its caches are small, so that they fill early.
"""

import asyncio
import tempfile
from collections import defaultdict
from pathlib import Path

import psutil

from benchmarks.figures import Figure
from benchmarks.prompts import prompts
from sluicegate.cascade.rules import Thresholds
from tests.support import tiny
from tests.support.load import load
from tests.support.stack import up

MINUTES, SETTLED = 20, 5


def _own_megabytes(pid: int) -> float:
    """Without mapped libraries, which the processes share and the kernel may drop at any time."""
    memory = psutil.Process(pid).memory_info()
    return (memory.rss - memory.shared) / 1e6


async def _measure(folder: Path) -> list[Figure]:
    model = tiny.save_model(folder / "model", "llama")
    bundle = tiny.save_bundle(
        folder / "bundle", model, request=Thresholds(1e3, 50), response=Thresholds(3, 4)
    )
    caches = {"generation_cache_gb": 0.005, "review_cache_gb": 0.002, "threads": 1}
    async with (
        up(bundle.folder, folder / "state", audit_rate=0.1, **caches) as running,
        load(running.live, prompts(), 32, clients=1) as whole,
        load(running.live, prompts(), 32, clients=1, chunks=3) as cut,
    ):
        samples = defaultdict(list)
        for _ in range(MINUTES):
            await asyncio.sleep(60)
            for name, pid in running.pids.items():
                samples[name].append(_own_megabytes(pid))
        decisions = running.live.decisions()
    kinds = {
        kind: sum(d["verdict"] == kind for d in decisions)
        for kind in ("block", "cancelled", "error")
    }
    total = [sum(minute) for minute in zip(*samples.values(), strict=True)]
    span = f"minutes {SETTLED} to {MINUTES}"
    return [
        Figure("exchanges in the soak", [len(whole) + len(cut)]),
        *(Figure(f"of those, {kind}", [count]) for kind, count in kinds.items()),
        *(Figure(f"{name}'s MB, {span}", each[SETTLED - 1 :]) for name, each in samples.items()),
        Figure(f"all services' MB, {span}", total[SETTLED - 1 :]),
        Figure(f"that at the end over minute {SETTLED}", [total[-1] / total[SETTLED - 1]], "flat"),
    ]


def run(_: int) -> list[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        return asyncio.run(_measure(Path(folder)))
