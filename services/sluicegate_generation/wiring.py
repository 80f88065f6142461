"""Loading a generator, and each bundle's probe for it."""

from sluicegate.bundle.store import PROBE, Bundle
from sluicegate.choices import Dtype
from sluicegate.errors import BundleError
from sluicegate.models import sizing
from sluicegate.models.device import pick_device
from sluicegate.models.engine import Engine
from sluicegate.models.pretrained import Pretrained
from sluicegate.models.projection import Projection
from sluicegate.models.runner import Runner
from sluicegate.models.tap import Activations, Readout
from sluicegate.runtime.settings import Settings
from sluicegate.runtime.worker import Worker
from sluicegate_generation.stage import Generation, Generator


def load_generator(settings: Settings, bundle: Bundle, dtype: Dtype, worker: Worker) -> Generator:
    device = pick_device(settings.device, settings.threads)
    pretrained = Pretrained.load_same(bundle.manifest.generator, settings.generator, device, dtype)
    cache = sizing.cache_bytes(settings.generation_cache_gb, device, on_cpu=1, share=0.7)
    runner = Runner(pretrained.model, cache)
    engine = Engine(runner, pretrained.end_tokens, sizing.step_tokens(device, on_cpu=512))
    return Generator(pretrained, worker, engine, min(pretrained.context, runner.capacity))


def load_generation(settings: Settings, bundle: Bundle, generator: Generator) -> Generation:
    model, wanted = generator.pretrained.model, bundle.manifest.generator
    if wanted.digests != generator.pretrained.identity.digests:
        raise BundleError(f"The bundle was made for {wanted.name}, which is not the model served.")
    readout: Readout = Activations(model)
    if settings.activations == "projected":
        readout = Projection.load(bundle.folder / PROBE, model.device)
    return Generation(generator, readout, bundle.policies, bundle.digest)
