"""The rollout's rules, over any order of policy changes, loads and operator steps."""

from hypothesis import given, settings
from hypothesis import strategies as st

from sluicegate.runtime.plan import EVERYONE, Assignment, Plan, Report, Setup
from sluicegate_operator.policy import GuardPolicy
from sluicegate_operator.rollout import Pod, next_plan, without_conflicts
from sluicegate_operator.status import status_of
from sluicegate_operator.wishes import Wish
from tests.support.cluster import SERVICES


def setup(digest, location=None, mode="enforce"):
    place = location or digest
    return Setup(
        source=place, location=place, digest=digest, strategy="exchange", mode=mode, lookahead=0
    )


def wish(wanted, name="default", tenant="", fault="", created="1", **override):
    metadata, spec = {"name": name, "creationTimestamp": created}, {"bundle": "", "tenant": tenant}
    policy = GuardPolicy(metadata=metadata, spec=spec, status={"override": override})
    return Wish(policy, None if fault else wanted, fault=fault)


def pods(loaded, **report):
    return [Pod(name, name, Report(loaded=loaded, **report)) for name in SERVICES]


FIRST = Plan(
    generator="", assignments={EVERYONE: Assignment(current=setup("a"))}, bundles={"a": "a"}
)
STEPS = st.one_of(
    st.sampled_from([*SERVICES, "operator", "operator"]),
    st.builds(wish, st.sampled_from("abcd").map(setup), previous=st.booleans()),
    st.just(wish(None, fault="Bad.")),
)


@settings(max_examples=300)
@given(st.lists(STEPS, max_size=60))
def test_what_fusion_assigns_is_always_loaded_everywhere_and_a_rollout_ends(steps):
    plan, wanted = FIRST, wish(setup("a"))
    seen = dict.fromkeys(SERVICES, FIRST)
    for step in (*steps, wish(setup("d")), *("operator", *SERVICES) * 4):
        if step == "operator":
            reports = {
                n: Report(loaded=p.bundles.keys(), assigned=p.assignments) for n, p in seen.items()
            }
            plan = next_plan(plan, [wanted], [Pod(n, n, report) for n, report in reports.items()])
        elif isinstance(step, str):
            seen[step] = plan
        else:
            wanted = step
        assert all(seen["fusion"].live <= each.bundles.keys() for each in seen.values())
    assert seen["fusion"].live == {"d"}
    assert len(plan.bundles) <= 2


def test_a_bundle_stays_while_a_stream_uses_it_or_fusion_is_silent():
    plan = FIRST.model_copy(update={"bundles": {"a": "a", "z": "z"}})
    fleets = (pods({"a", "z"}, in_use={"z"}), [Pod("f", "fusion", None)], pods({"a", "z"}))
    assert ["z" in next_plan(plan, [], each).bundles for each in fleets] == [True, True, False]


def test_a_pod_that_cannot_load_holds_the_rollout_and_is_named():
    fleet = [*pods({"a", "b"}), Pod("review-2", "review", Report(failures={"b": "No room."}))]
    plan = next_plan(FIRST, [wanted := wish(setup("b"))], fleet)
    ready = status_of(wanted, plan, fleet, "now").conditions[0]
    assert (plan.live, ready.reason, ready.message) == ({"a"}, "Loading", "review-2: No room.")


def test_a_bundle_replaced_in_place_does_not_wait_for_pods_that_can_never_load_it():
    fleet = pods({"a"}, failures={"b": "Another bundle."})
    upgraded = wish(setup("b", location="a"))
    assert next_plan(FIRST, [upgraded], fleet).live == {"a"}
    assert next_plan(FIRST, [upgraded], fleet + pods({"b"})).live == {"b"}


def test_an_override_applies_even_to_an_invalid_policy():
    plan = next_plan(FIRST, [wish(None, fault="Bad.", mode="shadow")], [])
    assert plan.assignment("anyone").effective == setup("a", mode="shadow")


def test_the_older_of_two_policies_holds_and_a_deleted_one_frees_its_tenant():
    first, second = (wish(setup("a", mode=m), m, "acme", created=m) for m in ("off", "shadow"))
    wishes = without_conflicts([second, first])
    plan = next_plan(FIRST, wishes, pods({"a"}))
    assert plan.assignment("acme").effective.mode == "off"
    assert "off already covers" in wishes[1].fault
    assert next_plan(plan, [], []).assignment("acme").effective.mode == "enforce"
