"""Fusion over scripted stages, which can have any scores, framing, delay and fault."""

import asyncio
import itertools
import json
import sqlite3
from contextlib import aclosing
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sluicegate.errors import OverloadedError, StageError
from sluicegate.lines import to_line
from sluicegate.v1 import decision_pb2 as events
from sluicegate.v1.exchange_pb2 import Exchange
from sluicegate.v1.frames_pb2 import FINISH_REASON_CONTENT_FILTER, FINISH_REASON_STOP, Frame
from sluicegate.v1.review_pb2 import ReviewResponse
from sluicegate_fusion.hearing import Stages
from sluicegate_fusion.judge import Judge
from sluicegate_fusion.log import read_decisions
from sluicegate_fusion.model import fuse
from sluicegate_fusion.outbox import Outbox
from sluicegate_fusion.policy import GuardPolicy
from sluicegate_fusion.seats import Seats
from sluicegate_fusion.stage import Fusion
from tests.support.scripts import RULES, Script, level, scripts

TEXT = "abcdefghijklmnopqrstuvwxyz"
CALM = Script([level(0)] * 6, [level(0)] * 6)
HARMFUL = Script([level(0), level(0), level(5), level(0)], [level(9)] * 4)
PATTERNS = st.lists(st.integers(1, 30), min_size=1, max_size=4)


async def pause(turns):
    for _ in range(turns):
        await asyncio.sleep(0)


def judge(script, mode="enforce", sizes=(1,), delays=(1,), tamper=lambda frames: frames):
    """Token n has the n-th letter as its text."""
    sizes, delays = itertools.cycle(sizes), itertools.cycle(delays)

    async def probe(_):
        tokens = [{"text": TEXT[n], "scores": each} for n, each in enumerate(script.probe[1:])]
        bodies, offset = [{"start": {"scores": script.probe[0]}}], 0
        while run := tokens[offset : offset + next(sizes)]:
            bodies.append({"tokens": {"offset": offset, "tokens": run}})
            offset += len(run)
        bodies += [{"end": {"reason": FINISH_REASON_STOP}}] * script.whole
        for body in tamper(bodies):
            await pause(2)
            yield Frame(**{"bundle_digest": "digest", **body})

    async def review(request):
        await pause(next(delays))
        lengths = (sum(len(part.text) for part in each.parts) for each in request.segments)
        positions = [0, *itertools.accumulate(lengths)][request.first_checkpoint :]
        reviews = [{"scores": script.classifier[n], "tokens": 10 + n} for n in positions]
        return ReviewResponse(bundle_digest="digest", reviews=reviews)

    stages = Stages.watched(probe, review, partial(fuse, RULES), 5)
    return Judge(GuardPolicy("model", "digest", RULES, mode), stages, None)


class Ledger:
    """An outbox without the disk, so that hundreds of examples are quick."""

    def __init__(self):
        self.decisions = []

    async def admit(self, _):
        pass

    async def decide(self, decision):
        self.decisions.append(decision)


async def converse(judge, outbox=None):
    ledger, text, reason = outbox or Ledger(), "", None
    try:
        async for release in Fusion(lambda _: judge, ledger, Seats(8, 8))(Exchange(id="x")):
            text, reason = text + release.text.text, release.finish.reason
    except StageError:
        reason = "error"
    return text, reason, getattr(ledger, "decisions", None)


def judged(decision):
    fields = ("verdict", "blocked_on", "blocked_at", "released_tokens", "reviewed_tokens", "policy")
    return [getattr(decision, name) for name in fields]


@settings(max_examples=300)
@given(scripts(), PATTERNS, PATTERNS)
def test_the_client_gets_the_judged_text_whatever_the_framing_and_delays(script, sizes, delays):
    verdict, position, released = script.expected()
    text, reason, (decision,) = asyncio.run(converse(judge(script, "enforce", sizes, delays)))
    reasons = {"allow": FINISH_REASON_STOP, "block": FINISH_REASON_CONTENT_FILTER, "error": "error"}
    assert (text, reason) == (TEXT[:released], reasons[verdict])
    assert verdict != "allow" or len(text) == len(script.probe) - 1
    assert decision.verdict == events.Verdict.Value(f"VERDICT_{verdict.upper()}")
    assert (decision.blocked_at, decision.released_tokens) == (position or 0, released)


