"""What one stage may ask of the next, whether that runs in this process or behind a transport.

Closing a stream cancels the work behind it. A stage fails by raising a `SluicegateError`.
"""

from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence

from sluicegate.errors import RefusedError, StageError
from sluicegate.v1.capture_pb2 import Capture, Kept
from sluicegate.v1.exchange_pb2 import Exchange
from sluicegate.v1.frames_pb2 import Frame, Release, Start, Token
from sluicegate.v1.models_pb2 import FuseRequest, FuseResponse, ProbeStep
from sluicegate.v1.review_pb2 import ReviewRequest, ReviewResponse

FrameStage = Callable[[Exchange], AsyncGenerator[Frame]]
"""Generation, and the probe."""
ReviewStage = Callable[[ReviewRequest], Awaitable[ReviewResponse]]
ProbeModel = Callable[[ProbeStep], Awaitable[ProbeStep]]
FusionModel = Callable[[FuseRequest], Awaitable[FuseResponse]]
"""The probe's and fusion's arithmetic, in this process or on Triton."""
ReleaseStage = Callable[[Exchange], AsyncGenerator[Release]]
"""Fusion. It is all that the gateway can reach."""
CaptureStage = Callable[[Capture], Awaitable[Kept]]

UNKNOWN_CALL = "unknown_call"
"""The refusal of a fusion replica that was not asked about this answer's request."""


def replaying(frames: Sequence[Frame]) -> FrameStage:
    """A stage that has already run."""

    async def replay(_: Exchange) -> AsyncGenerator[Frame]:
        for frame in frames:
            yield frame

    return replay


def probed(exchange: Exchange) -> bool:
    """Whether its activations are read."""
    return exchange.strategy in ("", "probe-cascade")


def set_scores(position: Start | Token, policies: Sequence[str], row: Sequence[float]) -> None:
    """`row` has the probe's columns: each policy's request head, then each one's response head."""
    own = row[: len(policies)] if isinstance(position, Start) else row[len(policies) :]
    for name, score in zip(policies, own, strict=True):
        position.scores[name] = score


def require_bundle(stage: str, own: str, pinned: str) -> None:
    if own != pinned:
        raise StageError(f"{stage} has the bundle {own}, but the exchange is pinned to {pinned}.")


def answer_room(reader: str, context: int, prompt: int, answer: int) -> int:
    """The tokens left after the prompt. Refuses an exchange that `reader` cannot see whole."""
    if prompt + answer > context:
        raise RefusedError(
            f"The exchange does not fit the {reader}'s context of {context} tokens: the messages "
            f"take at least {prompt} and the answer needs {answer}. "
            "Shorten the messages or lower max_tokens.",
            "context_length_exceeded",
            "messages",
        )
    return context - prompt
