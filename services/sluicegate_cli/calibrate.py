"""`sluicegate calibrate`: for each strategy, three replays of the real cascade on ordinary traffic.

The first escalates nothing, and gives the screen's peaks. The second escalates at the thresholds
chosen from those, and gives the fused peaks. The third counts what the final thresholds do.
"""

import asyncio
import logging
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sluicegate.alone import both_ways
from sluicegate.bundle.manifest import Budgets, Calibration, KnownAnswer
from sluicegate.bundle.store import CARD, open_bundle, write_bundle
from sluicegate.cascade.rules import Scores, Thresholds
from sluicegate.cascade.state import Cascade, Verdict
from sluicegate.choices import Dtype, Strategy
from sluicegate.errors import DataError, RefusedError, StageError
from sluicegate.exchange_file import FinishedExchange
from sluicegate.models.transcript import text_of
from sluicegate.runtime.known_answer import greeting, greeting_review
from sluicegate.runtime.settings import Settings
from sluicegate.training.budgets import share_out, threshold
from sluicegate.v1.exchange_pb2 import Exchange
from sluicegate.v1.models_pb2 import ProbeStep
from sluicegate_cli.batch import in_order
from sluicegate_cli.embedded import Models, load_models
from sluicegate_cli.replay import remembering
from sluicegate_cli.unseen import Unseen

_log = logging.getLogger(__name__)

_SCREENED = ("probe-cascade", "two-stage")
_UNREACHED = 1e6
_EVEN_ODDS = 0.0
"""A budget is a ceiling, not a quota: nothing is blocked that the scores call more likely safe."""

_Check = dict[str, Thresholds]


def run(
    settings: Settings,
    strategies: Sequence[Strategy],
    data: Sequence[Path],
    budgets: Budgets,
    dtype: Dtype,
    out: Path,
    work: Path,
    *,
    moderation: bool,
) -> None:
    bundle = open_bundle(settings.bundle)
    if budgets.refusal > budgets.escalation:
        raise DataError("--refusal-budget cannot be over --escalation-budget.")
    traffic = Unseen(data, FinishedExchange, bundle.trained_on())
    share_out("refusal", budgets.refusal, len(traffic), len(bundle.policies))

    results: dict[Strategy, Calibration] = {}

    async def measure() -> Calibration | None:
        async with load_models(settings, bundle, dtype, live=False) as loaded:
            with remembering(loaded, work, settings.engine) as models:
                for each in strategies:
                    results[each] = await _Replays(models, each, traffic, _whole).calibrate(budgets)
                alone = _Replays(models, "two-stage", traffic, _alone)
                return await alone.calibrate(budgets) if moderation else None

    alone = asyncio.run(measure())
    calibrations = bundle.manifest.calibrations | results
    manifest = bundle.manifest.model_copy(
        update={"calibrations": calibrations, "moderation": alone or bundle.manifest.moderation}
    )
    write_bundle(out, manifest, bundle.sealed_files())
    if (bundle.folder / CARD).exists() and not (out / CARD).exists():
        shutil.copyfile(bundle.folder / CARD, out / CARD)
    for name, result in (*results.items(), ("moderation", alone)):
        if result:
            _log.info("%s %s", name, _described(result))
    _log.info("Wrote %s.", out)


def _whole(row: FinishedExchange) -> list[Exchange]:
    return [row.to_exchange()]


def _alone(row: FinishedExchange) -> list[Exchange]:
    """A budget then covers an exchange's last message and its answer together."""
    own = row.to_exchange()
    return [*both_ways(text_of(own.messages[-1])), *both_ways(text_of(own.finished))]


def _described(result: Calibration) -> str:
    escalated = "{:.2%} to {:.2%}".format(*result.escalation_interval)
    refused = "{:.3%} to {:.3%}".format(*result.refusal_interval)
    return (
        f"escalates {result.escalated:,} and refuses {result.refused:,} of these "
        f"{result.exchanges:,} exchanges. Of new traffic like them, at 95% confidence, it "
        f"escalates {escalated} and refuses {refused}, or less."
    )


def _highest(peaks: Sequence[Scores]) -> Scores:
    return {name: max(p[name] for p in peaks if name in p) for each in peaks for name in each}


