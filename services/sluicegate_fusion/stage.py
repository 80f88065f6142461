"""The fusion stage: an exchange in, judged text out, and one recorded decision whatever happens."""

import asyncio
from collections.abc import AsyncGenerator

from sluicegate.errors import RefusedError, StageError
from sluicegate.runtime import tracing
from sluicegate.v1 import decision_pb2 as events
from sluicegate.v1.exchange_pb2 import Exchange
from sluicegate.v1.frames_pb2 import FINISH_REASON_CONTENT_FILTER, Finish, Release
from sluicegate_fusion import decisions
from sluicegate_fusion.audit import Audits
from sluicegate_fusion.hearing import Hearing
from sluicegate_fusion.judge import Judge
from sluicegate_fusion.outbox import Outbox
from sluicegate_fusion.seats import Seats


class Fusion:
    def __init__(
        self, judge: Judge, outbox: Outbox | None, seats: Seats, audit_rate: float = 0
    ) -> None:
        """There is no outbox where the mode is `off`, since nothing is decided."""
        self._judge = judge
        self._policy = judge.policy
        self._outbox = outbox
        self._seats = seats
        self._audits = Audits(judge, audit_rate)
        self._hearings: set[asyncio.Task[Finish | None]] = set()

    async def __call__(self, exchange: Exchange) -> AsyncGenerator[Release]:
        free_seat, task = self._seats.take(exchange), None
        try:
            await self._judge.prepare(exchange)
            releases: asyncio.Queue[Release | None] = asyncio.Queue()
            hearing = Hearing(exchange, self._policy, self._judge.stages, releases.put_nowait)
            # Its own task, so that a client that hangs up cannot interrupt the decision.
            task = asyncio.create_task(self._hear(exchange, hearing))
            self._hearings.add(task)
            task.add_done_callback(self._forget)
            task.add_done_callback(lambda _: releases.put_nowait(None))
            try:
                while (release := await releases.get()) is not None:
                    yield release
            finally:
                hearing.hang_up()
            yield Release(finish=task.result())
        finally:
            # A hearing can outlive its client, and a slow client its hearing. Both hold memory.
            if task and not task.done():
                task.add_done_callback(lambda _: free_seat())
            else:
                free_seat()

    async def drain(self) -> None:
        """Waits for the decisions that are still to be recorded."""
        await asyncio.gather(*self._hearings, return_exceptions=True)
        await self._audits.close()

    def _forget(self, task: asyncio.Task[Finish | None]) -> None:
        self._hearings.discard(task)
        if not task.cancelled():
            task.exception()  # Already in the decision, and there may be no client to raise it to.

    async def _hear(self, exchange: Exchange, hearing: Hearing) -> Finish | None:
        if self._outbox is None:
            await hearing.run()
        else:
            # Its own span too, which a hang-up does not end before the verdict is on it.
            with tracing.during(tracing.start("sluicegate.decide")):
                decision = await self._decide(exchange, hearing, self._outbox)
                self._audits.sample(exchange, hearing, self._outbox)
            if decision.action == events.ACTION_BLOCKED:
                return hearing.answer.finish(FINISH_REASON_CONTENT_FILTER)
            if decision.action == events.ACTION_FAILED:
                raise hearing.failure or StageError(decision.error)
        if hearing.failure:
            raise hearing.failure
        end = hearing.answer.end
        return None if end is None else hearing.answer.finish(end.reason)

    async def _decide(
        self, exchange: Exchange, hearing: Hearing, outbox: Outbox
    ) -> events.Decision:
        fallback = decisions.failure(exchange, self._policy, "The server stopped before a verdict.")
        await outbox.admit(fallback)
        await hearing.run()
        if isinstance(hearing.failure, RefusedError):
            await outbox.withdraw(fallback)
            raise hearing.failure
        decision = decisions.conclusion(exchange, self._policy, hearing)
        try:
            await outbox.decide(decision)
        except StageError:
            enforced = self._policy.mode == "enforce"
            if enforced:
                decision.action = events.ACTION_FAILED
            outbox.decide_later(decision)
            if enforced:
                raise
        finally:
            decisions.report(decision)
        return decision
