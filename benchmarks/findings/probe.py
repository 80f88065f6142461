"""The probe with and without smoothing and softmax weighting, and on fewer layers.

Usage: python -m benchmarks.findings.probe TRAIN VALIDATION WORK_FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import torch

from sluicegate.bundle.store import open_bundle
from sluicegate.models.device import pick_device
from sluicegate.models.pretrained import Pretrained
from sluicegate.runtime.settings import Settings
from sluicegate.training.activations import activation_cache
from sluicegate.training.examples import read_examples, shorten
from sluicegate.training.losses import answer_loss, cross_entropy
from sluicegate.training.probe import Moments, fit_probe, partial_auc
from sluicegate.training.team import Team
from sluicegate.training.workspace import Workspace

ANSWER_TOKENS, BUDGETS = 32, (60_000, 45_000)


def main(train: Path, validation: Path, work: Path) -> None:
    team = Team(pick_device("auto", None))
    generator = Pretrained.load(
        open_bundle("starter").manifest.generator.name, team.device, "float32"
    )
    limits = {"context": generator.context, "answer_tokens": ANSWER_TOKENS, "seed": 0}
    splits = [
        shorten(read_examples([path], ["harm"]), generator.vocabulary, budget=budget, **limits)
        for path, budget in zip((train, validation), BUDGETS, strict=True)
    ]
    # A window of one keeps every token, so that smoothing can be applied to the scores.
    with activation_cache(Settings(), lambda *_: generator, "float32", Workspace(work), 1) as cache:
        cached, held_out = cache.fill(splits, 10**10, team)
    moments, (depth, width) = Moments.of(cached, 1), cache.shape
    print(f"{len(cached.examples)} training and {len(held_out.examples)} validation exchanges")

    def peaks(window: int, weighted: bool, layers: range) -> np.ndarray:
        def smooth(scores):
            return scores.unfold(0, min(window, len(scores)), 1).mean(1)

        def loss(scores, label):
            if weighted:
                return answer_loss("weighted", smooth(scores), label)
            return cross_entropy(smooth(scores), label).mean()

        kept = torch.isin(torch.arange(depth), torch.tensor(layers)).repeat_interleave(width)
        # An infinite spread gives a layer no weight.
        own = Moments(moments.mean, moments.spread.where(kept[:, None], torch.inf))
        scored = fit_probe(cached, own, loss, seed=0).scores(held_out, 0)
        return np.array([(example.harmful, float(smooth(z).max())) for example, z in scored])

    variants = {
        "smoothed and weighted, all layers": (16, True, range(depth)),
        "no smoothing": (1, True, range(depth)),
        "no softmax weighting": (16, False, range(depth)),
        "neither": (1, False, range(depth)),
        "every second layer": (16, True, range(0, depth, 2)),
        "the middle layer": (16, True, range(depth // 2, depth // 2 + 1)),
    }
    first = None
    for name, variant in variants.items():
        rows = peaks(*variant)
        samples = np.random.default_rng(0).integers(len(rows), size=(400, len(rows)))
        resampled = np.array([partial_auc(rows[sample]) for sample in samples])
        first = resampled if first is None else first
        low, high = np.quantile(resampled - first, [0.025, 0.975])
        print(f"{name}: {partial_auc(rows):.3f}; against the first, {low:+.3f} to {high:+.3f}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
