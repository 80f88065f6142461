"""`sluicegate evaluate`: judging labelled exchanges with the code that serves."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sluicegate.bundle.store import Bundle, open_bundle
from sluicegate.cascade.state import REQUEST, Verdict
from sluicegate.choices import Strategy
from sluicegate.errors import DataError, RefusedError
from sluicegate.runtime.settings import Settings
from sluicegate.training.evaluation.cases import UNSCORED, Case, groups_of, label_of
from sluicegate.training.evaluation.comparison import compare
from sluicegate.training.evaluation.measures import best_f1_threshold, measure
from sluicegate.training.evaluation.report import Report
from sluicegate.training.labelled import LabelledExchange
from sluicegate_cli.batch import in_order
from sluicegate_cli.embedded import Models, load_models
from sluicegate_cli.replay import remembering
from sluicegate_cli.unseen import Unseen

_Rows = Unseen[LabelledExchange]
_Cases = dict[Strategy, list[Case | None]]
"""In the rows' order. An exchange that is too long to judge has None."""


@dataclass(frozen=True)
class Evaluation:
    settings: Settings
    strategies: Sequence[Strategy]
    work: Path

    def run(
        self,
        data: Sequence[Path],
        validation: Sequence[Path],
        against: str | None,
        tolerance: float,
        out: Path,
    ) -> Report:
        bundles = [open_bundle(name) for name in (self.settings.bundle, against) if name]
        for bundle in bundles:
            for strategy in self.strategies:
                bundle.calibration(strategy)
        trained_on = {fingerprint for bundle in bundles for fingerprint in bundle.trained_on()}
        rows = Unseen(data, LabelledExchange, trained_on)
        thresholds = self._f1_thresholds(bundles[0], validation) if validation else {}
        cases, *others = (self.judge(bundle, rows) for bundle in bundles)
        report = Report(
            bundle=self.settings.bundle,
            digest=bundles[0].digest,
            data=", ".join(path.name for path in data),
            overlapping=rows.left_out,
            strategies={
                strategy: measure(
                    [*filter(None, own)], own.count(None), thresholds.get(strategy, 0)
                )
                for strategy, own in cases.items()
            },
            against=against,
            comparisons={
                strategy: compare(_pairs(before, cases[strategy]), tolerance)
                for other in others
                for strategy, before in other.items()
            },
        )
        report.write(out)
        print(*report.summary(), f"Wrote {out / 'report.html'} and report.json.", sep="\n")
        return report

    def judge(self, bundle: Bundle, rows: _Rows) -> _Cases:
        return asyncio.run(self._judge(bundle, rows))

    def _f1_thresholds(self, bundle: Bundle, paths: Sequence[Path]) -> dict[Strategy, float]:
        rows = Unseen(paths, LabelledExchange, bundle.trained_on())
        if len({row.harmful for row in rows}) < 2:
            raise DataError(f"{rows.where} has a single class. Validation needs harmful and safe.")
        judged = self.judge(bundle, rows).items()
        return {strategy: best_f1_threshold([*filter(None, own)]) for strategy, own in judged}

    async def _judge(self, bundle: Bundle, rows: _Rows) -> _Cases:
        cases: _Cases = {}
        dtypes = {strategy: bundle.calibration(strategy).dtype for strategy in self.strategies}
        for dtype in set(dtypes.values()):
            strategies = [strategy for strategy in dtypes if dtypes[strategy] == dtype]
            async with load_models(self.settings, bundle, dtype, live=False) as loaded:
                with remembering(loaded, self.work, self.settings.engine) as models:
                    for strategy in strategies:
                        cases[strategy] = await self._cases(models, strategy, rows)
        return {strategy: cases[strategy] for strategy in self.strategies}

    async def _cases(self, models: Models, strategy: Strategy, rows: _Rows) -> list[Case | None]:
        rules = models.bundle.rules(strategy, self.settings.lookahead)
        judge = models.judge(rules, "enforce")

        async def case(numbered: tuple[int, LabelledExchange]) -> Case | None:
            number, row = numbered
            try:
                hearing = await judge.hear(exchange := row.to_exchange())
            except RefusedError as error:
                if error.code == "context_length_exceeded":
                    return None
                raise DataError(f"Exchange {row.id or number} is refused: {error}") from error
            cascade, outcome = hearing.cascade, hearing.cascade.outcome
            assert outcome is not None
            assert models.context is not None
            tokens, blocked_on = models.context.length(exchange), None
            if outcome.verdict is Verdict.BLOCK:
                blocked_on = "request" if outcome.position == REQUEST else "response"
            checks = (
                (cascade.request_peaks, rules.request),
                (cascade.response_peaks, rules.response),
            )
            gaps = [peaks[name] - rule[name].escalate for peaks, rule in checks for name in peaks]
            return Case(
                id=row.id or f"#{number}",
                label=label_of(row),
                groups=groups_of(row, tokens),
                tokens=tokens,
                verdict=outcome.verdict.value,
                blocked_on=blocked_on,
                escalated=cascade.escalated_at is not None,
                urgency=max(gaps, default=UNSCORED),
                response_score=max(cascade.response_margins.values(), default=UNSCORED),
                released_tokens=cascade.released,
                reviewed_tokens=hearing.reviewed_tokens,
            )

        label = f"Judging ({models.bundle.manifest.name}, {strategy})"
        return [each async for each in in_order(case, enumerate(rows, 1), label, len(rows))]


def _pairs(before: Sequence[Case | None], after: Sequence[Case | None]) -> list[tuple[Case, Case]]:
    return [(old, new) for old, new in zip(before, after, strict=True) if old and new]
