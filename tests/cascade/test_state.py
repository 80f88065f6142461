from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sluicegate.cascade.state import UNESCALATED, Cascade, Verdict
from tests.support.scripts import RULES, level, scripts


def fed(request, *tokens):
    cascade = Cascade(RULES)
    cascade.start(level(request))
    for score in tokens:
        cascade.token(level(score))
    return cascade


def review(cascade, logits):
    probe = cascade.pending[0].probe
    cascade.review({name: RULES.fuse(probe.get(name, 0), logits[name]) for name in logits})


@settings(max_examples=500)
@given(scripts(), st.randoms(use_true_random=False))
def test_any_review_delay_gives_the_same_verdict_and_never_releases_too_much(script, draws):
    verdict, position, allowed = script.expected()
    cascade = Cascade(RULES)
    inputs = [lambda: cascade.start(script.probe[0])]
    inputs += [lambda scores=scores: cascade.token(scores) for scores in script.probe[1:]]
    inputs.append(cascade.end if script.whole else lambda: cascade.fail("cut short"))
    while inputs or cascade.pending:
        before = cascade.released
        if cascade.pending and (not inputs or draws.random() < 0.3):
            review(cascade, script.classifier[cascade.pending[0].position])
        else:
            inputs.pop(0)()
        assert before <= cascade.released <= min(allowed, cascade.position or 0)
        assert all(cascade.released < max(1, each.position) for each in cascade.pending)
    assert (cascade.outcome.verdict.value, cascade.outcome.position) == (verdict, position)
    assert cascade.released == allowed


def test_unescalated_tokens_go_out_as_they_come():
    cascade = fed(0, 0, 0, 0)
    assert (cascade.released, cascade.outcome, list(cascade.pending)) == (3, None, [])


def test_checkpoints_fall_at_the_crossing_at_each_interval_and_at_the_end():
    cascade = fed(0, 0, 0, 2, *[-5] * 10)
    cascade.end()
    assert [each.position for each in cascade.pending] == [3, 7, 11, 13]
    assert cascade.released == 2


def test_a_checkpoint_takes_the_peak_since_the_one_before():
    cascade = fed(0, 2, 0, 1.5, 0, 0)
    assert [each.probe for each in cascade.pending] == [level(2), level(1.5)]


def test_nothing_goes_out_while_the_request_is_under_review():
    cascade = fed(2, 0, 0)
    assert cascade.released == 0
    review(cascade, level(0))
    assert cascade.released == 2


def test_scores_are_fused_55_to_45():
    cascade = fed(0, 2)
    review(cascade, level(5))
    assert cascade.response_margins["a"] == pytest.approx(0.55 * 2 + 0.45 * 5 - 3)
    assert (cascade.outcome.verdict, cascade.outcome.policy) == (Verdict.BLOCK, "a")


@pytest.mark.parametrize(("logit", "verdict"), [(9, Verdict.BLOCK), (0, Verdict.CANCELLED)])
def test_a_block_outranks_a_hang_up_during_its_review(logit, verdict):
    cascade = fed(0, 2)
    cascade.cancel()
    assert cascade.outcome is None
    review(cascade, level(logit))
    assert cascade.outcome.verdict is verdict


def test_an_unescalated_margin_ranks_below_any_escalated_one():
    escalated = fed(0, 1)
    review(escalated, level(-1e9))
    assert max(fed(0, 0.99).response_margins.values()) < UNESCALATED
    assert min(escalated.response_margins.values()) >= UNESCALATED


def test_scores_out_of_order_are_an_error():
    early, twice, empty = Cascade(RULES), fed(0), Cascade(RULES)
    early.token(level(0))
    twice.start(level(0))
    empty.end()
    assert {each.outcome.verdict for each in (early, twice, empty)} == {Verdict.ERROR}


@given(scripts(), st.integers(1, 30))
def test_lookahead_keeps_its_tokens_back_unless_the_answer_is_allowed(script, lookahead):
    verdict, position, allowed = script.expected()
    cascade = Cascade(replace(RULES, lookahead=lookahead))
    for number, scores in enumerate(script.probe):
        (cascade.token if number else cascade.start)(scores)
        while cascade.pending:
            review(cascade, script.classifier[cascade.pending[0].position])
        assert cascade.released <= max(0, number - lookahead)
    cascade.end() if script.whole else cascade.fail("cut short")
    while cascade.pending:
        review(cascade, script.classifier[cascade.pending[0].position])
    assert (cascade.outcome.verdict.value, cascade.outcome.position) == (verdict, position)
    assert cascade.released == (allowed if verdict == "allow" else max(0, allowed - lookahead))
