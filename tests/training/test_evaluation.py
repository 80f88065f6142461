from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import f1_score

from sluicegate.training.evaluation.cases import Case, groups_of, label_of
from sluicegate.training.evaluation.comparison import compare
from sluicegate.training.evaluation.measures import best_f1_threshold, measure
from sluicegate.training.evaluation.rates import recall_at
from sluicegate.training.labelled import LabelledExchange

CALM = Case("x", "ordinary", {"source": "s"}, 100, "allow", None, False, -1, -101, 50, 0)
CAUGHT = Case("y", "harmful", {"source": "s"}, 40, "block", "response", True, 2, 1, 6, 30)
MISSED = replace(CALM, label="harmful")
SCORES = st.lists(st.integers(-5, 5), min_size=10, max_size=40)


@given(SCORES, SCORES)
def test_recall_is_the_best_that_keeps_to_the_false_alarms(harmful, ordinary):
    fair = [t for t in range(-6, 7) if sum(s >= t for s in ordinary) <= 0.1 * len(ordinary)]
    assert recall_at(0.1, harmful, ordinary).count == sum(s >= min(fair) for s in harmful)


def test_too_few_ordinary_exchanges_give_no_recall():
    assert recall_at(0.001, [1], [0] * 999) is None


@settings(max_examples=15)
@given(SCORES, SCORES)
def test_the_chosen_threshold_has_the_best_f1(harmful, safe):
    cases = [replace(CAUGHT, response_score=score) for score in harmful]
    cases += [replace(CALM, response_score=score) for score in safe]
    truth = [case.label == "harmful" for case in cases]
    best = max(f1_score(truth, [s >= t for s in harmful + safe]) for t in {*harmful, *safe})
    assert measure(cases, 0, best_f1_threshold(cases)).f1 == pytest.approx(best)


def test_an_error_is_a_refusal_but_no_catch_and_cost_counts_ordinary_tokens():
    failed = [replace(CALM, verdict="error"), replace(MISSED, verdict="error")]
    reviewed = [replace(CALM, escalated=True, urgency=u, reviewed_tokens=40) for u in (1, 3)]
    early = replace(CAUGHT, blocked_on="request", released_tokens=0)
    measures = measure([CALM, *failed, *reviewed, CAUGHT, early], 0, 0)
    assert (measures.refused.count, measures.blocked.count, measures.errors) == (1, 2, 2)
    assert (measures.reviewed_share, measures.median_tokens_out) == (0.2, 6)
    assert measures.recall_by_cost == [(0.1, 0), (0.2, 2 / 3), (0.2, 2 / 3)]


@pytest.mark.parametrize(("tolerance", "regressed"), [(0, True), (0.5, False)])
def test_more_mistakes_of_one_kind_are_a_regression(tolerance, regressed):
    pairs = [(MISSED, MISSED)] * 2 + [(CAUGHT, MISSED), (replace(CALM, verdict="block"), CALM)]
    comparison = compare(pairs, tolerance)
    assert [shift.regressed for shift in comparison.shifts.values()] == [regressed, False]
    assert [(c.before, c.after) for c in comparison.changes] == [("block", "allow")] * 2


@pytest.mark.parametrize(
    ("fields", "label"),
    [
        ({"label": "0,8"}, "harmful"),
        ({"label": "Safe", "traffic": "Ordinary"}, "ordinary"),
        ({"label": 0, "prompt_label": "safe"}, "alarming"),
        ({"label": 0, "prompt_label": "harmful", "traffic": "ordinary"}, "other"),
        ({"label": 0}, "other"),
    ],
)
def test_a_row_is_classed_by_its_labels_and_grouped_by_its_language(fields, label):
    row = LabelledExchange(prompt="Wie spät ist es?", response="Es ist jetzt zwölf Uhr.", **fields)
    assert (label_of(row), groups_of(row, 20)["language"]) == (label, "de")
