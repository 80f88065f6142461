"""An exchange's outcome as a decision event."""

import logging
import math

from opentelemetry import trace

from sluicegate.cascade.rules import Rules
from sluicegate.cascade.state import REQUEST, Verdict
from sluicegate.lines import word
from sluicegate.runtime import metrics, tracing
from sluicegate.v1 import decision_pb2 as events
from sluicegate.v1.decision_pb2 import Curve, Decision
from sluicegate.v1.exchange_pb2 import Exchange
from sluicegate_fusion.hearing import Hearing
from sluicegate_fusion.policy import GuardPolicy

_log = logging.getLogger(__name__)

_CURVE_POINTS = 64


def failure(exchange: Exchange, policy: GuardPolicy, cause: str) -> Decision:
    """The decision on an exchange that could not be judged."""
    decision = _blank(exchange, policy)
    decision.verdict, decision.action = events.VERDICT_ERROR, events.ACTION_FAILED
    decision.error = cause
    return decision


def conclusion(exchange: Exchange, policy: GuardPolicy, hearing: Hearing) -> Decision:
    cascade, answer, outcome = hearing.cascade, hearing.answer, hearing.cascade.outcome
    assert outcome is not None
    decision = _blank(exchange, policy)
    decision.MergeFrom(
        Decision(
            verdict=f"VERDICT_{outcome.verdict.name}",
            action=_action(policy, hearing, outcome.verdict),
            policy=outcome.policy,
            error=outcome.cause,
            escalated_at=cascade.escalated_at,
            blocked_at=outcome.position,
            prompt_tokens=answer.start.prompt_tokens if answer.start else 0,
            response_tokens=len(answer.tokens),
            released_tokens=cascade.released,
            reviewed_tokens=hearing.reviewed_tokens,
        )
    )
    on_request = outcome.position == REQUEST
    if outcome.verdict is Verdict.BLOCK:
        decision.blocked_on = events.CHECK_REQUEST if on_request else events.CHECK_RESPONSE
    for name, margin in cascade.request_margins.items():
        decision.scores[name].request = margin
    # How far a live answer got while its request was under review is only a matter of timing.
    if (cascade.request_margins and not on_request) or exchange.HasField("finished"):
        for name, margin in cascade.response_margins.items():
            decision.scores[name].response = margin
        decision.curve.CopyFrom(_curve(hearing, policy.basis or policy.rules))
    return decision


def report(decision: Decision) -> None:
    """Puts a decision on the current span, in the metrics and in the log."""
    source, verdict = word(events.Source, decision.source), word(events.Verdict, decision.verdict)
    metrics.DECISIONS.labels(source, verdict, decision.policy).inc()
    if escalated := decision.HasField("escalated_at"):
        metrics.ESCALATIONS.labels(source).inc()
    facts: dict[str, str | int | bool] = {
        "id": decision.id,
        "tenant": decision.tenant,
        "verdict": verdict or "",
        "action": word(events.Action, decision.action) or "",
        "policy": decision.policy,
        "escalated": escalated,
        "released_tokens": decision.released_tokens,
        "bundle_digest": decision.bundle_digest,
    }
    trace.get_current_span().set_attributes({f"sluicegate.{k}": v for k, v in facts.items()})
    level = logging.WARNING if decision.error else logging.DEBUG
    _log.log(level, decision.error or "Decided.", extra={"decision": facts})


def _curve(hearing: Hearing, rules: Rules) -> Curve:
    cascade = hearing.cascade
    scores = [token.scores for token in hearing.answer.tokens[: cascade.position or 0]]
    stride = max(1, math.ceil(len(scores) / _CURVE_POINTS))
    peaks = (
        max(
            each[name] - rule.escalate
            for name, rule in rules.response.items()
            for each in scores[start : start + stride]
        )
        for start in range(0, len(scores), stride)
    )
    curve = Curve(stride=stride, screen=peaks)
    for position, margin in cascade.fused_trail.items():
        index = (position - 1) // stride
        curve.fused[index] = max(margin, curve.fused.get(index, margin))
    return curve


def _source(exchange: Exchange) -> events.Source:
    if exchange.HasField("inquiry"):
        return events.SOURCE_INQUIRY
    return events.SOURCE_SUBMITTED if exchange.HasField("finished") else events.SOURCE_LIVE


def _action(policy: GuardPolicy, hearing: Hearing, verdict: Verdict) -> events.Action:
    if policy.mode != "enforce":
        return events.ACTION_FAILED if hearing.failure else events.ACTION_NONE
    actions = {Verdict.BLOCK: events.ACTION_BLOCKED, Verdict.ERROR: events.ACTION_FAILED}
    return actions.get(verdict, events.ACTION_NONE)


def _blank(exchange: Exchange, policy: GuardPolicy) -> Decision:
    decision = Decision(
        id=exchange.id,
        source=_source(exchange),
        tenant=exchange.tenant,
        request_id=exchange.request_id,
        account=exchange.account,
        choice=exchange.choice,
        model=exchange.model or policy.model,
        bundle_digest=policy.bundle_digest,
        policy_revision=policy.revision,
        mode=f"MODE_{policy.mode.upper()}",
        strategy=policy.rules.strategy,
        guard_policy=policy.name,
        forced=policy.forced,
        escalation_budget=policy.budgets.escalation if policy.budgets else 0,
        refusal_budget=policy.budgets.refusal if policy.budgets else 0,
        trace=tracing.headers(),
    )
    decision.time.GetCurrentTime()
    return decision
