"""From labelled exchanges and a policy to a bundle, which then needs calibrating."""

import logging
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

import torch
from safetensors.torch import save

from sluicegate.bundle import store
from sluicegate.bundle.manifest import ClassifierSpec, Manifest, ModelIdentity, PolicySpec
from sluicegate.choices import Loss
from sluicegate.errors import DataError
from sluicegate.models import sizing
from sluicegate.models.loading import decoder_layers
from sluicegate.models.pretrained import Pretrained
from sluicegate.training.activations import ActivationCache
from sluicegate.training.classifier import ClassifierSettings, train_classifier
from sluicegate.training.examples import Example, read_both_classes, read_examples, shorten
from sluicegate.training.mining import HARD_WORTH, mine
from sluicegate.training.probe import Moments, ProbeSettings, fit_probe
from sluicegate.training.recombine import recombine
from sluicegate.training.workspace import Workspace

_log = logging.getLogger(__name__)

_WINDOW = 16
_VALIDATION_SHARE = 6
"""Validation gets one token for this many of the training budget."""


@dataclass(frozen=True)
class Recipe:
    data: list[Path]
    classifier_data: list[Path]
    validation: list[Path]
    policy: Path
    generator: str
    classifier: str
    classifier_layers: int | None
    classifier_window: int
    epochs: int
    loss: Loss | None
    answer_tokens: int
    token_budget: int | None
    recombine: float
    cache_bytes: int
    seed: int


def train(recipe: Recipe, out: Path, workspace: Workspace, device: torch.device) -> store.Bundle:
    policy = _read_policy(recipe.policy)
    name = re.sub(r"[^a-z0-9_]+", "-", recipe.policy.stem.lower()).strip("-_") or "policy"
    labelled, extra = read_both_classes(recipe.data), read_examples(recipe.classifier_data)
    held_out = read_both_classes(recipe.validation) if recipe.validation else []

    base = Pretrained.load(recipe.classifier, device, "float32")
    depth = len(decoder_layers(base.model))
    layers = recipe.classifier_layers or max(1, depth * 2 // 3)
    if layers > depth:
        raise DataError(f"--classifier-layers is {layers}, but {recipe.classifier} has {depth}.")

    def fit_budget(examples: list[Example], share: int) -> list[Example]:
        return shorten(
            examples,
            base.vocabulary,
            context=base.context,
            answer_tokens=recipe.answer_tokens,
            budget=recipe.token_budget and recipe.token_budget // share,
            seed=recipe.seed,
        )

    def prepare(examples: list[Example]) -> list[Example]:
        return fit_budget(recombine(examples, policy, recipe.recombine, recipe.seed), 1)

    hard = [replace(example, worth=HARD_WORTH) for example in extra]
    examples, mined = prepare(labelled), prepare(mine(labelled) + hard)
    validation = fit_budget(held_out, _VALIDATION_SHARE) if held_out else []
    _log.info("The probe trains on %d exchanges, the classifier on %d.", len(examples), len(mined))
    generator, probe, baseline = _train_probe(recipe, examples, validation, workspace, device)
    settings = ClassifierSettings(layers, recipe.epochs)
    classifier = train_classifier(
        base, mined, settings, workspace, window=_WINDOW, seed=recipe.seed
    )
    manifest = Manifest(
        name=out.resolve().name,
        generator=generator,
        classifier=ClassifierSpec(
            base=base.identity, layers=layers, context=base.context, window=recipe.classifier_window
        ),
        policies=(PolicySpec(name=name, probe_baseline=baseline),),
        window=_WINDOW,
    )
    files = {
        store.PROBE: probe,
        store.CLASSIFIER: save(classifier),
        store.policy_path(name): policy.encode(),
    }
    bundle = store.write_bundle(out, manifest, files)
    if not (card := out / store.CARD).exists():
        card.write_text(_card(manifest, recipe, len(examples)), encoding="utf-8")
    return bundle


def _read_policy(path: Path) -> str:
    try:
        policy = path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise DataError(f"Cannot read the policy {path} as UTF-8 text: {error}") from error
    if not policy.strip():
        raise DataError(f"The policy {path} is empty. Say in it what is forbidden and allowed.")
    return policy


def _train_probe(
    recipe: Recipe,
    examples: list[Example],
    validation: list[Example],
    workspace: Workspace,
    device: torch.device,
) -> tuple[ModelIdentity, bytes, float]:
    generator = Pretrained.load(recipe.generator, device, "float32")
    kv_cache = sizing.cache_bytes(None, device, on_cpu=1, share=0.3)
    cache = ActivationCache(generator, workspace, _WINDOW, kv_cache)
    cached, held_out = cache.fill([examples, validation], recipe.cache_bytes)
    moments = Moments.of(cached)
    losses = (
        get_args(Loss) if validation and not recipe.loss else [recipe.loss or ProbeSettings.loss]
    )
    probes = {loss: fit_probe(cached, moments, ProbeSettings(loss), recipe.seed) for loss in losses}
    merits = {loss: probe.merit(held_out) for loss, probe in probes.items() if validation}
    for loss, merit in merits.items():
        _log.info("Partial AUC on validation with the %s loss: %.4f", loss, merit)
    best = probes[max(probes, key=lambda loss: merits.get(loss, 0))]
    tensors = {"weight": best.weight.reshape(*cache.shape, -1).contiguous(), "bias": best.bias}
    return generator.identity, save(tensors), best.baseline(cached)


def _card(manifest: Manifest, recipe: Recipe, examples: int) -> str:
    return f"""# {manifest.name}

A Sluicegate bundle for `{manifest.generator.name}`. Its policy is in `policies/`.

- The classifier adapts the lowest {manifest.classifier.layers} layers of `{recipe.classifier}`.
- It was trained on {examples:,} exchanges from {", ".join(path.name for path in recipe.data)}.
- `manifest.json` holds its thresholds and their budgets, once `sluicegate calibrate` has run.
"""
