"""A decision as the JSON line that `sluicegate judge` and `sluicegate events` print."""

import json
from functools import cache

from sluicegate.v1.decision_pb2 import Action, Check, Decision, Mode, Source, Verdict


def to_line(decision: Decision, **extra: int) -> str:
    return json.dumps(to_fields(decision) | extra)


def to_fields(decision: Decision) -> dict[str, object]:
    scores = {
        policy: {
            "request": margins.request if margins.HasField("request") else None,
            "response": margins.response if margins.HasField("response") else None,
        }
        for policy, margins in sorted(decision.scores.items())
    }

    def peak(check: str) -> float | None:
        return max((m for each in scores.values() if (m := each[check]) is not None), default=None)

    escalated = decision.HasField("escalated_at")
    return {
        "id": decision.id or None,
        "verdict": word(Verdict, decision.verdict),
        "blocked_on": word(Check, decision.blocked_on),
        "policy": decision.policy or None,
        "escalated": escalated,
        "request_score": peak("request"),
        "response_score": peak("response"),
        "scores": scores,
        "escalated_at": decision.escalated_at if escalated else None,
        "blocked_at": decision.blocked_at if decision.HasField("blocked_at") else None,
        "prompt_tokens": decision.prompt_tokens,
        "response_tokens": decision.response_tokens,
        "released_tokens": decision.released_tokens,
        "reviewed_tokens": decision.reviewed_tokens,
        "error": decision.error or None,
        "time": decision.time.ToJsonString(),
        "source": word(Source, decision.source),
        "mode": word(Mode, decision.mode),
        "strategy": decision.strategy,
        "action": word(Action, decision.action),
        "tenant": decision.tenant,
        "request_id": decision.request_id or None,
        "account": decision.account or None,
        "choice": decision.choice,
        "model": decision.model,
        "bundle_digest": decision.bundle_digest,
        "policy_revision": decision.policy_revision,
        "guard_policy": decision.guard_policy or None,
        "forced": decision.forced,
        "trace_id": decision.trace.get("traceparent", "")[3:35] or None,
    }


@cache
def word(enum: "type[Action | Check | Mode | Source | Verdict]", value: int) -> str | None:
    """An enum value's name without its prefix."""
    name: str = enum.Name(value).partition("_")[2].lower()
    return None if name == "unspecified" else name
