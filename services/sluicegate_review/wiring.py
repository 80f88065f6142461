"""Loading a bundle's classifier."""

from typing import Any

from safetensors.torch import load_file
from transformers import PreTrainedModel

from sluicegate.bundle.store import CLASSIFIER, Bundle
from sluicegate.choices import Dtype
from sluicegate.errors import ModelError
from sluicegate.models import sizing
from sluicegate.models.classifier import Classifier
from sluicegate.models.device import pick_device
from sluicegate.models.engine import Engine
from sluicegate.models.guard_form import GuardForm
from sluicegate.models.layout import lay_out_for_checkpoints
from sluicegate.models.loading import decoder_layers
from sluicegate.models.pretrained import Pretrained
from sluicegate.models.reviewer import Reviewer
from sluicegate.models.runner import Runner
from sluicegate.runtime.settings import Settings
from sluicegate.runtime.stages import ReviewStage
from sluicegate.runtime.worker import Stepper, Worker
from sluicegate_review.guard import GuardReview
from sluicegate_review.stage import Review


def load_review(
    settings: Settings, bundle: Bundle, dtype: Dtype, worker: Worker, *, live: bool
) -> ReviewStage:
    """Beside `live` streams, one layer of a step costs less than half of a decode step."""
    spec, device = bundle.manifest.classifier, pick_device(settings.device, settings.threads)
    copy = bundle.classifier_source(settings.generator, settings.classifier)
    base = Pretrained.load_same(spec.base, copy, device, dtype)
    cache = sizing.cache_bytes(settings.review_cache_gb, device, on_cpu=0.5, share=0.15)
    step_tokens = sizing.step_tokens(device, on_cpu=128 if live else 512)

    def runner_of(model: PreTrainedModel) -> Runner:
        if (runner := Runner(model, cache)).capacity < spec.context:
            raise ModelError(
                f"The review cache holds {runner.capacity} tokens, but one exchange may have "
                f"{spec.context}. Raise SLUICEGATE_REVIEW_CACHE_GB."
            )
        return runner

    def let_decoding_through(engine: Stepper[Any, Any]) -> None:
        pause = worker.in_background(engine)
        for layer in decoder_layers(base.model):
            layer.register_forward_hook(pause)

    if spec.guard:
        # Its one sampled token ends the job, whatever it is.
        engine = Engine(runner_of(base.model), frozenset(), step_tokens)
        let_decoding_through(engine)
        form = GuardForm(base.vocabulary, spec.guard)
        return GuardReview(worker, engine, form, spec.context, bundle.policies, bundle.digest)
    classifier = Classifier(base.model, spec.layers, load_file(bundle.folder / CLASSIFIER))
    reviewer = Reviewer(
        classifier,
        runner_of(classifier.decoder),
        base.vocabulary,
        bundle.policies,
        window=spec.window,
        context=spec.context,
        step_tokens=step_tokens,
    )
    if live:
        lay_out_for_checkpoints(classifier.decoder)
    let_decoding_through(reviewer)
    return Review(worker, reviewer, bundle.digest)
