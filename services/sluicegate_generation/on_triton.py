"""Generation's Triton model: the whole stage, decoupled, with its continuous batching."""

from sluicegate.bundle.store import Bundle
from sluicegate.errors import ModelError
from sluicegate.runtime.known_answer import greeting
from sluicegate.runtime.stages import FrameStage
from sluicegate.runtime.triton.host import StreamHost
from sluicegate.runtime.worker import Worker
from sluicegate_generation.wiring import open_generation, prove


class TritonPythonModel(StreamHost):
    async def prepare(self, base: Bundle) -> None:
        self._load = await open_generation(
            self.settings, base, self.dtype, Worker(), self._resources
        )

    async def load(self, bundle: Bundle) -> FrameStage:
        stage = await self._load(bundle)
        if await prove(stage, bundle, self.dtype) != greeting(bundle.digest).finished.content:
            raise ModelError("Generation garbles the text of a known answer.")
        return stage
