"""The probe stage: the same frames as generation's, with each token's scores smoothed."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass

from sluicegate.bundle.manifest import Manifest
from sluicegate.cascade.smoothing import ProbeSmoother
from sluicegate.runtime.stages import FrameStage, require_bundle
from sluicegate.v1.exchange_pb2 import Exchange
from sluicegate.v1.frames_pb2 import Frame


@dataclass(frozen=True)
class Probe:
    generation: FrameStage
    manifest: Manifest

    async def __call__(self, exchange: Exchange) -> AsyncGenerator[Frame]:
        require_bundle("The probe", self.manifest.digest, exchange.bundle_digest)
        smoothers = {
            policy.name: ProbeSmoother(self.manifest.window, policy.probe_baseline)
            for policy in self.manifest.policies
        }
        async with aclosing(self.generation(exchange)) as frames:
            async for frame in frames:
                for token in frame.tokens.tokens:
                    # Absent, unknown and non-finite scores pass on as such, for fusion to refuse.
                    for name, smoother in smoothers.items():
                        if name in token.scores:
                            token.scores[name] = smoother.add(token.scores[name], last=token.last)
                yield frame
