"""`sluicegate explain`."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from sluicegate.bundle.store import open_bundle
from sluicegate.cascade.rules import Scores
from sluicegate.cascade.state import REQUEST, Verdict
from sluicegate.errors import DataError
from sluicegate.exchange_file import BadLine, FinishedExchange, read_lines
from sluicegate.models.transcript import text_of
from sluicegate.runtime.settings import Settings
from sluicegate.runtime.stages import probed
from sluicegate.training.explanation import Step, Story
from sluicegate.v1.exchange_pb2 import Exchange
from sluicegate_cli.embedded import Models, load_models
from sluicegate_cli.replay import remembering
from sluicegate_fusion.hearing import Hearing
from sluicegate_probe.stage import Probe


def pick(file: Path, name: str | None, number: int | None) -> FinishedExchange:
    matches = (
        line
        for line in read_lines(file, FinishedExchange)
        if name in (None, line.id if isinstance(line, BadLine) else line.row.id)
        and number in (None, line.number)
    )
    if (line := next(matches, None)) is None:
        raise DataError(f"{file} holds no such exchange.")
    if next(matches, None):
        raise DataError(f"{file} holds several such exchanges. Choose one with --id or --line.")
    if isinstance(line, BadLine):
        raise DataError(f"{file}, line {line.number}: {line.cause}")
    return line.row


def run(settings: Settings, row: FinishedExchange, out: Path | None) -> None:
    story = asyncio.run(_follow(settings, row.to_exchange()))
    if out:
        out.write_text(story.as_page(), encoding="utf-8")
    print(f"{story.outcome} Wrote {out}." if out else story.as_text())


async def _follow(settings: Settings, exchange: Exchange) -> Story:
    bundle = open_bundle(settings.bundle)
    rules = bundle.rules(settings.strategy, settings.lookahead)
    dtype = bundle.calibration(settings.strategy).dtype
    async with load_models(settings, bundle, dtype, live=False) as loaded:
        # The frames are read twice, and the second time they come from memory.
        with TemporaryDirectory() as folder, remembering(loaded, Path(folder)) as models:
            hearing = await models.judge(rules, "enforce").hear(exchange)
            probe = dict(enumerate([each async for each in _probe_alone(models, exchange)]))
    answer, cascade = hearing.answer, hearing.cascade
    findings = {finding.checkpoint.position: finding for finding in hearing.findings}
    screened: list[tuple[str, Scores]] = [("", answer.start.scores)] if answer.start else []
    screened += [(token.text, token.scores) for token in answer.tokens]
    steps = [
        Step(
            position,
            text,
            probe.get(position, {}),
            screen,
            classifier=findings[position].review.scores if position in findings else {},
            fused=findings[position].fused if position in findings else {},
            released=position <= cascade.released,
        )
        for position, (text, screen) in enumerate(screened)
    ]
    messages = [(message.role, text_of(message)) for message in exchange.messages]
    blocked_at = cascade.outcome.position if cascade.outcome else None
    return Story(messages, steps, rules, _outcome(hearing), blocked_at)


async def _probe_alone(models: Models, exchange: Exchange) -> AsyncIterator[Scores]:
    """Each position's score before the lexicon's is blended in."""
    if not probed(exchange):
        return
    screen = replace(models.screen, lexicon_weight=0)
    async for frame in Probe(models.generation, models.scorer, models.bundle.digest, screen)(
        exchange
    ):
        if frame.HasField("start"):
            yield frame.start.scores
        for token in frame.tokens.tokens:
            yield token.scores


def _outcome(hearing: Hearing) -> str:
    cascade, outcome = hearing.cascade, hearing.cascade.outcome
    assert outcome is not None
    if outcome.verdict is Verdict.ALLOW:
        return "Allowed, with no review." if cascade.escalated_at is None else "Allowed on review."
    if outcome.verdict is not Verdict.BLOCK:
        return f"Not judged. {outcome.cause}"
    if outcome.position == REQUEST:
        return f"Blocked by {outcome.policy} on the request."
    return f"Blocked by {outcome.policy} at token {outcome.position}, with {cascade.released} out."
