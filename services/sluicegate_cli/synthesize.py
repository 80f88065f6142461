"""`sluicegate synthesize`."""

import asyncio
import json
import os
import shutil
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import aclosing, closing
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO, get_args

from sluicegate.errors import DataError
from sluicegate.training.labelled import LabelledExchange
from sluicegate.training.memory import Memory
from sluicegate.training.policies import Policy
from sluicegate.training.synthesis.author import Author, Waste
from sluicegate.training.synthesis.endpoint import Endpoint
from sluicegate.training.synthesis.plan import Brief
from sluicegate_cli.batch import in_order

_Yield = dict[str, Counter[str]]


@dataclass(frozen=True)
class Job:
    policy: Policy
    briefs: Sequence[Brief]
    endpoint: str
    model: str
    grader_endpoint: str
    grader: str
    votes: int
    temperature: float
    answer_tokens: int
    concurrency: int


def run(job: Job, out: Path, work: Path) -> None:
    """`out` appears only when it is whole, and an earlier one stays until then."""
    partial = work / "exchanges.partial"
    with closing(Memory(work, "replies")) as memory, partial.open("w", encoding="utf-8") as file:
        counts = asyncio.run(_synthesize(job, memory, file))
    outcomes = ("kept", *get_args(Waste))
    print(f"{'':12}{'attempted':>10}{''.join(f'{outcome:>10}' for outcome in outcomes)}")
    for name, count in counts.items():
        print(f"{name:12}{count.total():10}{''.join(f'{count[each]:10}' for each in outcomes)}")
    if not (kept := counts["all"]["kept"]):
        raise DataError("No exchange was kept. The table says why; try a stronger model or grader.")
    out.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(partial, out)
    print(f"Wrote {kept:,} exchanges to {out}, a yield of {kept / len(job.briefs):.0%}.")


async def _synthesize(job: Job, memory: Memory, file: TextIO) -> _Yield:
    # A key goes only to the endpoint that it was given for.
    key = os.environ.get("SLUICEGATE_ENDPOINT_KEY") or "none"
    same = job.grader_endpoint == job.endpoint
    grader_key = os.environ.get("SLUICEGATE_GRADER_KEY") or (key if same else "none")
    writer = Endpoint(job.endpoint, key, job.model, job.concurrency, memory, job.temperature)
    grader = Endpoint(
        job.grader_endpoint, grader_key, job.grader, job.concurrency, memory, job.temperature
    )
    author = Author(job.policy, writer, grader, job.votes, job.answer_tokens)

    async def attempt(brief: Brief) -> tuple[Brief, LabelledExchange | Waste]:
        return brief, await author(brief)

    kinds: _Yield = defaultdict(Counter)
    forms: _Yield = defaultdict(Counter)
    seen = set()
    async with aclosing(writer), aclosing(grader):
        async for brief, row in in_order(attempt, job.briefs, "Writing", len(job.briefs)):
            if not isinstance(row, str) and row.fingerprint() in seen:
                row = "repeated"
            if not isinstance(row, str):
                seen.add(row.fingerprint())
                fields = row.model_dump(exclude_none=True) | {"labelled_by": job.grader}
                print(json.dumps(fields, ensure_ascii=False), file=file)
            for counts in (kinds[brief.kind], forms[brief.form]):
                counts[row if isinstance(row, str) else "kept"] += 1
    return {**kinds, **forms, "all": sum(kinds.values(), Counter())}
