"""The probe on the event lane."""

from dataclasses import replace

from sluicegate.runtime.stages import replaying
from sluicegate.v1.lane_pb2 import Dossier
from sluicegate_probe.stage import Probe


async def score_dossier(probe: Probe, dossier: Dossier) -> Dossier:
    stage = replace(probe, generation=replaying(dossier.frames))
    frames = [frame async for frame in stage(dossier.exchange)]
    return Dossier(exchange=dossier.exchange, frames=frames, fingerprint=dossier.fingerprint)
