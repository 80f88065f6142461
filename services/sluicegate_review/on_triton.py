"""Review's Triton model: each batch shares forward passes, over the prefix cache."""

import asyncio
import operator
from collections.abc import Sequence
from functools import partial

from sluicegate.bundle.store import Bundle
from sluicegate.runtime.known_answer import greeting_review, recorded, reference, require_close
from sluicegate.runtime.stages import ReviewStage
from sluicegate.runtime.triton.host import BatchHost
from sluicegate.runtime.triton.models import REVIEW
from sluicegate.runtime.worker import Worker
from sluicegate.v1.review_pb2 import ReviewRequest, ReviewResponse
from sluicegate_review.wiring import load_review


class TritonPythonModel(BatchHost[ReviewRequest, ReviewResponse, ReviewStage]):
    model = REVIEW

    async def prepare(self, base: Bundle) -> None:
        self._worker = Worker()

    async def load(self, bundle: Bundle) -> ReviewStage:
        load = partial(load_review, self.settings, bundle, self.dtype, self._worker, live=False)
        stage, calibration = await self._worker.call_aside(load), reference(bundle, self.dtype)
        (review,) = (await stage(greeting_review(bundle.digest))).reviews
        require_close(review.scores, recorded(calibration).classifier, calibration)
        return stage

    async def answer(self, requests: Sequence[ReviewRequest]) -> Sequence[ReviewResponse]:
        stages = [self.shelf[request.bundle_digest] for request in requests]
        return await asyncio.gather(*map(operator.call, stages, requests))
