"""Stages that remember their answers on disk, so that work on a file can replay and resume."""

from collections.abc import AsyncGenerator, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from sluicegate.bundle.store import CLASSIFIER, PROBE
from sluicegate.choices import Engine
from sluicegate.runtime.stages import probed
from sluicegate.training.memory import Memory
from sluicegate.v1.exchange_pb2 import Exchange
from sluicegate.v1.frames_pb2 import Frame
from sluicegate.v1.review_pb2 import ReviewRequest, ReviewResponse
from sluicegate_cli.embedded import Models


@contextmanager
def remembering(models: Models, work_dir: Path, engine: Engine = "builtin") -> Iterator[Models]:
    with closing(Memory(work_dir, "scores")) as memory:
        stages = _Stages(memory, models, engine)
        yield replace(models, generation=stages.generation, review=stages.review)


class _Stages:
    """Keys cover the weights and not the bundle's digest, which new thresholds change."""

    def __init__(self, memory: Memory, models: Models, engine: Engine) -> None:
        self._memory = memory
        self._models = models
        manifest, rest = models.bundle.manifest, (models.bundle.policies, models.dtype)
        self._probe = repr((manifest.generator, manifest.files[PROBE], *rest)).encode()
        self._probe += b"" if engine == "builtin" else engine.encode()
        self._classifier = repr((manifest.classifier, manifest.files[CLASSIFIER], *rest)).encode()

    def generation(self, exchange: Exchange) -> AsyncGenerator[Frame]:
        """Without activations it only tokenises, which is quicker than remembering."""
        return (self._probed if probed(exchange) else self._models.generation)(exchange)

    async def _probed(self, exchange: Exchange) -> AsyncGenerator[Frame]:
        content = Exchange(
            messages=exchange.messages, tools=exchange.tools, finished=exchange.finished
        )
        key = self._probe + content.SerializeToString()
        if not (bodies := self._memory.recall(key)):
            bodies = [
                frame.SerializeToString() async for frame in self._models.generation(exchange)
            ]
            self._memory.remember(key, bodies)
        for frame in map(Frame.FromString, bodies):
            frame.bundle_digest = exchange.bundle_digest
            yield frame

    async def review(self, request: ReviewRequest) -> ReviewResponse:
        assert self._models.review is not None
        content = ReviewRequest(
            messages=request.messages,
            segments=request.segments,
            first_checkpoint=request.first_checkpoint,
            apart=request.apart,
        )
        key = self._classifier + content.SerializeToString()
        if not (bodies := self._memory.recall(key)):
            bodies = [(await self._models.review(request)).SerializeToString()]
            self._memory.remember(key, bodies)
        response = ReviewResponse.FromString(bodies[0])
        response.bundle_digest = request.bundle_digest
        return response
