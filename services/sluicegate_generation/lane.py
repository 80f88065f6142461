"""Generation on the event lane: it reads a finished exchange and samples nothing."""

from sluicegate.runtime.stages import FrameStage
from sluicegate.v1.lane_pb2 import Dossier


async def read_dossier(generation: FrameStage, bundle_digest: str, dossier: Dossier) -> Dossier:
    dossier.exchange.bundle_digest = bundle_digest
    dossier.frames.extend([frame async for frame in generation(dossier.exchange)])
    return dossier
