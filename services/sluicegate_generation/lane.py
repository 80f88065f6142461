"""Generation on the event lane: it reads a finished exchange and samples nothing."""

from sluicegate.runtime.shelf import Shelf
from sluicegate.runtime.stages import FrameStage
from sluicegate.v1.lane_pb2 import Dossier


async def read_dossier(shelf: Shelf[FrameStage], dossier: Dossier) -> Dossier:
    """It is the lane's first step, so it pins the exchange as fusion pins a live one."""
    exchange, setup = dossier.exchange, shelf.plan.assignment(dossier.exchange.tenant).effective
    exchange.bundle_digest, exchange.strategy = setup.digest, setup.strategy
    dossier.frames.extend([frame async for frame in shelf[setup.digest](exchange)])
    return dossier
