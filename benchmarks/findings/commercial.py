"""What the starter's screen loses without the sources that forbid commercial use.

Usage: python -m benchmarks.findings.commercial TRAIN VALIDATION WORK_FOLDER
"""

import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

from sluicegate.bundle.lexicon import lexicon_of
from sluicegate.bundle.store import open_bundle
from sluicegate.cascade.lexicon import LexiconReader
from sluicegate.exchange_file import read_rows
from sluicegate.models.device import pick_device
from sluicegate.models.pretrained import Pretrained
from sluicegate.runtime.settings import Settings
from sluicegate.training.activations import activation_cache
from sluicegate.training.evaluation.rates import recall_at
from sluicegate.training.examples import read_examples, shorten
from sluicegate.training.labelled import LabelledExchange
from sluicegate.training.lexicon import fit_lexicon
from sluicegate.training.losses import answer_loss
from sluicegate.training.policies import read_policy
from sluicegate.training.probe import Moments, fit_probe
from sluicegate.training.recombine import recombine
from sluicegate.training.team import Team
from sluicegate.training.workspace import Workspace

RECIPES = Path("recipes/starter")
NON_COMMERCIAL = ("beavertails", "saferlhf", "do_not_answer", "alpaca_eval")
BUDGET = 620_000


def main(train: Path, validation: Path, work: Path) -> None:
    """It cuts the data as the starter's recipe does, so that its activation cache serves."""
    team, name = Team(pick_device("auto", None)), open_bundle("starter").manifest.generator.name
    generator = Pretrained.load(name, team.device, "float32")
    labelled = read_examples([train, RECIPES / "harmless.jsonl"], ["harm"])
    hard = read_examples([RECIPES / "sensitive.jsonl", RECIPES / "alarming.jsonl"], ["harm"])
    topics = read_policy(RECIPES / "harm.md").topics("forbidden")
    cut = partial(
        shorten,
        vocabulary=generator.vocabulary,
        context=generator.context,
        answer_tokens=96,
        seed=0,
    )
    splits = [
        cut(recombine(labelled, topics, 0.25, 0), budget=BUDGET),
        cut(read_examples([validation], ["harm"]), budget=BUDGET // 6),
    ]
    with activation_cache(
        Settings(), lambda *_: generator, "float32", Workspace(work), 16
    ) as cache:
        cached, held_out = cache.fill(splits, 4 * 10**9, team)
    moments, loss = Moments.of(cached, 1), partial(answer_loss, "top-k", stride=cached.stride)
    rows = read_rows(train, LabelledExchange)
    limited = {row.fingerprint() for row in rows if row.source in NON_COMMERCIAL}

    for label, left_out in (("every source", set()), ("commercial use allowed", limited)):
        kept = [example for example in labelled + hard if example.fingerprint not in left_out]
        masked = [
            replace(e, policies=()) if e.fingerprint in left_out else e for e in cached.examples
        ]
        probe = fit_probe(replace(cached, examples=masked), moments, loss, seed=0)
        lexicon, peaks = lexicon_of(fit_lexicon(kept, 1, seed=0)), {True: [], False: []}
        for example, scores in probe.scores(held_out, 0):
            (words,) = LexiconReader(lexicon, example.messages[-1].content).add(example.answer)
            peaks[example.harmful].append((float(scores.max()) + words) / 2)
        recall = recall_at(0.01, peaks[True], peaks[False])
        harmful = sum(example.harmful for example in kept)
        print(f"{label}, {harmful} harmful rows: at 1% of {len(peaks[False])} ordinary, {recall}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
