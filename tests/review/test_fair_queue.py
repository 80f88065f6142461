import asyncio

import pytest

from sluicegate.v1.review_pb2 import ReviewRequest
from sluicegate_review.fair_queue import FairQueue


@pytest.mark.anyio
async def test_a_tenant_does_not_wait_behind_a_flood_and_audits_wait_for_quiet():
    begun = []

    async def review(request):
        begun.append("audit" if request.audit else request.tenant)
        await asyncio.sleep(0.001)

    queue = FairQueue(review, slots=2)
    requests = [*[{"tenant": "noisy"}] * 50, {"audit": True}, {"tenant": "quiet"}]
    await asyncio.gather(*(queue(ReviewRequest(**each)) for each in requests))
    assert begun == ["noisy", "noisy", "quiet", *["noisy"] * 48, "audit"]
