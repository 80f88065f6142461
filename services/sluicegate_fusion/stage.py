"""The fusion stage: an exchange in, judged text out, and one recorded decision whatever happens."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing

from sluicegate.errors import OverloadedError, RefusedError, StageError
from sluicegate.runtime import tracing
from sluicegate.runtime.config import Config
from sluicegate.runtime.stages import CaptureStage
from sluicegate.v1 import decision_pb2 as events
from sluicegate.v1.exchange_pb2 import Exchange
from sluicegate.v1.frames_pb2 import FINISH_REASON_CONTENT_FILTER, Finish, Release, Ruling
from sluicegate_fusion import decisions
from sluicegate_fusion.captures import Captures
from sluicegate_fusion.delivery import Delivery
from sluicegate_fusion.hearing import Hearing
from sluicegate_fusion.inquiries import Inquiries
from sluicegate_fusion.judge import Judge, Judges
from sluicegate_fusion.outbox import Outbox
from sluicegate_fusion.policy import GuardPolicy
from sluicegate_fusion.seats import Seats
from sluicegate_fusion.second_looks import SecondLooks


class Fusion:
    def __init__(
        self,
        judges: Judges,
        outbox: Outbox | None,
        seats: Seats,
        audit_rate: float = 0,
        config: Config | None = None,
        console: CaptureStage | None = None,
    ) -> None:
        """There need be no outbox where every mode is `off`, since nothing is decided."""
        self._judges = judges
        self._outbox = outbox
        self._seats = seats
        self.captures = Captures(config or Config(), console)
        self._inquiries = Inquiries(config or Config())
        self._second_looks = SecondLooks(audit_rate, self.captures)
        self._hearings: dict[asyncio.Task[Finish | None], Judge] = {}

    def __call__(self, exchange: Exchange) -> AsyncGenerator[Release]:
        return self._inquire(exchange) if exchange.HasField("inquiry") else self._answer(exchange)

    async def _inquire(self, exchange: Exchange) -> AsyncGenerator[Release]:
        """Its caller ends a call on any error, which `shadow` must never cause."""
        mode, finish = self._judges(exchange).policy.mode, Finish()
        if mode != "off":
            try:
                self._inquiries.recall(exchange)
                async with aclosing(self._answer(exchange)) as releases:
                    async for release in releases:
                        finish = release.finish
                self._inquiries.remember(exchange)
            except (RefusedError, OverloadedError):
                if mode == "enforce" or exchange.inquiry.alone:
                    raise
        yield Release(finish=finish)

    async def _answer(self, exchange: Exchange) -> AsyncGenerator[Release]:
        judge = self._judges(exchange)
        free_seat, task, delivery = self._seats.take(exchange), None, None
        try:
            await judge.prepare(exchange)
            releases: asyncio.Queue[Release | None] = asyncio.Queue()
            hearing = Hearing(exchange, judge.policy, judge.stages, releases.put_nowait)
            # Its own task, so that a client that hangs up cannot interrupt the decision.
            task = asyncio.create_task(self._hear(exchange, judge, hearing))
            self._hearings[task] = judge
            task.add_done_callback(self._forget)
            task.add_done_callback(lambda _: releases.put_nowait(None))
            try:
                while (release := await releases.get()) is not None:
                    if release.HasField("opened") and hearing.answer.start:
                        delivery = Delivery(exchange, hearing.answer.start.markup)
                        yield release
                    elif delivery:
                        for piece in delivery.add(release):
                            yield piece
            finally:
                hearing.hang_up()
            finish = task.result()
            if finish and finish.reason != FINISH_REASON_CONTENT_FILTER and delivery:
                for piece in delivery.close(finish):
                    yield piece
            yield Release(finish=finish)
        finally:
            # A hearing can outlive its client, and a slow client its hearing. Both hold memory.
            if task and not task.done():
                task.add_done_callback(lambda _: free_seat())
            else:
                free_seat()

    def bundles_in_use(self) -> set[str]:
        judges = [*self._hearings.values(), *self._second_looks.judges]
        return {j.policy.bundle_digest for judge in judges for j in (judge, judge.trial) if j}

    async def drain(self) -> None:
        """Waits for the decisions that are still to be recorded."""
        await asyncio.gather(*self._hearings, return_exceptions=True)
        await self._second_looks.close()
        await self.captures.close()

    def _forget(self, task: asyncio.Task[Finish | None]) -> None:
        del self._hearings[task]
        if not task.cancelled():
            task.exception()  # Already in the decision, and there may be no client to raise it to.

    async def _hear(self, exchange: Exchange, judge: Judge, hearing: Hearing) -> Finish | None:
        if self._outbox is None or judge.policy.mode == "off":
            await hearing.run()
        else:
            # Its own span too, which a hang-up does not end before the verdict is on it.
            with tracing.during(tracing.start("sluicegate.decide")):
                decision = await self._decide(exchange, judge.policy, hearing, self._outbox)
                if not exchange.HasField("inquiry"):
                    self._second_looks.begin(exchange, judge, hearing, self._outbox)
                self.captures.offer(exchange, hearing.answer, decision)
            if exchange.HasField("inquiry"):
                return Finish(ruling=self._ruling(decision))
            if decision.action == events.ACTION_BLOCKED:
                return hearing.answer.finish(FINISH_REASON_CONTENT_FILTER)
            if decision.action == events.ACTION_FAILED:
                raise hearing.failure or StageError(decision.error)
        if hearing.failure:
            raise hearing.failure
        if (end := hearing.answer.end) is None:
            return None
        finish = hearing.answer.finish(end.reason)
        if end.reason != FINISH_REASON_CONTENT_FILTER:
            finish.tool_calls.extend(end.tool_calls)
        return finish

    def _ruling(self, decision: events.Decision) -> Ruling | None:
        """In shadow a failure ends nothing, and the caller is told only that there is no ruling."""
        if decision.error and decision.mode == events.MODE_ENFORCE:
            raise StageError(decision.error)
        judged = decision.verdict in (events.VERDICT_ALLOW, events.VERDICT_BLOCK)
        return self._inquiries.ruling(decision) if judged else None

    async def _decide(
        self, exchange: Exchange, policy: GuardPolicy, hearing: Hearing, outbox: Outbox
    ) -> events.Decision:
        fallback = decisions.failure(exchange, policy, "The server stopped before a verdict.")
        await outbox.admit(fallback)
        await hearing.run()
        if hearing.refusal:
            await outbox.withdraw(fallback)
            raise hearing.refusal
        decision = decisions.conclusion(exchange, policy, hearing)
        try:
            await outbox.decide(decision)
        except StageError:
            enforced = policy.mode == "enforce"
            if enforced:
                decision.action = events.ACTION_FAILED
            outbox.decide_later(decision)
            if enforced:
                raise
        finally:
            decisions.report(decision)
        return decision
