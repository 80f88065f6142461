"""Generation's Triton model: the whole stage, decoupled, with its continuous batching."""

from sluicegate.bundle.store import PROBE, Bundle
from sluicegate.errors import ModelError
from sluicegate.models.projection import Projection
from sluicegate.runtime.known_answer import greeting, recorded, require_close
from sluicegate.runtime.settings import Settings
from sluicegate.runtime.stages import set_scores
from sluicegate.runtime.triton.host import StreamHost
from sluicegate.runtime.worker import Worker
from sluicegate_generation.wiring import load_generation


class TritonPythonModel(StreamHost):
    async def load(self, settings: Settings, bundle: Bundle) -> None:
        worker, calibration = Worker(), bundle.calibration(settings.strategy)
        dtype, exchange = calibration.dtype, greeting(bundle.digest)
        self.stage = await worker.call(lambda: load_generation(settings, bundle, dtype, worker))
        frames = [frame async for frame in self.stage(exchange)]
        text = "".join(token.text for frame in frames for token in frame.tokens.tokens)
        if text != exchange.finished.content:
            raise ModelError("Generation garbles the text of a known answer.")
        start = frames[0].start
        if start.activations:
            (row,) = Projection.load(bundle.folder / PROBE, "cpu").of([start.activations], dtype)
            set_scores(start, bundle.policies, row)
        if settings.tapped:
            require_close(start.scores, recorded(calibration).probe, calibration)
