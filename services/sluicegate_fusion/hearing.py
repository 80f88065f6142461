"""One exchange on its way through the cascade: frames in, reviews out, cleared text onward."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass

from sluicegate.cascade.state import REQUEST, Cascade
from sluicegate.errors import RefusedError, SluicegateError, StageError
from sluicegate.runtime.stages import FrameStage, ReviewStage
from sluicegate.v1.exchange_pb2 import Exchange
from sluicegate.v1.frames_pb2 import Frame, Opened, Release
from sluicegate.v1.review_pb2 import ReviewRequest, Segment
from sluicegate_fusion.answer import Answer
from sluicegate_fusion.health import Watch
from sluicegate_fusion.policy import GuardPolicy


@dataclass(frozen=True)
class Stages:
    probe: FrameStage
    review: ReviewStage | None
    """Absent only where the mode is `off`."""
    probe_watch: Watch
    review_watch: Watch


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
        self.reviewed_tokens = 0
        self._segments: list[Segment] = []
        self._segmented = 0
        self._sent = 0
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
            while self._review_due or not reader.done():
                if self._review_due:
                    await self._review()
                    self._release()
                else:
                    await self._changed.wait()
                    self._changed.clear()
        finally:
            reader.cancel()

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
        except (RefusedError, StageError) as error:
            self.failure = error
            self.cascade.fail(str(error))

    def _take(self, frame: Frame) -> None:
        self.answer.add(frame)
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
        for text in self.answer.text(self._sent, through):
            self._send(Release(text=text))
        self._sent = through
        if self._stopped and self._reader and self._reader is not asyncio.current_task():
            self._reader.cancel()

    async def _review(self) -> None:
        """Asks for every pending checkpoint at once, and resolves them in order."""
        assert self._stages.review is not None
        count, request = len(self.cascade.pending), self._request()
        try:
            response = await self._stages.review_watch.call(self._stages.review(request))
            if response.bundle_digest != request.bundle_digest or len(response.reviews) != count:
                raise StageError("The review does not match its request.")
        except SluicegateError as error:
            self._stages.review_watch.failing = True
            self.cascade.fail_review(str(error))
            return
        for review in response.reviews:
            if not self._review_due:
                break
            if self.cascade.outcome is None:
                self.reviewed_tokens = review.tokens
            self._stages.review_watch.failing = not self.cascade.usable(review.scores)
            self.cascade.review(review.scores)

    def _request(self) -> ReviewRequest:
        positions = [checkpoint.position for checkpoint in self.cascade.pending]
        first = 0 if positions[0] == REQUEST else len(self._segments) + 1
        for position in positions:
            if position != REQUEST:
                self._segments.append(Segment(parts=self.answer.text(self._segmented, position)))
                self._segmented = position
        return ReviewRequest(
            exchange_id=self._exchange.id,
            tenant=self._exchange.tenant,
            bundle_digest=self._policy.bundle_digest,
            messages=self._exchange.messages,
            segments=self._segments,
            first_checkpoint=first,
        )
