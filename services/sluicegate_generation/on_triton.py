"""Generation's Triton model: the whole stage, decoupled, with its continuous batching."""

from functools import partial

from sluicegate.bundle.store import PROBE, Bundle
from sluicegate.errors import ModelError
from sluicegate.models.projection import Projection
from sluicegate.runtime.known_answer import greeting, recorded, reference, require_close
from sluicegate.runtime.stages import FrameStage, set_scores
from sluicegate.runtime.triton.host import StreamHost
from sluicegate.runtime.worker import Worker
from sluicegate_generation.wiring import load_generation, load_generator


class TritonPythonModel(StreamHost):
    async def prepare(self, base: Bundle) -> None:
        worker = Worker()
        load = partial(load_generator, self.settings, base, self.dtype, worker)
        self._generator = await worker.call(load)

    async def load(self, bundle: Bundle) -> FrameStage:
        load = partial(load_generation, self.settings, bundle, self._generator)
        stage, exchange = await self._generator.worker.call(load), greeting(bundle.digest)
        frames = [frame async for frame in stage(exchange)]
        text = "".join(token.text for frame in frames for token in frame.tokens.tokens)
        if text != exchange.finished.content:
            raise ModelError("Generation garbles the text of a known answer.")
        start, calibration = frames[0].start, reference(bundle, self.dtype)
        if start.activations:
            projection = Projection.load(bundle.folder / PROBE, "cpu")
            set_scores(start, bundle.policies, projection.of([start.activations], self.dtype)[0])
        if known := recorded(calibration).probe:
            require_close(start.scores, known, calibration)
        return stage
