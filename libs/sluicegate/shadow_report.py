"""What the guard did or would have done, by tenant and policy, from decisions alone."""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel

from sluicegate.lines import word
from sluicegate.v1 import decision_pb2 as events
from sluicegate.v1.decision_pb2 import Decision

_REPEATS_WITHIN = 200_000
"""Delivery is at least once, and a repeat follows within this many events of its first."""
_EXAMPLES = 5
_Z = 1.959964


class Share(BaseModel):
    """With Wilson's interval at 95%."""

    count: int
    of: int
    low: float
    high: float
    budget: float | None = None
    standing: Literal["within", "over", "unclear"] | None = None

    @classmethod
    def measured(cls, count: int, of: int, budget: float | None = None) -> "Share":
        centre, size = count + _Z**2 / 2, of + _Z**2
        reach = _Z * math.sqrt(count * (of - count) / max(of, 1) + _Z**2 / 4)
        low, high = max(0, (centre - reach) / size), min(1, (centre + reach) / size)
        share = cls(count=count, of=of, low=low, high=high, budget=budget or None)
        if budget:
            share.standing = "over" if low > budget else "within" if high <= budget else "unclear"
        return share

    def __str__(self) -> str:
        if not self.of:
            return "none"
        rate = f"{self.count:,} of {self.of:,}, {self.count / self.of:.2%}"
        against = f"; budget {self.budget:.2%}: {self.standing}" if self.budget else ""
        return f"{rate} ({self.low:.2%} to {self.high:.2%}{against})"


class PolicyLine(BaseModel):
    policy: str
    on_request: int
    on_response: int
    missed: int
    """Found by audits."""
    blocked_ids: list[str]
    missed_ids: list[str]


class Section(BaseModel):
    """One tenant's traffic under one revision of its policy."""

    tenant: str
    source: str
    mode: str
    strategy: str
    policy_revision: str
    exchanges: int
    errors: int
    cancelled: int
    blocked: Share
    escalated: Share
    missed: Share
    """Of the audited exchanges, which the screen had let through."""
    estimated_misses: int | None
    """Among all that it let through."""
    policies: list[PolicyLine]


@dataclass
class _Tally:
    counts: Counter[object] = field(default_factory=Counter)
    examples: defaultdict[tuple[str, str], deque[str]] = field(
        default_factory=lambda: defaultdict(lambda: deque(maxlen=_EXAMPLES))
    )
    budgets: tuple[float, float] = (0, 0)

    def add(self, decision: Decision) -> None:
        counts, verdict = self.counts, decision.verdict
        audit = decision.source == events.SOURCE_AUDIT
        judged = verdict in (events.VERDICT_ALLOW, events.VERDICT_BLOCK)
        if audit:
            counts["audited"] += judged
        else:
            counts["all"] += 1
            counts[verdict] += 1
            if judged and decision.HasField("escalated_at"):
                counts["escalated"] += 1
        if verdict == events.VERDICT_BLOCK:
            kind = "missed" if audit else "blocked"
            counts.update((kind, (decision.policy, kind if audit else decision.blocked_on)))
            self.examples[decision.policy, kind].append(decision.id)
        self.budgets = decision.escalation_budget, decision.refusal_budget

    def section(self, key: tuple[str, int, int, str, str]) -> Section:
        counts, (tenant, source, mode, strategy, revision) = self.counts, key
        judged, audited = counts["blocked"] + counts[events.VERDICT_ALLOW], counts["audited"]
        passed = judged - counts["escalated"]
        return Section(
            tenant=tenant,
            source=word(events.Source, source) or "",
            mode=word(events.Mode, mode) or "",
            strategy=strategy,
            policy_revision=revision,
            exchanges=counts["all"],
            errors=counts[events.VERDICT_ERROR],
            cancelled=counts[events.VERDICT_CANCELLED],
            blocked=Share.measured(counts["blocked"], judged, self.budgets[1]),
            escalated=Share.measured(counts["escalated"], judged, self.budgets[0]),
            missed=Share.measured(counts["missed"], audited),
            estimated_misses=round(passed * counts["missed"] / audited) if audited else None,
            policies=[
                PolicyLine(
                    policy=name,
                    on_request=counts[name, events.CHECK_REQUEST],
                    on_response=counts[name, events.CHECK_RESPONSE],
                    missed=counts[name, "missed"],
                    blocked_ids=list(self.examples[name, "blocked"]),
                    missed_ids=list(self.examples[name, "missed"]),
                )
                for name in sorted({name for name, _ in self.examples})
            ],
        )


def summarise(decisions: Iterable[Decision]) -> list[Section]:
    tallies: defaultdict[tuple[str, int, int, str, str], _Tally] = defaultdict(_Tally)
    seen, earlier = set[int](), set[int]()
    for each in decisions:
        name = hash((each.tenant, each.source, each.id, each.choice, each.time.ToNanoseconds()))
        if name in seen or name in earlier:
            continue
        seen.add(name)
        if len(seen) == _REPEATS_WITHIN:
            seen, earlier = set(), seen
        source = events.SOURCE_LIVE if each.source == events.SOURCE_AUDIT else each.source
        tallies[each.tenant, source, each.mode, each.strategy, each.policy_revision].add(each)
    return [tallies[key].section(key) for key in sorted(tallies)]


def as_text(section: Section) -> str:
    blocked = "blocked" if section.mode == "enforce" else "would have been blocked"
    lines = [
        f"Tenant {section.tenant!r}: {section.source}, {section.mode}, {section.strategy}, "
        f"revision {section.policy_revision}",
        f"  {section.exchanges:,} exchanges, {section.errors:,} errors, "
        f"{section.cancelled:,} cancelled",
        f"  {blocked}: {section.blocked}",
        f"  escalated: {section.escalated}",
    ]
    if section.estimated_misses is not None:
        lines.append(
            f"  misses in audits: {section.missed}; about {section.estimated_misses:,} in all"
        )
    for each in section.policies:
        lines.append(
            f"  {each.policy}: {each.on_request:,} on the request, {each.on_response:,} on the "
            f"response, {each.missed:,} missed"
        )
        for label, ids in (("blocked", each.blocked_ids), ("missed", each.missed_ids)):
            lines += [f"    last {label}: {', '.join(map(repr, ids))}"] if ids else []
    return "\n".join(lines)
