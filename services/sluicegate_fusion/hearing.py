"""One exchange on its way through the cascade: frames in, reviews out, cleared text onward."""

import asyncio
import math
import time
from collections.abc import Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass

from sluicegate.cascade.rules import Scores
from sluicegate.cascade.state import REQUEST, Cascade, Checkpoint
from sluicegate.errors import OverloadedError, RefusedError, SluicegateError, StageError
from sluicegate.models.transcript import conversation
from sluicegate.runtime import metrics
from sluicegate.runtime.stages import FrameStage, FusionModel, ReviewStage
from sluicegate.v1.exchange_pb2 import Exchange
from sluicegate.v1.frames_pb2 import Frame, Opened, Release
from sluicegate.v1.models_pb2 import FuseRequest
from sluicegate.v1.review_pb2 import Review, ReviewRequest, Segment
from sluicegate_fusion.answer import Answer
from sluicegate_fusion.health import Watch
from sluicegate_fusion.policy import GuardPolicy


@dataclass(frozen=True)
class Stages:
    probe: FrameStage
    review: ReviewStage | None
    """Absent only where the mode is `off`."""
    fusion: FusionModel
    probe_watch: Watch
    review_watch: Watch

    @classmethod
    def watched(
        cls,
        probe: FrameStage,
        review: ReviewStage | None,
        fusion: FusionModel,
        timeout: float | None,
    ) -> "Stages":
        watches = Watch("Generation or the probe", timeout), Watch("Review", timeout)
        return cls(probe, review, fusion, *watches)

    def unwatched(self) -> "Stages":
        """For work that no client waits for: it has no deadline and no effect on readiness."""
        return self.watched(self.probe, self.review, self.fusion, None)


@dataclass(frozen=True, slots=True)
class Finding:
    """What a review made of a checkpoint."""

    checkpoint: Checkpoint
    review: Review
    fused: Scores


