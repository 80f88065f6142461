"""Fusion on the event lane. It hears a dossier with the same cascade as a live stream.

An escalated dossier is heard twice: once to learn which review it needs, and once with that review.
"""

import hashlib
from dataclasses import dataclass, replace

from sluicegate.errors import OverloadedError, StageError, UnavailableError
from sluicegate.runtime.lane import patiently
from sluicegate.runtime.stages import replaying
from sluicegate.v1.decision_pb2 import Decision
from sluicegate.v1.lane_pb2 import Dossier
from sluicegate.v1.models_pb2 import FuseRequest, FuseResponse
from sluicegate.v1.review_pb2 import ReviewRequest, ReviewResponse
from sluicegate_fusion import decisions
from sluicegate_fusion.captures import Captures
from sluicegate_fusion.outbox import Outbox
from sluicegate_fusion.planned import Loaded, PlannedJudges


@dataclass(frozen=True)
class LaneFusion:
    judges: PlannedJudges[Loaded]
    outbox: Outbox
    captures: Captures

    async def __call__(self, dossier: Dossier) -> Dossier | None:
        """Returns the dossier if it needs a review, and otherwise decides it."""
        judge = self.judges.as_pinned(dossier.exchange)

        async def review(request: ReviewRequest) -> ReviewResponse:
            if dossier.HasField("review"):
                return dossier.review
            dossier.review_request.CopyFrom(request)
            raise StageError("The review is yet to come.")

        async def fuse(request: FuseRequest) -> FuseResponse:
            return await patiently(lambda: judge.stages.fusion(request))

        dossier.ClearField("review_request")
        stages = replace(
            judge.stages.unwatched(),
            probe=replaying(dossier.frames),
            review=review,
            fusion=fuse,
        )
        hearing = await replace(judge, stages=stages).hear(dossier.exchange)
        if dossier.HasField("review_request"):
            return dossier
        decision = decisions.conclusion(dossier.exchange, judge.policy, hearing)
        if decision.error:
            raise StageError(decision.error)
        await self._record(dossier, decision)
        self.captures.offer(dossier.exchange, hearing.answer, decision)
        return None

    async def fail(self, dossier: Dossier) -> None:
        policy = self.judges(dossier.exchange).policy
        decision = decisions.failure(dossier.exchange, policy, dossier.error)
        await patiently(lambda: self._record(dossier, decision))

    async def _record(self, dossier: Dossier, decision: Decision) -> None:
        names = repr((dossier.fingerprint, decision.tenant, decision.id, decision.policy_revision))
        try:
            new = await self.outbox.decide_once(hashlib.sha256(names.encode()).digest(), decision)
        except (StageError, OverloadedError) as error:
            raise UnavailableError(str(error)) from error
        if new:
            decisions.report(decision)