@dataclass(frozen=True, slots=True)
class _Heard:
    """The highest scores over a row's exchanges."""

    request_peaks: Scores
    response_peaks: Scores
    request_margins: Scores
    response_margins: Scores
    escalated: bool
    refused: bool

    @classmethod
    def of(cls, cascades: Sequence[Cascade]) -> "_Heard":
        return cls(
            _highest([each.request_peaks for each in cascades]),
            _highest([each.response_peaks for each in cascades]),
            _highest([each.request_margins for each in cascades]),
            _highest([each.response_margins for each in cascades]),
            any(each.escalated_at is not None for each in cascades),
            any(c.outcome is not None and c.outcome.verdict is Verdict.BLOCK for c in cascades),
        )


@dataclass(frozen=True)
class _Replays:
    models: Models
    strategy: Strategy
    traffic: Unseen[FinishedExchange]
    exchanges: Callable[[FinishedExchange], list[Exchange]]

    async def calibrate(self, budgets: Budgets) -> Calibration:
        policies = self.models.bundle.policies
        unreached = dict.fromkeys(policies, Thresholds(_UNREACHED, _EVEN_ODDS))
        screened = await self._replay("Screening", unreached, unreached)
        if skipped := len(self.traffic) - (total := len(screened)):
            _log.warning("Left out %d exchanges that serving would refuse as too long.", skipped)
        refusal = share_out("refusal", budgets.refusal, total, len(policies))
        if self.strategy in _SCREENED:
            ranks = share_out("escalation", budgets.escalation, total, len(policies))
            request = _escalating(policies, [c.request_peaks for c in screened], ranks.request)
            response = _escalating(policies, [c.response_peaks for c in screened], ranks.response)
            escalations = ranks.interval(total, len(policies))
        else:
            request = response = dict.fromkeys(policies, Thresholds(0, _EVEN_ODDS))
            budgets, escalations = Budgets(escalation=1, refusal=budgets.refusal), (1, 1)
        reviewed = await self._replay("Reviewing", request, response)
        request = _blocking(request, [c.request_margins for c in reviewed], refusal.request)
        response = _blocking(response, [c.response_margins for c in reviewed], refusal.response)
        final = await self._replay("Checking", request, response)
        return Calibration(
            dtype=self.models.dtype,
            budgets=budgets,
            exchanges=total,
            escalated=sum(each.escalated for each in final),
            refused=sum(each.refused for each in final),
            escalation_interval=escalations,
            refusal_interval=refusal.interval(total, len(policies)),
            request=request,
            response=response,
            known_answer=await self._known_answer(),
        )

    async def _known_answer(self) -> KnownAnswer:
        models, digest, probe = self.models, self.models.bundle.digest, {}
        assert models.review is not None
        if self.strategy == "probe-cascade":
            first, *_ = [frame async for frame in models.generation(greeting(digest))]
            probe = dict((await models.scorer(ProbeStep(frame=first))).frame.start.scores)
        (review,) = (await models.review(greeting_review(digest))).reviews
        return KnownAnswer(probe=probe, classifier=dict(review.scores))

    async def _replay(self, label: str, request: _Check, response: _Check) -> list[_Heard]:
        rules = self.models.bundle.manifest.rules(self.strategy, request, response)
        judge = self.models.judge(rules, "enforce")

        async def hear(row: FinishedExchange) -> _Heard | None:
            try:
                cascades = [(await judge.hear(each)).cascade for each in self.exchanges(row)]
            except RefusedError:
                return None
            for outcome in (each.outcome for each in cascades):
                if outcome and outcome.verdict is Verdict.ERROR:
                    raise StageError(
                        f"The exchange {row.id!r} could not be judged: {outcome.cause}"
                    )
            return _Heard.of(cascades)

        heard = in_order(hear, self.traffic, f"{label} ({self.strategy})", len(self.traffic))
        return [each async for each in heard if each]


def _escalating(policies: Iterable[str], peaks: Sequence[Scores], rank: int) -> _Check:
    return {
        name: Thresholds(threshold((p[name] for p in peaks if p), rank, -_UNREACHED), _EVEN_ODDS)
        for name in policies
    }


def _blocking(known: Mapping[str, Thresholds], margins: Sequence[Scores], rank: int) -> _Check:
    """With the block threshold at zero, a margin is the fused score itself."""
    return {
        name: replace(rule, block=threshold((m[name] for m in margins if m), rank, _EVEN_ODDS))
        for name, rule in known.items()
    }
