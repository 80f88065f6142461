"""Batched classifier passes that read only what is new since an exchange's last review."""

import hashlib
from collections import OrderedDict, deque
from collections.abc import Sequence as Items
from itertools import accumulate

import numpy as np
import torch

from sluicegate.cascade.smoothing import MovingAverage
from sluicegate.models.blocks import Sequence
from sluicegate.models.classifier import Classifier
from sluicegate.models.runner import Runner, plan
from sluicegate.models.transcript import encode_request
from sluicegate.models.vocabulary import Vocabulary
from sluicegate.v1.review_pb2 import Review, ReviewRequest


class _Reading(Sequence):
    """One exchange as far as it has been read, and the logits at its checkpoints."""

    def __init__(self, request: list[int], tenant: str, policies: int, window: int) -> None:
        super().__init__(request, tenant)
        self.ends = [len(request)]
        self._averages = [MovingAverage(window) for _ in range(policies)]
        self._request: list[float] = []
        self._smoothed: list[list[float]] = []
        """Response logits, from the last request position on."""

    def extend(self, segment: list[int]) -> None:
        self.tokens += segment
        self.ends.append(len(self.tokens))

    def record(self, start: int, logits: list[list[float]]) -> None:
        policies = len(self._averages)
        for position, row in enumerate(logits, start + 1):
            if position == self.ends[0]:
                self._request = row[:policies]
                self._smoothed.append(row[policies:])
            elif position > self.ends[0]:
                pairs = zip(self._averages, row[policies:], strict=True)
                self._smoothed.append([average.add(logit) for average, logit in pairs])

    def logits(self, checkpoint: int) -> list[float]:
        if checkpoint == 0:
            return self._request
        before, last = (end - self.ends[0] for end in self.ends[checkpoint - 1 : checkpoint + 1])
        # A segment without text repeats the value before it. NumPy's maximum keeps a NaN.
        peaks: list[float] = np.max(self._smoothed[min(before + 1, last) : last + 1], 0).tolist()
        return peaks


class ReviewJob:
    def __init__(self, request: ReviewRequest) -> None:
        self.request = request
        self.reading: _Reading | None = None

    def key(self, segments: int) -> bytes:
        """Names all that a reading of the first `segments` depends on, and whose it is."""
        request = self.request
        content = ReviewRequest(
            exchange_id=request.exchange_id,
            tenant=request.tenant,
            choice=request.choice,
            messages=request.messages,
            segments=request.segments[:segments],
        )
        return hashlib.sha256(content.SerializeToString()).digest()


class Reviewer:
    """Each job yields one result: its reviews, or None if the exchange outgrew the context."""

    def __init__(
        self,
        classifier: Classifier,
        runner: Runner,
        vocabulary: Vocabulary,
        policies: Items[str],
        *,
        window: int,
        context: int,
        step_tokens: int,
    ) -> None:
        self._classifier = classifier
        self._runner = runner
        self._vocabulary = vocabulary
        self._policies = policies
        self._window = window
        self._context = context
        self._step_tokens = step_tokens
        self._waiting: deque[ReviewJob] = deque()
        self._running: OrderedDict[Sequence, ReviewJob] = OrderedDict()
        self._cached: OrderedDict[bytes, _Reading] = OrderedDict()
        self.tokens_read = 0

    @property
    def busy(self) -> bool:
        return bool(self._running or self._waiting)

    def add(self, job: ReviewJob) -> None:
        self._waiting.append(job)

    def remove(self, job: ReviewJob) -> None:
        if job in self._waiting:
            self._waiting.remove(job)
        if job.reading is not None:
            self._running.pop(job.reading, None)
            self._runner.pool.release(job.reading)

    @torch.inference_mode()
    def step(self) -> list[tuple[ReviewJob, list[Review] | None]]:
        results: list[tuple[ReviewJob, list[Review] | None]] = []
        while self._waiting:
            job = self._waiting[0]
            job.reading = job.reading or self._resume(job)
            if len(job.reading.tokens) > self._context:
                self.remove(job)
                results.append((job, None))
            elif self._make_room(job.reading):
                self._running[job.reading] = self._waiting.popleft()
            else:
                break
        self._read()
        finished = [job for sequence, job in self._running.items() if not sequence.unread]
        return results + [(job, self._finish(job)) for job in finished]

    def _resume(self, job: ReviewJob) -> _Reading:
        request = job.request
        reading = self._cached.pop(job.key(max(0, request.first_checkpoint - 1)), None)
        if reading is None:
            tokens = encode_request(self._vocabulary, request.messages)
            reading = _Reading(tokens, request.tenant, len(self._policies), self._window)
            # A chat's earlier turns and a shared system prompt have often been read already.
            self._runner.pool.adopt(reading, len(tokens) - 1)
        for segment in request.segments[len(reading.ends) - 1 :]:
            reading.extend(self._vocabulary.encode_text("".join(p.text for p in segment.parts)))
        return reading

    def _make_room(self, reading: _Reading) -> bool:
        while not self._runner.pool.reserve(reading):
            if not self._cached:
                return False
            self._runner.pool.release(self._cached.popitem(last=False)[1])
        return True

    def _read(self) -> None:
        if not (spans := plan(self._running, self._step_tokens)):
            return
        logits = self._classifier.logits(self._runner.run(spans)).tolist()
        self.tokens_read += len(logits)
        for span, end in zip(spans, accumulate(span.size for span in spans), strict=True):
            assert isinstance(span.sequence, _Reading)
            span.sequence.record(span.start, logits[end - span.size : end])
            self._runner.pool.publish(span.sequence, span.start)
            # Taking turns keeps one long prompt from holding up every short checkpoint.
            self._running.move_to_end(span.sequence)

    def _finish(self, job: ReviewJob) -> list[Review]:
        reading, job.reading = job.reading, None
        assert reading is not None
        del self._running[reading]
        key = job.key(len(job.request.segments))
        if repeated := self._cached.pop(key, None):
            self._runner.pool.release(repeated)
        self._cached[key] = reading
        return [
            Review(
                scores=dict(zip(self._policies, reading.logits(checkpoint), strict=True)),
                tokens=reading.ends[checkpoint],
            )
            for checkpoint in range(job.request.first_checkpoint, len(reading.ends))
        ]
