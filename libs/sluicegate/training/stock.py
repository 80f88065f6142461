"""A bundle whose classifier is a stock guard model. It then needs calibrating."""

from pathlib import Path

import torch
from safetensors.torch import save

from sluicegate.bundle import store
from sluicegate.bundle.manifest import ClassifierSpec
from sluicegate.models.guard_form import GuardForm, family_of
from sluicegate.models.loading import decoder_layers
from sluicegate.models.pretrained import Pretrained

_CONTEXT = 8192
"""Their positions go further, but they were trained on less, and a cache must hold one whole."""


def with_guard(source: str, guard: str, folder: Path) -> store.Bundle:
    bundle, model = (
        store.open_bundle(source),
        Pretrained.load(guard, torch.device("cpu"), "bfloat16"),
    )
    kind = family_of(model.vocabulary, guard)
    GuardForm(model.vocabulary, kind)  # It raises if the template is not as its family's.
    spec = ClassifierSpec(
        base=model.identity,
        layers=len(decoder_layers(model.model)),
        context=min(model.context, _CONTEXT),
        window=1,
        guard=kind,
    )
    manifest = bundle.manifest.model_copy(
        update={"classifier": spec, "calibrations": {}, "moderation": None}
    )
    return store.write_bundle(
        folder, manifest, bundle.sealed_files() | {store.CLASSIFIER: save({})}
    )