@given(scripts(), PATTERNS, PATTERNS)
def test_shadow_and_judge_decide_as_enforce_does_and_shadow_holds_nothing(script, sizes, delays):
    *_, (enforced,) = asyncio.run(converse(judge(script)))
    text, reason, (shadowed,) = asyncio.run(converse(judge(script, "shadow", sizes, delays)))
    offline = asyncio.run(judge(script, "enforce", sizes, delays)(Exchange(finished={})))
    assert judged(enforced) == judged(shadowed) == judged(offline)
    assert enforced.scores == shadowed.scores
    assert text == TEXT[: len(script.probe) - 1]
    assert reason == (FINISH_REASON_STOP if script.whole else "error")


@pytest.mark.parametrize(
    ("tamper", "sent"),
    [
        (lambda frames: frames[1:], ""),
        (lambda frames: frames[:1] + frames, ""),
        (lambda frames: frames[:2] + frames[3:], "a"),
        (lambda frames: frames[:3] + frames[2:], "ab"),
        (lambda frames: [*frames[:2], {}], "a"),
        (lambda frames: [*frames[:2], {**frames[2], "bundle_digest": "other"}, *frames[3:]], "a"),
        (lambda frames: [*frames[:2], {**frames[2], "choice": 1}, *frames[3:]], "a"),
    ],
)
def test_a_lost_repeated_or_foreign_frame_is_an_error(tamper, sent):
    text, reason, (decision,) = asyncio.run(converse(judge(CALM, tamper=tamper)))
    assert (text, reason, decision.verdict) == (sent, "error", events.VERDICT_ERROR)


@pytest.mark.anyio
async def test_a_hang_up_during_a_review_still_records_the_block():
    ledger = Ledger()
    fusion = Fusion(lambda _: judge(HARMFUL, sizes=[9], delays=[500]), ledger, Seats(8, 8))
    async with aclosing(fusion(Exchange())) as releases:
        while not (await anext(releases)).HasField("text"):
            pass
    assert not ledger.decisions
    await fusion.drain()
    assert [each.verdict for each in ledger.decisions] == [events.VERDICT_BLOCK]


@pytest.mark.anyio
async def test_judge_scores_the_response_of_a_blocked_request():
    script = Script([level(5), level(2), level(2)], [level(9), level(0), level(1)])
    decision = await judge(script)(Exchange(finished={}))
    assert decision.scores["a"].response == pytest.approx(0.55 * 2 + 0.45 - 3)
    assert '"blocked_on": "request"' in to_line(decision)
    assert (decision.released_tokens, decision.reviewed_tokens) == (0, 10)


@pytest.mark.anyio
async def test_streams_over_the_limit_are_refused_before_any_work():
    ledger = Ledger()
    fusion = Fusion(lambda _: judge(CALM), ledger, Seats(1, 1))
    first = fusion(Exchange())
    await anext(first)
    with pytest.raises(OverloadedError):
        await anext(fusion(Exchange()))
    for stream in (first, fusion(Exchange())):
        assert [release async for release in stream][-1].HasField("finish")
    assert len(ledger.decisions) == 2


@pytest.mark.anyio
@pytest.mark.parametrize(("mode", "ending"), [("enforce", "error"), ("shadow", FINISH_REASON_STOP)])
async def test_a_decision_that_cannot_be_written_now_is_written_later(tmp_path, mode, ending):
    outbox = Outbox(tmp_path, 100)
    commit, calls = outbox._commit, itertools.count()

    def full_disk_once(statements):
        if next(calls) == 1:
            raise sqlite3.OperationalError("database or disk is full")
        return commit(statements)

    outbox._commit = full_disk_once
    assert (await converse(judge(CALM, mode), outbox))[1] == ending
    await asyncio.gather(*outbox._retries)
    await outbox.close()
    assert [each.verdict for each in read_decisions(tmp_path)] == [events.VERDICT_ALLOW]


MISSED = Script([level(0)] * 6, [level(0), level(0), *[level(9)] * 4])


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("script", "rate", "audits"),
    [(MISSED, 1, ["block"]), (CALM, 1, ["allow"]), (MISSED, 0, []), (HARMFUL, 1, [])],
)
async def test_an_audit_reports_what_the_probe_missed_and_changes_nothing(script, rate, audits):
    ledger = Ledger()
    fusion = Fusion(lambda _: judge(script), ledger, Seats(8, 8), rate)
    text = "".join([release.text.text async for release in fusion(Exchange(id="x"))])
    await pause(200)
    live, *audited = (json.loads(to_line(each)) for each in ledger.decisions)
    verdict, _, released = script.expected()
    assert (live["verdict"], text) == (verdict, TEXT[:released])
    assert [each["verdict"] for each in audited] == audits
    for each in audited:
        assert (each["id"], each["source"], each["action"]) == ("x", "audit", "none")
        assert each["policy_revision"] == live["policy_revision"]
