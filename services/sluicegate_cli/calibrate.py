"""`sluicegate calibrate`: three replays of the real cascade over ordinary traffic.

The first escalates nothing, and gives the probe's peaks. The second escalates at the thresholds
chosen from those, and gives the fused peaks. The third counts what the final thresholds do.
"""

import asyncio
import logging
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sluicegate.bundle.manifest import Budgets, Calibration, KnownAnswer
from sluicegate.bundle.store import CARD, Bundle, open_bundle, write_bundle
from sluicegate.cascade.rules import Rules, Thresholds
from sluicegate.cascade.state import UNESCALATED, Cascade, Verdict
from sluicegate.choices import Dtype
from sluicegate.errors import DataError, RefusedError, StageError
from sluicegate.exchange_file import FinishedExchange, read_rows
from sluicegate.runtime.known_answer import greeting, greeting_review
from sluicegate.runtime.settings import Settings
from sluicegate.training.budgets import Ranks, share_out, threshold
from sluicegate.v1.exchange_pb2 import Exchange
from sluicegate.v1.models_pb2 import ProbeStep
from sluicegate_cli.batch import in_order
from sluicegate_cli.embedded import Models, load_models
from sluicegate_cli.replay import remembering

_log = logging.getLogger(__name__)

_UNREACHED = 1e6
_EVEN_ODDS = 0.0
"""A budget is a ceiling, not a quota: nothing is blocked that the scores call more likely safe."""


@dataclass(frozen=True)
class _Traffic:
    paths: Sequence[Path]

    def __iter__(self) -> Iterator[Exchange]:
        return (
            row.to_exchange() for path in self.paths for row in read_rows(path, FinishedExchange)
        )


def run(
    settings: Settings, data: Sequence[Path], budgets: Budgets, dtype: Dtype, out: Path, work: Path
) -> None:
    bundle, traffic = open_bundle(settings.bundle), _Traffic(data)
    if budgets.refusal > budgets.escalation:
        raise DataError("--refusal-budget cannot be over --escalation-budget.")
    if pipe := next((path for path in data if path.exists() and not path.is_file()), None):
        raise DataError(f"{pipe} is not a regular file, and calibration reads it several times.")
    total = sum(1 for _ in traffic)
    _ranks(bundle, budgets, total)

    async def measure() -> Calibration:
        async with load_models(settings, bundle, dtype, live=False) as models:
            with remembering(models, dtype, work) as remembered:
                return await _calibrate(remembered, traffic, total, budgets, dtype)

    result = asyncio.run(measure())
    calibrations = {**bundle.manifest.calibrations, settings.strategy: result}
    manifest = bundle.manifest.model_copy(update={"calibrations": calibrations})
    write_bundle(out, manifest, bundle.sealed_files())
    if (bundle.folder / CARD).exists() and not (out / CARD).exists():
        shutil.copyfile(bundle.folder / CARD, out / CARD)
    _log.info(
        "Wrote %s. Of these %d exchanges it escalates %d and refuses %d.",
        out,
        result.exchanges,
        result.escalated,
        result.refused,
    )


def _ranks(bundle: Bundle, budgets: Budgets, exchanges: int) -> tuple[Ranks, Ranks]:
    refusal = share_out("refusal", budgets.refusal, exchanges, len(bundle.policies))
    return share_out("escalation", budgets.escalation, exchanges, len(bundle.policies)), refusal


async def _calibrate(
    models: Models, traffic: _Traffic, total: int, budgets: Budgets, dtype: Dtype
) -> Calibration:
    bundle = models.bundle
    unreached = dict.fromkeys(bundle.policies, Thresholds(_UNREACHED, _EVEN_ODDS))
    rules = bundle.manifest.rules(unreached, unreached)

    screened = await _replay(models, rules, traffic, total, "Scoring")
    if skipped := total - len(screened):
        _log.warning("Left out %d exchanges that serving would refuse as too long.", skipped)
    escalation, refusal = _ranks(bundle, budgets, len(screened))

    def escalate(margins: Sequence[Mapping[str, float]], rank: int) -> dict[str, Thresholds]:
        def at(name: str) -> float:
            peaks = (m[name] - UNESCALATED + _UNREACHED for m in margins if m)
            return threshold(peaks, rank, -_UNREACHED)

        return {name: Thresholds(at(name), _EVEN_ODDS) for name in bundle.policies}

    rules = replace(
        rules,
        request=escalate([each.request_margins for each in screened], escalation.request),
        response=escalate([each.response_margins for each in screened], escalation.response),
    )
    reviewed = await _replay(models, rules, traffic, total, "Reviewing")

    def block(
        known: Mapping[str, Thresholds], margins: Sequence[Mapping[str, float]], rank: int
    ) -> dict[str, Thresholds]:
        # With the block threshold at zero, a margin is the fused score itself.
        return {
            name: replace(rule, block=threshold((m[name] for m in margins if m), rank, _EVEN_ODDS))
            for name, rule in known.items()
        }

    request = block(rules.request, [each.request_margins for each in reviewed], refusal.request)
    response = block(rules.response, [each.response_margins for each in reviewed], refusal.response)
    final = await _replay(
        models, bundle.manifest.rules(request, response), traffic, total, "Checking"
    )
    return Calibration(
        dtype=dtype,
        budgets=budgets,
        exchanges=len(final),
        escalated=sum(each.escalated_at is not None for each in final),
        refused=sum(bool(each.outcome and each.outcome.verdict is Verdict.BLOCK) for each in final),
        request=request,
        response=response,
        known_answer=await _known_answer(models),
    )


async def _known_answer(models: Models) -> KnownAnswer:
    assert models.review is not None
    first, *_ = [frame async for frame in models.generation(greeting(models.bundle.digest))]
    scored = await models.scorer(ProbeStep(frame=first))
    (review,) = (await models.review(greeting_review(models.bundle.digest))).reviews
    return KnownAnswer(probe=dict(scored.frame.start.scores), classifier=dict(review.scores))


async def _replay(
    models: Models, rules: Rules, traffic: _Traffic, total: int, label: str
) -> list[Cascade]:
    judge = models.judge(rules, "enforce")

    async def hear(exchange: Exchange) -> Cascade | None:
        try:
            hearing = await judge.hear(exchange)
        except RefusedError:
            return None
        outcome = hearing.cascade.outcome
        if outcome and outcome.verdict is Verdict.ERROR:
            raise StageError(f"The exchange {exchange.id!r} could not be judged: {outcome.cause}")
        return hearing.cascade

    return [cascade async for cascade in in_order(hear, traffic, label, total) if cascade]
