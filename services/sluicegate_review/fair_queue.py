"""Keeps one tenant's reviews, and audits, from holding up the rest."""

import asyncio
from weakref import WeakValueDictionary

from sluicegate.runtime import metrics
from sluicegate.runtime.stages import ReviewStage
from sluicegate.v1.review_pb2 import ReviewRequest, ReviewResponse


class FairQueue:
    """Each tenant has its own few slots on the classifier, and waits only for those.

    All audits share one slot, and start only while few live reviews are waiting or running.
    """

    def __init__(self, review: ReviewStage, slots: int) -> None:
        self._review = review
        self._slots = slots
        self._tenants: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()
        self._auditing = asyncio.Lock()
        self._live = 0
        self._quiet = asyncio.Event()
        self._quiet.set()

    async def __call__(self, request: ReviewRequest) -> ReviewResponse:
        if request.audit:
            async with self._auditing:
                await self._quiet.wait()
                return await self._review(request)
        slots = self._tenants.setdefault(request.tenant, asyncio.Semaphore(self._slots))
        self._count(+1)
        try:
            async with slots:
                return await self._review(request)
        finally:
            self._count(-1)

    def _count(self, change: int) -> None:
        self._live += change
        metrics.REVIEW_QUEUE.inc(change)
        (self._quiet.set if self._live < self._slots / 2 else self._quiet.clear)()
