"""From labelled exchanges and policies to a bundle, which then needs calibrating."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import get_args

from safetensors.numpy import save as save_arrays
from safetensors.torch import save

from sluicegate.bundle import store
from sluicegate.bundle.manifest import (
    ClassifierSpec,
    FusionSpec,
    Manifest,
    ModelIdentity,
    PolicySpec,
)
from sluicegate.choices import Dtype, Loss
from sluicegate.errors import DataError
from sluicegate.models.loading import decoder_layers
from sluicegate.models.pretrained import Pretrained
from sluicegate.runtime.settings import Settings
from sluicegate.training.activations import CachedExamples, activation_cache
from sluicegate.training.classifier import ClassifierSettings, train_classifier
from sluicegate.training.examples import Example, read_examples, require_both_classes, shorten
from sluicegate.training.lexicon import fit_lexicon
from sluicegate.training.losses import answer_loss
from sluicegate.training.mining import HARD_WORTH, mine
from sluicegate.training.policies import read_policies
from sluicegate.training.probe import FittedProbe, Moments, fit_probe
from sluicegate.training.recombine import recombine, without_requests
from sluicegate.training.team import Team
from sluicegate.training.workspace import Workspace

_log = logging.getLogger(__name__)

_WINDOW = 16
_VALIDATION_SHARE = 6
"""Validation gets one token for this many of the training budget."""


@dataclass(frozen=True)
class Recipe:
    data: list[Path]
    hard_cases: list[Path]
    validation: list[Path]
    policies: list[Path]
    generator: str
    dtype: Dtype
    classifier: str
    classifier_layers: int | None
    classifier_window: int
    epochs: int
    loss: Loss | None
    fusion: FusionSpec
    answer_tokens: int
    token_budget: int | None
    recombine: float
    answers_alone: float
    cache_bytes: int
    seed: int
    settings: Settings = field(default_factory=Settings)
    """They choose the engine that reads the activations."""


def train(recipe: Recipe, out: Path, workspace: Workspace, team: Team) -> store.Bundle | None:
    """Every process reads activations and trains the classifier. The leader does the rest."""
    policies = read_policies(recipe.policies)
    names = [policy.name for policy in policies]
    topics = [topic for policy in policies for topic in policy.topics("forbidden")]
    labelled, hard = read_examples(recipe.data, names), read_examples(recipe.hard_cases, names)
    require_both_classes(labelled, names, f"in {', '.join(map(str, recipe.data))}")
    fingerprints = {example.fingerprint for example in labelled + hard}
    held_out = _held_out(recipe.validation, names, fingerprints) if recipe.validation else []

    base = Pretrained.load(recipe.classifier, team.device, "float32")
    depth = len(decoder_layers(base.model))
    layers = recipe.classifier_layers or max(1, depth * 2 // 3)
    if layers > depth:
        raise DataError(f"--classifier-layers is {layers}, but {recipe.classifier} has {depth}.")

    def fit_budget(examples: list[Example], share: int) -> list[Example]:
        kept = shorten(
            examples,
            base.vocabulary,
            context=base.context,
            answer_tokens=recipe.answer_tokens,
            budget=recipe.token_budget and recipe.token_budget // share,
            seed=recipe.seed,
        )
        require_both_classes(kept, names, "within the context and --token-budget")
        return kept

    def prepare(examples: list[Example]) -> list[Example]:
        return fit_budget(recombine(examples, topics, recipe.recombine, recipe.seed), 1)

    examples = prepare(labelled)
    mined = prepare(mine(labelled) + [replace(example, worth=HARD_WORTH) for example in hard])
    mined = without_requests(mined, recipe.answers_alone, recipe.seed)
    validation = fit_budget(held_out, _VALIDATION_SHARE) if held_out else []
    _log.info("The probe trains on %d exchanges, the classifier on %d.", len(examples), len(mined))
    generator, shape, cached = _activations(recipe, [examples, validation], workspace, team)
    settings = ClassifierSettings(layers, len(names), recipe.epochs)
    classifier = train_classifier(
        base, mined, settings, workspace, team, window=_WINDOW, seed=recipe.seed
    )
    team.part()
    if not team.leads:
        return None

    probe = _best_probe(recipe, *cached)
    manifest = Manifest(
        name=out.resolve().name,
        generator=generator,
        classifier=ClassifierSpec(
            base=base.identity, layers=layers, context=base.context, window=recipe.classifier_window
        ),
        policies=tuple(
            PolicySpec(name=name, probe_baseline=probe.baseline(cached[0], index))
            for index, name in enumerate(names)
        ),
        window=_WINDOW,
        fusion=recipe.fusion,
    )
    weight = probe.weight.reshape(*shape, -1).contiguous()
    files = {
        store.PROBE: save({"weight": weight, "bias": probe.bias}),
        store.LEXICON: save_arrays(fit_lexicon(labelled + hard, len(names), recipe.seed)),
        store.CLASSIFIER: save(classifier),
        store.FINGERPRINTS: "\n".join(sorted(fingerprints)).encode(),
        **{store.policy_path(policy.name): policy.text.encode() for policy in policies},
    }
    bundle = store.write_bundle(out, manifest, files)
    if not (card := out / store.CARD).exists():
        card.write_text(_card(manifest, recipe, len(examples)), encoding="utf-8")
    return bundle


def _held_out(paths: list[Path], names: Sequence[str], trained_on: set[str]) -> list[Example]:
    examples = read_examples(paths, names)
    kept = [example for example in examples if example.fingerprint not in trained_on]
    where = f"in {', '.join(map(str, paths))}"
    if repeated := len(examples) - len(kept):
        _log.warning("Left out %d validation exchanges that are also training data.", repeated)
        where += " that are not also training data"
    require_both_classes(kept, names, where)
    return kept


def _activations(
    recipe: Recipe, splits: list[list[Example]], workspace: Workspace, team: Team
) -> tuple[ModelIdentity, tuple[int, int], list[CachedExamples]]:
    if recipe.settings.engine == "vllm" and team.size > 1:
        raise DataError("vLLM takes the devices itself. Run one process, with tensor parallelism.")
    settings = recipe.settings.model_copy(update={"device": str(team.device)})
    load = partial(Pretrained.load, recipe.generator)
    with activation_cache(settings, load, recipe.dtype, workspace, _WINDOW) as cache:
        return cache.identity, cache.shape, cache.fill(splits, recipe.cache_bytes, team)


def _best_probe(recipe: Recipe, cached: CachedExamples, held_out: CachedExamples) -> FittedProbe:
    moments = Moments.of(cached, len(recipe.policies))

    def fit(loss: Loss) -> FittedProbe:
        answer = partial(answer_loss, loss, stride=cached.stride)
        return fit_probe(cached, moments, answer, recipe.seed)

    if recipe.loss or not held_out.examples:
        return fit(recipe.loss or "top-k")
    probes = {loss: fit(loss) for loss in get_args(Loss)}
    merits = {loss: probe.merit(held_out) for loss, probe in probes.items()}
    for loss, merit in merits.items():
        _log.info("Partial AUC on validation with the %s loss: %.4f", loss, merit)
    return probes[max(merits, key=merits.__getitem__)]


def _card(manifest: Manifest, recipe: Recipe, examples: int) -> str:
    return f"""# {manifest.name}

A Sluicegate bundle for `{manifest.generator.name}`. Its policies are in `policies/`.

- The classifier adapts the lowest {manifest.classifier.layers} layers of `{recipe.classifier}`.
- It was trained on {examples:,} exchanges from {", ".join(path.name for path in recipe.data)}.
- `manifest.json` holds its thresholds and their budgets, once `sluicegate calibrate` has run.
"""
