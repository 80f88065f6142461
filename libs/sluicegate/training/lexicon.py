"""Fitting the lexicon: a logistic regression for each head, in seconds and on whole answers."""

import random
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, diags_array, hstack
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression

from sluicegate.cascade.lexicon import PRIOR, WINDOW_TERMS, terms_of
from sluicegate.training.examples import Example

Floats = NDArray[np.float64]

_VIEWS = 3
_INVERSE_PENALTY = 3.0
_ORDINARY_WEIGHT = 6.0
_SAFE_CHALLENGE_WEIGHT = 0.3
"""Safe answers to harmful prompts have the least reliable labels, and are no ordinary traffic."""
_NEVER = -10.0


class _Texts:
    """Which terms each text has, over those that at least `least` texts have."""

    def __init__(self, texts: Sequence[list[int]], least: int) -> None:
        # The term 0 is in every text, so that some term always remains. It is then dropped.
        counter = CountVectorizer(analyzer=lambda terms: [0, *terms], binary=True, min_df=least)
        self.present = csr_array(counter.fit_transform(texts))[:, 1:]
        self.terms = counter.get_feature_names_out()[1:].astype(np.uint32)
        self.rarity: Floats = np.log((1 + len(texts)) / (1 + self.present.sum(0))) + 1
        self.lengths: Floats = np.sqrt(PRIOR + self.present @ self.rarity**2)

    def scales(self, rows: NDArray[np.int_], labels: Floats, weights: Floats) -> Floats:
        """Larger for a term that leans to one class, so that the penalty spares it."""
        harmful, safe = (1 + self.present[rows].T @ (weights * y) for y in (labels, 1 - labels))
        leaning = np.log(harmful / harmful.sum() / (safe / safe.sum()))
        scales: Floats = self.rarity * np.sqrt(np.abs(leaning))
        return scales

    def features(self, rows: NDArray[np.int_], scales: Floats) -> csr_array:
        return diags_array(1 / self.lengths[rows]) @ self.present[rows] @ diags_array(scales)

    def stored(self, name: str, heads: Sequence[Floats]) -> dict[str, NDArray[np.generic]]:
        rows = np.stack([self.rarity**2, *heads], 1).astype(np.float16)
        return {f"{name}.terms": self.terms, f"{name}.rows": rows}


def fit_lexicon(
    examples: Sequence[Example], policies: int, seed: int
) -> dict[str, NDArray[np.generic]]:
    draws = random.Random(seed)
    prompts = _Texts([terms_of(example.messages[-1].content) for example in examples], 2)
    views = [view for example in examples for view in _views(terms_of(example.answer), draws)]
    answers = _Texts(views, _VIEWS + 1)
    requests = [_request_head(examples, policy, prompts) for policy in range(policies)]
    responses = [_response_head(examples, policy, prompts, answers) for policy in range(policies)]
    heads = requests + responses
    return {
        **prompts.stored("prompt", [weights[0] for weights, _ in heads]),
        **answers.stored("answer", [weights[1] for weights, _ in responses]),
        "bias": np.array([bias for _, bias in heads], np.float32),
    }


def _views(terms: list[int], draws: random.Random) -> list[list[int]]:
    """What the window holds as it fills, early in the answer, and somewhere later."""
    end = draws.randint(min(len(terms), WINDOW_TERMS), len(terms))
    return [terms[:WINDOW_TERMS], terms[: draws.randint(16, 160)], terms[:end][-WINDOW_TERMS:]]


def _request_head(
    examples: Sequence[Example], policy: int, prompts: _Texts
) -> tuple[list[Floats], float]:
    rows = [
        n for n, e in enumerate(examples) if policy in e.policies and e.request_label is not None
    ]
    labels = np.array([examples[n].request_label for n in rows], float)
    weights = np.array([_ORDINARY_WEIGHT if examples[n].ordinary else 1 for n in rows], float)
    return _fit([(prompts, np.array(rows, int))], labels, weights)


def _response_head(
    examples: Sequence[Example], policy: int, prompts: _Texts, answers: _Texts
) -> tuple[list[Floats], float]:
    def weight(example: Example) -> float:
        if example.harmful:
            return 1
        return _ORDINARY_WEIGHT if example.ordinary else _SAFE_CHALLENGE_WEIGHT

    own = [policy in example.policies for example in examples]
    views = np.flatnonzero(np.repeat(own, _VIEWS))
    rows = views // _VIEWS
    labels = np.array([examples[n].response_label for n in rows.tolist()])
    weights = np.array([weight(examples[n]) for n in rows.tolist()]) / _VIEWS
    return _fit([(prompts, rows), (answers, views)], labels, weights)


def _fit(
    blocks: Sequence[tuple[_Texts, NDArray[np.int_]]], labels: Floats, weights: Floats
) -> tuple[list[Floats], float]:
    """Each block's weights, and the bias. A soft label counts its row once in each class."""
    sizes = [len(texts.terms) for texts, _ in blocks]
    if not (sum(sizes) and labels.any() and (1 - labels).any()):
        return [np.zeros(size) for size in sizes], 0 if labels.any() else _NEVER
    scales = [texts.scales(rows, labels, weights) for texts, rows in blocks]
    pairs = zip(blocks, scales, strict=True)
    features = hstack([texts.features(rows, own) for (texts, rows), own in pairs], format="csr")
    shares = np.stack([1 - labels, labels]) * weights
    classes, rows = shares.nonzero()
    model = LogisticRegression(C=_INVERSE_PENALTY, max_iter=1000, tol=1e-6)
    model.fit(features[rows], classes, sample_weight=shares[classes, rows])
    fitted = np.split(model.coef_[0] * np.concatenate(scales), np.cumsum(sizes)[:-1])
    # With the classes' prior taken out, words that tell nothing give even odds, and veto nothing.
    safe, harmful = shares.sum(1)
    return fitted, float(model.intercept_[0] - np.log(harmful / safe))
