"""The probe stage: the same frames as generation's, with each token's scores smoothed."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass

from sluicegate.runtime.stages import FrameStage, ProbeModel, require_bundle
from sluicegate.v1.exchange_pb2 import Exchange
from sluicegate.v1.frames_pb2 import Frame
from sluicegate.v1.models_pb2 import ProbeStep


@dataclass(frozen=True)
class Probe:
    generation: FrameStage
    model: ProbeModel
    bundle_digest: str

    async def __call__(self, exchange: Exchange) -> AsyncGenerator[Frame]:
        require_bundle("The probe", self.bundle_digest, exchange.bundle_digest)
        step = ProbeStep()
        async with aclosing(self.generation(exchange)) as frames:
            async for frame in frames:
                if frame.HasField("end"):
                    yield frame
                else:
                    step = await self.model(ProbeStep(frame=frame, averages=step.averages))
                    yield step.frame
