"""Loading a bundle's classifier."""

from safetensors.torch import load_file

from sluicegate.bundle.store import CLASSIFIER, Bundle
from sluicegate.choices import Dtype
from sluicegate.errors import ModelError
from sluicegate.models import sizing
from sluicegate.models.classifier import Classifier
from sluicegate.models.device import pick_device
from sluicegate.models.pretrained import Pretrained
from sluicegate.models.reviewer import Reviewer
from sluicegate.models.runner import Runner
from sluicegate.runtime.settings import Settings
from sluicegate.runtime.worker import Worker
from sluicegate_review.stage import Review


def load_review(
    settings: Settings, bundle: Bundle, dtype: Dtype, worker: Worker, *, live: bool
) -> Review:
    """Beside `live` streams a step is kept to about the cost of a busy decode step."""
    spec, device = bundle.manifest.classifier, pick_device(settings.device, settings.threads)
    copy = bundle.classifier_source(settings.generator, settings.classifier)
    base = Pretrained.load_same(spec.base, copy, device, dtype)
    classifier = Classifier(base.model, spec.layers, load_file(bundle.folder / CLASSIFIER))
    cache = sizing.cache_bytes(settings.review_cache_gb, device, on_cpu=0.5, share=0.15)
    runner = Runner(classifier.decoder, cache)
    if runner.capacity < spec.context:
        raise ModelError(
            f"The review cache holds {runner.capacity} tokens, but one exchange may have "
            f"{spec.context}. Raise SLUICEGATE_REVIEW_CACHE_GB."
        )
    reviewer = Reviewer(
        classifier,
        runner,
        base.vocabulary,
        bundle.policies,
        window=spec.window,
        context=spec.context,
        step_tokens=sizing.step_tokens(device, on_cpu=64 if live else 512),
    )
    return Review(worker, reviewer, base.vocabulary, bundle.digest)
