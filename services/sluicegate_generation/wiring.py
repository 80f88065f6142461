"""Loading the generator that a bundle names, with its probe tapped in."""

from sluicegate.bundle.store import PROBE, Bundle
from sluicegate.choices import Dtype
from sluicegate.models import sizing
from sluicegate.models.device import pick_device
from sluicegate.models.engine import Engine
from sluicegate.models.pretrained import Pretrained
from sluicegate.models.projection import Projection
from sluicegate.models.runner import Runner
from sluicegate.models.tap import Activations, Tap
from sluicegate.runtime.settings import Settings
from sluicegate.runtime.worker import Worker
from sluicegate_generation.stage import Generation


def load_generation(settings: Settings, bundle: Bundle, dtype: Dtype, worker: Worker) -> Generation:
    device = pick_device(settings.device, settings.threads)
    generator = Pretrained.load_same(bundle.manifest.generator, settings.generator, device, dtype)
    cache = sizing.cache_bytes(settings.generation_cache_gb, device, on_cpu=1, share=0.7)
    runner = Runner(generator.model, cache)
    tap = None
    if settings.tapped and settings.activations == "full":
        tap = Tap(generator.model, Activations(generator.model))
    elif settings.tapped:
        tap = Tap(generator.model, Projection.load(bundle.folder / PROBE, device))
    engine = Engine(runner, tap, generator.end_tokens, sizing.step_tokens(device, on_cpu=512))
    context = min(generator.context, runner.capacity)
    return Generation(worker, engine, generator.vocabulary, context, bundle.policies, bundle.digest)
