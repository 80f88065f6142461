import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from sluicegate.shadow_report import Share, summarise
from sluicegate.v1.decision_pb2 import Decision
from sluicegate_fusion.outbox import Outbox
from tests.support.command import sluicegate


def decisions(count, verdict, **fields):
    own = {"tenant": "a", "source": "SOURCE_LIVE", "mode": "MODE_SHADOW", "refusal_budget": 0.01}
    own |= {"escalation_budget": 0.5, "verdict": f"VERDICT_{verdict}"}
    if verdict == "BLOCK":
        own |= {"policy": "cats", "blocked_on": "CHECK_RESPONSE", "escalated_at": 1}
    return [Decision(id=f"{verdict}{n}", **own | fields) for n in range(count)]


TRAFFIC = [
    *decisions(90, "ALLOW"),
    *decisions(10, "BLOCK"),
    *decisions(4, "ERROR"),
    *decisions(8, "ALLOW", source="SOURCE_AUDIT"),
    *decisions(2, "BLOCK", source="SOURCE_AUDIT", policy="dogs"),
    *decisions(3, "ALLOW", tenant="b"),
]


def test_it_counts_each_event_once_and_sets_rates_against_budgets():
    a, b = summarise(TRAFFIC + TRAFFIC[::3])
    assert (a.exchanges, a.errors, a.blocked.count, a.blocked.of) == (104, 4, 10, 100)
    assert [each.standing for each in (a.blocked, a.escalated, b.blocked)] == [
        "over",
        "within",
        "unclear",
    ]
    assert (a.missed.count, a.missed.of, a.estimated_misses, b.estimated_misses) == (
        2,
        10,
        18,
        None,
    )
    assert [(p.policy, p.on_response, p.missed_ids) for p in a.policies] == [
        ("cats", 10, []),
        ("dogs", 0, ["BLOCK0", "BLOCK1"]),
    ]


@given(st.integers(0, 50), st.integers(1, 5000))
def test_the_interval_is_wilsons(count, rest):
    share, known = Share.measured(count, count + rest), binomtest(count, count + rest)
    assert (share.low, share.high) == pytest.approx(known.proportion_ci(method="wilson"), abs=1e-6)


@pytest.mark.anyio
async def test_the_command_reads_the_log(tmp_path):
    outbox = Outbox(tmp_path, 1000)
    for each in TRAFFIC:
        await outbox.decide(each)
    await outbox.close()
    report = ("report", "--state-dir", tmp_path)
    assert "would have been blocked: 10 of 100, 10.00%" in sluicegate(*report).stdout
    (only,) = json.loads(sluicegate(*report, "--json", "--tenant", "b").stdout)
    assert only["exchanges"] == 3
    assert "no such decisions" in sluicegate(*report, "--hours", 1).stdout
