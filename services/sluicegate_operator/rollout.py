"""The next plan, from the last one, the policies' wishes and the pods' reports. It does no I/O.

- A bundle is assigned only once every service has it loaded.
- The one that it replaces stays loaded, so going back waits for nothing.
- A bundle is dropped only when nothing names it and no open stream uses it.
- A policy with a fault changes nothing, but its override still applies.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sluicegate.runtime.plan import EVERYONE, Assignment, Plan, Report, Setup
from sluicegate.runtime.triton.models import NAMES
from sluicegate_operator.wishes import Wish


@dataclass(frozen=True)
class Pod:
    name: str
    service: str
    report: Report | None
    """Absent where it does not answer."""
    ready: bool = True
    leaving: bool = False


def without_conflicts(wishes: Sequence[Wish]) -> list[Wish]:
    """Of two policies for one tenant, the older holds. The result is in that order."""
    holders: dict[str, str] = {}
    settled = []
    for wish in sorted(
        wishes, key=lambda w: (w.policy.metadata.creation_timestamp, w.policy.metadata.name)
    ):
        holder = holders.setdefault(wish.policy.spec.tenant, name := wish.policy.metadata.name)
        fault = f"The GuardPolicy {holder} already covers the same tenants."
        settled.append(wish if holder == name else replace(wish, setup=None, fault=fault))
    return settled


def next_plan(plan: Plan, wishes: Sequence[Wish], pods: Sequence[Pod]) -> Plan:
    """Without its policy a tenant falls back to everyone's, which itself stays as it was."""
    unforced = {"name": "", "forced_mode": None, "forced_previous": False, "coming": ()}
    assignments = {EVERYONE: plan.assignments[EVERYONE].model_copy(update=unforced)}
    for tenant, wish in {w.policy.spec.tenant: w for w in reversed(wishes)}.items():
        known = plan.assignments.get(tenant)
        start = known or Assignment(current=plan.assignments[EVERYONE].effective)
        following = _advance(start, wish, pods)
        if known or wish.setup:
            assignments[tenant] = following
    named = {s.digest: s.location for each in assignments.values() for s in each.setups}
    used = {digest: place for digest, place in plan.bundles.items() if _used(digest, pods)}
    return Plan(generator=plan.generator, assignments=assignments, bundles=used | named)


def lacking(setup: Setup, assignment: Assignment, pods: Sequence[Pod]) -> list[str]:
    """What keeps a bundle from being assigned, in words."""
    # An upgrade can replace a shipped bundle in place. The old pods then never get the new one.
    replaced = setup.location == assignment.current.location
    # A pod that is starting loads all that is live before it takes any call.
    serving = [pod for pod in pods if not pod.leaving and (pod.ready or pod.report)]
    causes = []
    for service in NAMES:
        own = [pod for pod in serving if pod.service == service]
        if not any(pod.report and setup.digest in pod.report.loaded for pod in own):
            causes += [] if own else [f"No pod of {service} is running."]
        elif replaced:
            own = [pod for pod in own if not (pod.report and setup.digest in pod.report.failures)]
        for pod in own:
            if pod.report is None:
                causes.append(f"{pod.name} does not answer.")
            elif setup.digest not in pod.report.loaded:
                causes.append(f"{pod.name}: {pod.report.failures.get(setup.digest, 'loading.')}")
    return causes


def _advance(assignment: Assignment, wish: Wish, pods: Sequence[Pod]) -> Assignment:
    override = wish.policy.status.override
    back = override.previous and assignment.previous is not None
    changes: dict[str, object] = {
        "name": wish.policy.metadata.name,
        "forced_mode": override.mode,
        "forced_previous": back,
    }
    if wish.fault:
        changes["coming"] = ()
    # While the previous bundle is forced, a rollout would change which one that is.
    elif wish.setup and not back:
        kept = {setup.digest for setup in (assignment.current, assignment.previous) if setup}
        coming = []
        if wish.setup.digest not in kept and lacking(wish.setup, assignment, pods):
            coming.append(wish.setup)
        else:
            changes["current"] = wish.setup
            if wish.setup.digest != assignment.current.digest:
                changes["previous"] = assignment.current
        if wish.trial and wish.trial != assignment.trial and lacking(wish.trial, assignment, pods):
            coming.append(wish.trial)
        else:
            changes["trial"] = wish.trial
        changes["coming"] = tuple(coming)
    return assignment.model_copy(update=changes)


def _used(digest: str, pods: Sequence[Pod]) -> bool:
    """A pod of fusion that does not answer may be using any."""
    for pod in (pod for pod in pods if pod.service == "fusion"):
        if pod.report is None:
            if pod.ready:
                return True
            continue
        assigned = (s.digest for each in pod.report.assigned.values() for s in each.setups)
        if digest in pod.report.in_use or digest in assigned:
            return True
    return False
