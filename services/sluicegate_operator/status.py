"""What a policy's status says, given the plan and the pods. It does no I/O."""

from collections.abc import Sequence

from sluicegate.runtime.plan import Assignment, Plan, Setup
from sluicegate_operator.policy import Condition, Override, Status
from sluicegate_operator.rollout import Pod, lacking
from sluicegate_operator.wishes import Wish

_LISTED_CAUSES = 5


def status_of(wish: Wish, plan: Plan, pods: Sequence[Pod], now: str) -> Status:
    policy, override = wish.policy, wish.policy.status.override
    own = plan.assignments.get(policy.spec.tenant)
    own = own if own and own.name == policy.metadata.name else None
    forced = Override(mode=own.forced_mode, previous=own.forced_previous).summary if own else None
    before = {each.type: each for each in policy.status.conditions}

    def condition(kind: str, holds: bool, reason: str, message: str = "") -> Condition:
        old = before.get(kind)
        return Condition(
            type=kind,
            status=str(holds),
            reason=reason,
            message=message,
            observed_generation=policy.metadata.generation,
            last_transition_time=old.last_transition_time
            if old and old.status == str(holds)
            else now,
        )

    reason, message = _progress(wish, own, pods)
    unmet = "NoPreviousBundle" if override.previous else "FollowsSpec"
    return Status(
        override=override,
        live=_shown(own.effective if own else None),
        previous=_shown(own.previous if own else None),
        trial=_shown(own.trial if own else None),
        forced=forced,
        conditions=[
            condition("Ready", reason == "Live", reason, message),
            condition("Forced", bool(forced), "Override" if forced else unmet, override.reason),
        ],
    )


def _progress(wish: Wish, own: Assignment | None, pods: Sequence[Pod]) -> tuple[str, str]:
    if wish.fault:
        return "Invalid", wish.fault
    if wish.setup is None or own is None:
        return "Opening", "The operator is opening the bundle."
    if own.coming and not own.forced_previous:
        causes = [cause for setup in own.coming for cause in lacking(setup, own, pods)]
        return "Loading", " ".join(causes[:_LISTED_CAUSES])
    fusion = [pod for pod in pods if pod.service == "fusion" and not pod.leaving]
    reports = [pod.report for pod in fusion if pod.report or pod.ready]
    if not reports or any(not r or r.assigned.get(wish.policy.spec.tenant) != own for r in reports):
        return "Switching", "Not every pod of fusion follows it yet."
    return "Live", ""


def _shown(setup: Setup | None) -> dict[str, str] | None:
    if setup is None:
        return None
    return {"bundle": setup.source, **setup.model_dump(include={"digest", "strategy", "mode"})}
