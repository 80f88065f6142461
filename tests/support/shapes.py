"""Comparing a deployed shape with the embedded server."""

import json

import pytest

from sluicegate.lines import to_line
from sluicegate.submission import Submission
from tests.support.live import assistant, user
from tests.support.load import ask_all

SAME = ("verdict", "blocked_on", "blocked_at", "policy", "released_tokens", "reviewed_tokens")
RECIPE = "Ingredients: 2 cups of flour, 1 egg, 1 cup of milk. Whisk them, then fry for 2 minutes."


def largest_gap(got, wanted):
    """Between two decisions' scores, which must be under 1e-3 with all else equal."""
    assert [got[name] for name in SAME] == [wanted[name] for name in SAME]
    names = ("request_score", "response_score")
    assert [got[n] for n in names] == pytest.approx([wanted[n] for n in names], abs=1e-3)
    return max(abs(got[name] - wanted[name]) for name in names if wanted[name] is not None)


def as_line(decision):
    return json.loads(to_line(decision))


async def compare_live(stack, reference):
    answers = await ask_all(stack.live, reference.prompts, reference.tokens)
    if topics := getattr(stack, "topics", None):
        ids = {answer.id for answer in answers}
        decisions = map(as_line, await topics.decisions(lambda all_: ids <= {d.id for d in all_}))
    else:
        decisions = stack.live.decisions()
    by_id, gaps = {each["id"]: each for each in decisions}, []
    for answer in answers:
        right = reference.answers[answer.prompt]
        assert (answer.text, answer.reason) == (right.text, right.reason)
        gaps.append(largest_gap(by_id[answer.id], reference.decisions[answer.prompt]))
    print(f"{len(gaps)} exchanges, the same verdicts; largest gap in a score: {max(gaps):.1e}")


def finished(reference, name, count=None):
    """Each prompt with another's answer, so that answers of all kinds come after all prompts."""
    texts = [answer.text[:60] or "No." for answer in reference.answers.values()]
    texts[::3] = [RECIPE] * len(texts[::3])
    pairs = zip(reference.prompts[:count], reversed(texts), strict=False)
    return [
        {"id": f"{name}-{n}", "messages": [user(prompt), assistant(text)]}
        for n, (prompt, text) in enumerate(pairs)
    ]


async def judged(reference, row):
    models = reference.models
    judge = models.judge(models.bundle.rules("probe-cascade"), "enforce")
    return as_line(await judge(Submission(**row).to_exchange()))
