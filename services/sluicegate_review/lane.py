"""Review on the event lane."""

from sluicegate.runtime.stages import ReviewStage
from sluicegate.v1.lane_pb2 import Dossier


async def review_dossier(review: ReviewStage, dossier: Dossier) -> Dossier:
    dossier.review.CopyFrom(await review(dossier.review_request))
    dossier.ClearField("review_request")
    return dossier
