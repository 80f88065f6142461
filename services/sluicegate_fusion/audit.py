"""Reviewing a sample of what the probe let through, to measure what it misses."""

import asyncio
import random
from dataclasses import replace

from sluicegate.cascade.state import Verdict
from sluicegate.errors import StageError
from sluicegate.runtime import metrics, tracing
from sluicegate.runtime.stages import replaying
from sluicegate.v1.decision_pb2 import ACTION_NONE, SOURCE_AUDIT
from sluicegate.v1.exchange_pb2 import Exchange
from sluicegate.v1.review_pb2 import ReviewRequest, ReviewResponse
from sluicegate_fusion import decisions
from sluicegate_fusion.hearing import Hearing
from sluicegate_fusion.judge import Judge
from sluicegate_fusion.outbox import Outbox

_MOST_PENDING = 64


class Audits:
    """An audit is a second event for its exchange. It never changes the answer or the decision."""

    def __init__(self, judge: Judge, rate: float) -> None:
        self._judge = judge
        self._rate = rate
        self._pending: set[asyncio.Task[None]] = set()

    def sample(self, exchange: Exchange, hearing: Hearing, outbox: Outbox) -> None:
        cascade = hearing.cascade
        allowed = cascade.outcome and cascade.outcome.verdict is Verdict.ALLOW
        if not allowed or cascade.escalated_at is not None or random.random() >= self._rate:
            return
        if len(self._pending) >= _MOST_PENDING:
            metrics.AUDITS_DROPPED.inc()
            return
        task = asyncio.create_task(self._audit(exchange, hearing, outbox))
        self._pending.add(task)
        task.add_done_callback(self._pending.discard)

    async def close(self) -> None:
        for task in self._pending:
            task.cancel()
        await asyncio.gather(*self._pending, return_exceptions=True)

    async def _audit(self, exchange: Exchange, live: Hearing, outbox: Outbox) -> None:
        policy = self._judge.policy
        frames = replaying(live.answer.frames(policy.bundle_digest))
        stages = replace(self._judge.stages.unwatched(), probe=frames, review=self._review)
        finished = Exchange()
        finished.CopyFrom(exchange)
        finished.finished.SetInParent()
        with tracing.during(tracing.start("sluicegate.audit")):
            hearing = Hearing(finished, policy.escalating_all(), stages, lambda _: None)
            await hearing.run()
            decision = decisions.conclusion(finished, policy, hearing)
            decision.source, decision.action = SOURCE_AUDIT, ACTION_NONE
            try:
                await outbox.decide(decision)
            except StageError:
                metrics.AUDITS_DROPPED.inc()
            else:
                decisions.report(decision)

    async def _review(self, request: ReviewRequest) -> ReviewResponse:
        assert self._judge.stages.review is not None
        request.audit = True
        return await self._judge.stages.review(request)
