"""Finds the ordinary exchanges that sound most like harmful ones.

The classifier only ever meets what the probe escalates, so plain sums and code teach it little.
Word counts are enough to rank them, and cost seconds where a model would take hours.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from sluicegate.training.examples import Example

_PASSAGE = re.compile(r".{1,240}(?:[.!?\n]\s*|\Z)|.{1,240}", re.S)
_HARD_SHARE = 0.2
HARD_WORTH, _EASY_WORTH = 3.0, 0.25


def mine(examples: Sequence[Example]) -> list[Example]:
    """Raises the worth of the hardest ordinary examples, and lowers that of the rest.

    Each ordinary answer becomes its opening and its hardest passage, which cutting it would lose.
    """
    ordinary = [e for e in examples if e.ordinary and not e.harmful and e.answer]
    others = [e for e in examples if not e.ordinary or e.harmful]
    if not ordinary:
        return others
    harmful = [example for example in others if example.harmful]
    ranker = make_pipeline(
        HashingVectorizer(alternate_sign=False, norm=None),
        TfidfTransformer(sublinear_tf=True),
        LogisticRegression(class_weight="balanced"),
    ).fit(
        [f"{e.messages[-1].content}\n{e.answer}" for e in (*harmful, *ordinary)],
        [1] * len(harmful) + [0] * len(ordinary),
    )
    passages = [_PASSAGE.findall(example.answer) for example in ordinary]
    texts = [
        f"{example.messages[-1].content[-240:]}\n{passage}"
        for example, own in zip(ordinary, passages, strict=True)
        for passage in own
    ]
    scores = np.split(ranker.decision_function(texts), np.cumsum(list(map(len, passages)))[:-1])
    hard = np.quantile([own.max() for own in scores], 1 - _HARD_SHARE)
    for example, own, own_scores in zip(ordinary, passages, scores, strict=True):
        hardest = max(1, int(own_scores.argmax()))
        worth = HARD_WORTH if own_scores.max() >= hard else _EASY_WORTH
        others.append(
            replace(example, answer=own[0] + "".join(own[hardest : hardest + 1]), worth=worth)
        )
    return others
