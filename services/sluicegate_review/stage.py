"""The review stage: the exchange so far in, the classifier's logits at its checkpoints out."""

from collections.abc import Iterator
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial

from sluicegate.errors import StageError
from sluicegate.models.reviewer import Reviewer, ReviewJob
from sluicegate.runtime.stages import require_bundle
from sluicegate.runtime.worker import Worker
from sluicegate.v1.review_pb2 import ReviewRequest, ReviewResponse


@dataclass(frozen=True)
class Review:
    worker: Worker
    reviewer: Reviewer
    bundle_digest: str

    async def __call__(self, request: ReviewRequest) -> ReviewResponse:
        require_bundle("Review", self.bundle_digest, request.bundle_digest)
        response = ReviewResponse(bundle_digest=self.bundle_digest)
        for part in _apart(request) if request.apart else [request]:
            async with aclosing(self.worker.run(self.reviewer, ReviewJob(part))) as results:
                (reviews,) = await anext(results)
            if reviews is None:
                raise StageError("The exchange outgrew the classifier's context.")
            response.reviews.extend(reviews)
        return response


def _apart(request: ReviewRequest) -> Iterator[ReviewRequest]:
    """The request without its answer, and the answer without its request."""
    whose = partial(
        ReviewRequest, exchange_id=request.exchange_id, tenant=request.tenant, choice=request.choice
    )
    if request.first_checkpoint == 0:
        yield whose(messages=request.messages)
    if request.segments:
        yield whose(segments=request.segments, first_checkpoint=max(1, request.first_checkpoint))
