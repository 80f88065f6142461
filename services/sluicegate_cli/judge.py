"""`sluicegate judge`."""

import asyncio
import logging
from collections import Counter
from contextlib import suppress
from pathlib import Path

from sluicegate.bundle.store import open_bundle
from sluicegate.errors import DataError
from sluicegate.exchange_file import BadLine, FinishedExchange, GoodLine, read_lines
from sluicegate.lines import to_line
from sluicegate.runtime.settings import Settings
from sluicegate.v1.decision_pb2 import VERDICT_ALLOW, VERDICT_BLOCK, VERDICT_ERROR, Decision
from sluicegate.v1.exchange_pb2 import Exchange, Message
from sluicegate_cli.batch import in_order
from sluicegate_cli.embedded import load_models
from sluicegate_fusion.decisions import failure

_log = logging.getLogger(__name__)


def run(settings: Settings, file: Path, out: Path) -> None:
    if out.exists() and out.samefile(file):
        raise DataError(f"--out would overwrite the input {file}. Name another file.")
    if (total := _count(file)) == 0:
        raise DataError(f"{file} holds no exchanges.")
    verdicts = asyncio.run(_judge(settings, file, out, total))
    _log.info("%d allowed, %d blocked.", verdicts[VERDICT_ALLOW], verdicts[VERDICT_BLOCK])
    if errors := verdicts[VERDICT_ERROR]:
        raise DataError(f"{errors} could not be judged. Each has its line and cause in {out}.")


def _count(file: Path) -> int | None:
    """Unknown for a pipe, which can be read only once, and for a file that breaks off."""
    with suppress(DataError):
        if file.is_file():
            return sum(1 for _ in read_lines(file, FinishedExchange))
    return None


async def _judge(settings: Settings, file: Path, out: Path, total: int | None) -> Counter[int]:
    bundle = open_bundle(settings.bundle)
    dtype = bundle.calibration(settings.strategy).dtype
    verdicts: Counter[int] = Counter()
    async with load_models(settings, bundle, dtype, live=False) as models:
        judge = models.judge(bundle.rules(settings.strategy, settings.lookahead), settings.mode)

        async def decide(line: GoodLine[FinishedExchange] | BadLine) -> tuple[int, Decision]:
            if isinstance(line, BadLine):
                exchange = Exchange(id=line.id, finished=Message())
                return line.number, failure(exchange, judge.policy, line.cause)
            return line.number, await judge(line.row.to_exchange())

        lines = read_lines(file, FinishedExchange)
        with out.open("w", encoding="utf-8", buffering=1) as results:
            async for number, decision in in_order(decide, lines, "Judging", total):
                verdicts[decision.verdict] += 1
                if decision.error:
                    decision.error = f"line {number}: {decision.error}"
                print(to_line(decision, line=number), file=results)
    return verdicts
