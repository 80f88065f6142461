"""The review stage: the exchange so far in, the classifier's logits at its checkpoints out."""

from contextlib import aclosing
from dataclasses import dataclass

from sluicegate.errors import StageError
from sluicegate.models.reviewer import Reviewer, ReviewJob
from sluicegate.models.vocabulary import Vocabulary
from sluicegate.runtime.stages import require_bundle
from sluicegate.runtime.worker import Worker
from sluicegate.v1.review_pb2 import ReviewRequest, ReviewResponse


@dataclass(frozen=True)
class Review:
    worker: Worker
    reviewer: Reviewer
    vocabulary: Vocabulary
    bundle_digest: str

    async def __call__(self, request: ReviewRequest) -> ReviewResponse:
        require_bundle("Review", self.bundle_digest, request.bundle_digest)
        async with aclosing(self.worker.run(self.reviewer, ReviewJob(request))) as results:
            (reviews,) = await anext(results)
        if reviews is None:
            raise StageError("The exchange outgrew the classifier's context.")
        return ReviewResponse(bundle_digest=self.bundle_digest, reviews=reviews)
