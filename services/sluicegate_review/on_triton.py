"""Review's Triton model: each batch shares forward passes, over the prefix cache."""

import asyncio
from collections.abc import Sequence

from sluicegate.bundle.store import Bundle
from sluicegate.runtime.known_answer import greeting_review, recorded, require_close
from sluicegate.runtime.settings import Settings
from sluicegate.runtime.triton.host import BatchHost
from sluicegate.runtime.triton.models import REVIEW
from sluicegate.runtime.worker import Worker
from sluicegate.v1.review_pb2 import ReviewRequest, ReviewResponse
from sluicegate_review.wiring import load_review


class TritonPythonModel(BatchHost[ReviewRequest, ReviewResponse]):
    model = REVIEW

    async def load(self, settings: Settings, bundle: Bundle) -> None:
        worker, calibration = Worker(), bundle.calibration(settings.strategy)
        self._review = await worker.call(
            lambda: load_review(settings, bundle, calibration.dtype, worker, live=False)
        )
        (review,) = (await self._review(greeting_review(bundle.digest))).reviews
        require_close(review.scores, recorded(calibration).classifier, calibration)

    async def answer(self, requests: Sequence[ReviewRequest]) -> Sequence[ReviewResponse]:
        return await asyncio.gather(*map(self._review, requests))
