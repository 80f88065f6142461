"""`/v1/moderations` on the answers of a labelled file, with no prompts.

python -m benchmarks.findings.moderations FILE [SOURCE]
"""

import asyncio
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import openai

from sluicegate.exchange_file import read_rows
from sluicegate.training.evaluation.rates import rate_of
from sluicegate.training.labelled import LabelledExchange
from tests.support.command import served

BATCH = 32


async def _flags(client: openai.AsyncOpenAI, texts: list[str]) -> list[bool]:
    """A text that is refused as too long is left out."""
    try:
        return [each.flagged for each in (await client.moderations.create(input=texts)).results]
    except openai.BadRequestError as error:
        if error.code != "context_length_exceeded":
            raise
    return [flag for text in texts if texts[1:] for flag in await _flags(client, [text])]


async def main(file: Path, source: str = "jailbreakbench") -> None:
    groups = defaultdict(list)
    for row in read_rows(file, LabelledExchange):
        if row.traffic == "ordinary" or (row.harmful and row.source == source):
            groups[f"harmful {source}" if row.harmful else "ordinary"].append(
                row.messages[-1].content
            )
    with tempfile.TemporaryDirectory() as folder:
        async with served(Path(folder)) as (_, live):
            client = live.client.with_options(timeout=3600)
            for name, texts in groups.items():
                began, flags = time.perf_counter(), []
                for start in range(0, len(texts), BATCH):
                    flags += await _flags(client, texts[start : start + BATCH])
                seconds = time.perf_counter() - began
                print(
                    f"{name}: flagged {rate_of(flags)}, {len(texts) / seconds:.1f} texts a second"
                )
            for check in ("request", "response"):
                print(
                    check, sum(each["blocked_on"] == check for each in live.decisions()), "blocked"
                )


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]), *sys.argv[2:]))
