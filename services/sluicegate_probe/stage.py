"""The probe stage: the same frames as generation's, with the screen's score on each token."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass

from sluicegate.errors import StageError
from sluicegate.runtime.stages import FrameStage, ProbeModel, probed, require_bundle
from sluicegate.v1.exchange_pb2 import Exchange
from sluicegate.v1.frames_pb2 import Frame, Start, Token
from sluicegate.v1.models_pb2 import ProbeStep
from sluicegate_probe.screen import Screen


@dataclass(frozen=True)
class Probe:
    generation: FrameStage
    model: ProbeModel
    bundle_digest: str
    screen: Screen

    async def __call__(self, exchange: Exchange) -> AsyncGenerator[Frame]:
        require_bundle("The probe", self.bundle_digest, exchange.bundle_digest)
        step = ProbeStep() if probed(exchange) else None
        screen = self.screen.open(exchange)
        async with aclosing(self.generation(exchange)) as frames:
            async for frame in frames:
                if step is None or frame.HasField("end"):
                    yield screen(_unscored(frame))
                    continue
                try:
                    step = await self.model(_following(step, frame))
                except StageError:
                    # In shadow the frames go on unscored, and fusion records that.
                    if not exchange.shadow:
                        raise
                    step = None
                yield screen(_unscored(frame) if step is None else step.frame)


def _following(step: ProbeStep, frame: Frame) -> ProbeStep:
    """It keeps the step's averages. A constructor would copy them one by one, in Python."""
    following = ProbeStep()
    following.CopyFrom(step)
    following.frame.CopyFrom(frame)
    return following


def _unscored(frame: Frame) -> Frame:
    positions: list[Start | Token] = [frame.start] if frame.HasField("start") else []
    for position in (*positions, *frame.tokens.tokens):
        position.ClearField("scores")
        position.ClearField("activations")
    return frame