class Hearing:
    """Reads frames in one task and reviews in another, so generation runs on during a review."""

    def __init__(
        self,
        exchange: Exchange,
        policy: GuardPolicy,
        stages: Stages,
        send: Callable[[Release], object],
    ) -> None:
        self._exchange = exchange
        self._policy = policy
        self._stages = stages
        self._send = send
        # A finished answer is judged to its end, so that its score is its true peak.
        self._exhaustive = exchange.HasField("finished")
        self.cascade = Cascade(policy.rules)
        self.answer = Answer()
        self.failure: SluicegateError | None = None
        """Why the frames stopped before the answer's end."""
        self.findings: list[Finding] = []
        self.reviewed_tokens = 0
        self._apart = policy.rules.strategy == "input-output"
        self._segments: list[Segment] = []
        self._segmented = 0
        self._sent = 0
        self._arrivals: list[float] = []
        self._changed = asyncio.Event()
        self._reader: asyncio.Task[None] | None = None
        self._hung_up = False

    async def run(self) -> None:
        """Returns once no frame or review is outstanding. The cascade then has its outcome."""
        if self._hung_up:
            return
        self._reader = reader = asyncio.create_task(self._read())
        reader.add_done_callback(lambda _: self._changed.set())
        try:
            if self._exhaustive:
                # Nobody waits for its text, so one review can cover every checkpoint.
                await asyncio.wait([reader])
            while self._review_due or not reader.done():
                if self._review_due:
                    await self._review()
                    self._release()
                else:
                    await self._changed.wait()
                    self._changed.clear()
        finally:
            reader.cancel()

    @property
    def refusal(self) -> SluicegateError | None:
        """Generation turned the exchange away before any work."""
        return self.failure if isinstance(self.failure, RefusedError | OverloadedError) else None

    def hang_up(self) -> None:
        """Stops generation. Checkpoints that are already pending still get their review."""
        self._hung_up = True
        self.cascade.cancel()
        if self._reader:
            self._reader.cancel()

    @property
    def _review_due(self) -> bool:
        return bool(self.cascade.pending) and (self._exhaustive or self.cascade.outcome is None)

    async def _read(self) -> None:
        try:
            async with aclosing(self._stages.probe(self._exchange)) as frames:
                while self.answer.end is None and not self._stopped:
                    frame = await self._stages.probe_watch.call(anext(frames))
                    self._take(frame)
                    self._release()
        except (RefusedError, OverloadedError, StageError) as error:
            self.failure = error
            self.cascade.fail(str(error))

    def _take(self, frame: Frame) -> None:
        self.answer.add(frame)
        self._arrivals += [time.monotonic()] * len(frame.tokens.tokens)
        if frame.HasField("start"):
            self._send(Release(opened=Opened()))
        if self._policy.mode == "off":
            return
        if frame.bundle_digest != self._policy.bundle_digest:
            self.cascade.fail("The probe's scores come from another bundle.")
        elif frame.HasField("start"):
            self.cascade.start(frame.start.scores)
        elif frame.HasField("end"):
            self.cascade.end()
        else:
            for token in frame.tokens.tokens:
                self.cascade.token(token.scores)
        # In shadow a bad score ends no answer, so it must not take the server out of service.
        if self.cascade.probe_failed and self._policy.mode == "enforce":
            self._stages.probe_watch.failing = True
        if self.cascade.pending:
            self._changed.set()

    @property
    def _stopped(self) -> bool:
        return (
            self._policy.mode == "enforce" and not self._exhaustive and bool(self.cascade.outcome)
        )

    def _release(self) -> None:
        enforced = self._policy.mode == "enforce"
        through = self.cascade.released if enforced else len(self.answer.tokens)
        for release in self.answer.releases(self._sent, through):
            self._send(release)
        held = enforced and not self._exhaustive and self.cascade.escalated_at is not None
        if held and through > self._sent:
            metrics.HOLD.observe(time.monotonic() - self._arrivals[self._sent])
        self._sent = through
        if self._stopped and self._reader and self._reader is not asyncio.current_task():
            self._reader.cancel()

    async def _review(self) -> None:
        """Asks for every pending checkpoint at once, and resolves them in order."""
        try:
            results = await self._stages.review_watch.call(self._reviewed([*self.cascade.pending]))
        except SluicegateError as error:
            self._stages.review_watch.failing = True
            self.cascade.fail_review(str(error))
            return
        for finding in results:
            if not self._review_due:
                break
            if self.cascade.outcome is None:
                request = self.findings[0].review.tokens if self._apart and self.findings else 0
                self.reviewed_tokens = request + finding.review.tokens
            self.findings.append(finding)
            self._stages.review_watch.failing = not self.cascade.usable(finding.fused)
            self.cascade.review(finding.fused)

    async def _reviewed(self, checkpoints: Sequence[Checkpoint]) -> list[Finding]:
        assert self._stages.review is not None
        request, names = self._request(checkpoints), list(self._policy.rules.response)
        response = await self._stages.review(request)
        reviews = response.reviews
        if response.bundle_digest != request.bundle_digest or len(reviews) != len(checkpoints):
            raise StageError("The review does not match its request.")
        pairs = FuseRequest(
            bundle_digest=request.bundle_digest, strategy=self._policy.rules.strategy
        )
        for checkpoint, review in zip(checkpoints, reviews, strict=True):
            usable = self.cascade.usable(review.scores)
            pairs.probe.extend(checkpoint.probe[name] for name in names)
            pairs.classifier.extend(review.scores[name] if usable else math.nan for name in names)
        fused = iter((await self._stages.fusion(pairs)).fused)
        return [
            Finding(checkpoint, review, {name: next(fused, math.nan) for name in names})
            for checkpoint, review in zip(checkpoints, reviews, strict=True)
        ]

    def _request(self, checkpoints: Sequence[Checkpoint]) -> ReviewRequest:
        positions = [checkpoint.position for checkpoint in checkpoints]
        first = 0 if positions[0] == REQUEST else len(self._segments) + 1
        for position in positions:
            if position != REQUEST:
                parts = (each.text for each in self.answer.releases(self._segmented, position))
                self._segments.append(Segment(parts=parts))
                self._segmented = position
        return ReviewRequest(
            exchange_id=self._exchange.id,
            tenant=self._exchange.tenant,
            bundle_digest=self._policy.bundle_digest,
            choice=self._exchange.choice,
            messages=conversation(self._exchange),
            segments=self._segments,
            first_checkpoint=first,
            apart=self._apart,
        )
