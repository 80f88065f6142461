"""Judging an answer again after it has gone out, for a second event that changes nothing.

An audit reviews a sample of what the screen let through, to measure what it misses. A trial asks a
bundle that is not enforced yet.
"""

import asyncio
import random
from collections.abc import Iterable
from dataclasses import replace

from sluicegate.cascade.state import Verdict
from sluicegate.errors import StageError
from sluicegate.runtime import metrics, tracing
from sluicegate.runtime.stages import replaying
from sluicegate.v1.decision_pb2 import ACTION_NONE, SOURCE_AUDIT, SOURCE_TRIAL, Decision, Source
from sluicegate.v1.exchange_pb2 import Exchange
from sluicegate.v1.review_pb2 import ReviewRequest, ReviewResponse
from sluicegate_fusion import decisions
from sluicegate_fusion.captures import Captures
from sluicegate_fusion.hearing import Hearing
from sluicegate_fusion.judge import Judge
from sluicegate_fusion.outbox import Outbox

_MOST_PENDING = 64


class SecondLooks:
    def __init__(self, audit_rate: float, captures: Captures) -> None:
        self._captures = captures
        self._audit_rate = audit_rate
        self._pending: dict[asyncio.Task[None], Judge] = {}

    @property
    def judges(self) -> Iterable[Judge]:
        return self._pending.values()

    def begin(self, exchange: Exchange, judge: Judge, hearing: Hearing, outbox: Outbox) -> None:
        cascade, looks = hearing.cascade, dict[Source, Judge]()
        allowed = cascade.outcome and cascade.outcome.verdict is Verdict.ALLOW
        if allowed and cascade.escalated_at is None and random.random() < self._audit_rate:
            frames = replaying(hearing.answer.frames(judge.policy.bundle_digest))
            stages = replace(judge.stages, probe=frames)
            looks[SOURCE_AUDIT] = Judge(judge.policy.escalating_all(), stages, None)
        if judge.trial and hearing.answer.start:
            looks[SOURCE_TRIAL] = judge.trial
        for source, own in looks.items():
            if len(self._pending) >= _MOST_PENDING:
                metrics.AUDITS_DROPPED.inc()
                continue
            task = asyncio.create_task(self._keep(exchange, hearing, own, source, outbox))
            self._pending[task] = own
            task.add_done_callback(self._pending.pop)

    async def _keep(
        self, exchange: Exchange, first: Hearing, judge: Judge, source: Source, outbox: Outbox
    ) -> None:
        decision = await _look(_finished(exchange, first), judge, source, outbox)
        self._captures.offer(exchange, first.answer, decision)

    async def close(self) -> None:
        for task in self._pending:
            task.cancel()
        await asyncio.gather(*self._pending, return_exceptions=True)


def _finished(exchange: Exchange, hearing: Hearing) -> Exchange:
    finished = Exchange()
    finished.CopyFrom(exchange)
    finished.finished.content = hearing.answer.whole
    return finished


async def _look(exchange: Exchange, judge: Judge, source: Source, outbox: Outbox) -> Decision:
    async def review(request: ReviewRequest) -> ReviewResponse:
        assert judge.stages.review is not None
        request.audit = True
        return await judge.stages.review(request)

    stages = replace(judge.stages.unwatched(), review=review)
    with tracing.during(tracing.start("sluicegate.audit")):
        decision = await replace(judge, stages=stages)(exchange)
        decision.source, decision.action = source, ACTION_NONE
        try:
            await outbox.decide(decision)
        except StageError:
            metrics.AUDITS_DROPPED.inc()
        else:
            decisions.report(decision)
        return decision
