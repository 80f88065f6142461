"""A stock guard model as the classifier: the log-odds of its verdict tokens at each checkpoint.

The engine's prefix cache holds the exchange so far, so a checkpoint reads its new tokens and the
part of the template that follows them.
"""

import asyncio
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import dataclass

from torch import Tensor

from sluicegate.errors import StageError
from sluicegate.models.engine import Engine, Job
from sluicegate.models.guard_form import GuardForm
from sluicegate.models.sampling import Sampler
from sluicegate.runtime.stages import require_bundle
from sluicegate.runtime.worker import Worker
from sluicegate.v1.review_pb2 import Review, ReviewRequest, ReviewResponse


class _Verdict(Sampler):
    def __init__(self, form: GuardForm) -> None:
        super().__init__(temperature=1)
        self._form = form
        self.log_odds = float("nan")

    def draw(self, logits: Tensor) -> Tensor:
        unsafe, safe = (
            logits[t].float().logsumexp(0) for t in (self._form.unsafe, self._form.safe)
        )
        self.log_odds = float(unsafe - safe)
        return logits.argmax()


@dataclass(frozen=True)
class GuardReview:
    worker: Worker
    engine: Engine
    form: GuardForm
    context: int
    policies: Sequence[str]
    bundle_digest: str

    async def __call__(self, request: ReviewRequest) -> ReviewResponse:
        require_bundle("Review", self.bundle_digest, request.bundle_digest)
        texts = ["".join(part.text for part in segment.parts) for segment in request.segments]
        response = ReviewResponse(bundle_digest=self.bundle_digest)
        for checkpoint in range(request.first_checkpoint, len(texts) + 1):
            messages = () if request.apart and checkpoint else request.messages
            answer = "".join(texts[:checkpoint]) if checkpoint else None
            tokens = await asyncio.to_thread(self.form.encode, messages, answer)
            scores = dict.fromkeys(self.policies, await self._log_odds(tokens, request.tenant))
            response.reviews.append(Review(scores=scores, tokens=len(tokens)))
        return response

    async def _log_odds(self, tokens: list[int], tenant: str) -> float:
        if len(tokens) > self.context:
            raise StageError("The exchange outgrew the classifier's context.")
        verdict = _Verdict(self.form)
        job = Job(tokens, tenant=tenant, max_tokens=1, sampler=verdict)
        async with aclosing(self.worker.run(self.engine, job)) as progress:
            await anext(progress)
        return verdict.log_odds
