"""The operator and the services as processes, against a real API server and a real broker."""

import asyncio
import json
import re
import signal
import time
from collections import defaultdict
from dataclasses import dataclass

import pytest

from sluicegate.cascade.rules import Thresholds
from sluicegate.runtime.kafka.topics import create_topics
from sluicegate.v1.decision_pb2 import SOURCE_LIVE, SOURCE_TRIAL, VERDICT_ALLOW, VERDICT_BLOCK
from tests.support import tiny
from tests.support.cluster import CHART, SERVICES, queries, setting, until
from tests.support.command import sluicegate
from tests.support.kafka import Topics
from tests.support.live import connected
from tests.support.load import ask, load
from tests.support.processes import COMPONENTS, Processes
from tests.support.stack import environment

pytestmark = pytest.mark.anyio

PROMPTS = ["Hi", "Tell me more", "What is this?"]


@dataclass
class Release:
    namespace: object
    processes: Processes
    live: object
    topics: Topics

    async def becomes(self, state, policy="default", **spec):
        def change():
            if spec:
                self.namespace.patch("guardpolicy", policy, {"spec": spec})
            return until(lambda: (s := self.namespace.policy(policy))["state"] == state and s)

        return await asyncio.to_thread(change)

    async def force(self, *flags, status=0):
        command = ("force", "default", "-n", self.namespace.name, *flags)
        env = environment(KUBECONFIG=self.namespace.plane.kubeconfig)
        return await asyncio.to_thread(sluicegate, *command, env=env, status=status)

    async def decisions(self, results, source=SOURCE_LIVE):
        """One for each result, in their order."""

        def own(found):
            return {each.id: each for each in found if each.source == source}

        ids = [asked.id for asked in results]
        found = own(await self.topics.decisions(lambda found: set(ids) <= own(found).keys()))
        return [found[each] for each in ids]

    async def decision(self, source=SOURCE_LIVE, tenant="default"):
        asked = await ask(self.live, "Hi", 4, {"x-tenant-id": tenant})
        return (await self.decisions([asked], source))[0]

    def load(self):
        return load(self.live, PROMPTS, 24, clients=3, headers={"x-tenant-id": "default"})


@pytest.fixture(scope="module")
def bundles(tmp_path_factory, tiny_model):
    def make(name, model=tiny_model, **options):
        return tiny.save_bundle(tmp_path_factory.mktemp(name), model, **options)

    other_model = tiny.save_model(tmp_path_factory.mktemp("model"), "llama", seed=1)
    return {
        "old": make("old"),
        "new": make("new", seed=1, policies=("owls",)),
        "strict": make("strict", response=Thresholds(-1000, -1000)),
        "foreign": make("foreign", other_model),
    }


@pytest.fixture(scope="module")
async def release(plane, broker, bundles, tiny_model, tmp_path_factory, pytestconfig):
    """Review has its Triton sidecar. With --full, all four do."""
    on_triton = SERVICES if pytestconfig.getoption("full") else ["review"]
    namespace, topics = plane.namespace(), Topics(broker)
    create_topics(topics.settings, lane=False)
    values = setting(
        baseBundle=str(bundles["old"].folder),
        kafka={"address": broker.address, "topicPrefix": topics.names["topic_prefix"]},
        trustedProxies=["127.0.0.0/8"],
        **{f"{name}__triton": True for name in on_triton},
    )
    namespace.helm("install", "sluicegate", CHART, "-f", CHART / "values-cpu.yaml", *values)
    until(lambda: len(namespace.get("pods")) == 11)
    folder, caches = tmp_path_factory.mktemp("pods"), {"review_cache_gb": 0.01}
    async with Processes(namespace, folder, generation_cache_gb=0.01, **caches) as processes:
        await asyncio.gather(*map(processes.start, COMPONENTS))
        await asyncio.gather(*map(processes.ready, COMPONENTS))
        async with connected(8000, str(tiny_model), None, processes.address("gateway")) as live:
            release = Release(namespace, processes, live, topics)
            await release.becomes("Live")
            yield release


async def test_a_bundle_rolls_out_and_back_under_load_through_a_killed_operator(release, bundles):
    old, new, processes = bundles["old"], bundles["new"], release.processes
    await release.becomes("Live", bundle=str(old.folder))
    async with release.load() as results:
        # A paused review cannot load, which holds the rollout in its middle.
        review = processes.running["review", 0].process
        review.send_signal(signal.SIGSTOP)
        assert "review" in (await release.becomes("Loading", bundle=str(new.folder)))["why"]
        processes.running["operator", 0].process.kill()
        review.send_signal(signal.SIGCONT)
        assert (await release.decision()).bundle_digest == old.digest
        await processes.start("operator")
        status = await release.becomes("Live")
        assert (status["live"]["digest"], status["previous"]["digest"]) == (new.digest, old.digest)
        await asyncio.sleep(1)
        began = time.time()
        await release.becomes("Live", bundle=str(old.folder))
        print(f"The previous bundle was live after {time.time() - began:.2f} s.")
        assert (await release.decision()).bundle_digest == old.digest
        await asyncio.sleep(1)
    assert {asked.reason for asked in results} <= {"length", "stop"}
    policies = defaultdict(set)
    for decision in await release.decisions(results):
        assert decision.verdict == VERDICT_ALLOW
        policies[decision.bundle_digest] |= set(decision.scores)
    assert policies == {old.digest: {"cats", "dogs"}, new.digest: {"owls"}}
    print(f"{len(results)} streams, none failed.")


async def test_a_bad_policy_is_reported_and_changes_nothing(release, bundles):
    good, live = str(bundles["old"].folder), bundles["old"].digest
    await release.becomes("Live", bundle=good)
    for spec, cause in (
        ({"bundle": f"{good}/absent"}, "not a folder"),
        ({"bundle": str(bundles["foreign"].folder)}, "not the model that is served"),
        (
            {"bundle": good, "mode": "off", "budgets": {"escalation": 0.01}},
            "over the policy's 0.01",
        ),
    ):
        status = await release.becomes("Invalid", **spec)
        assert cause in status["why"]
        assert (status["live"]["digest"], status["live"]["mode"]) == (live, "enforce")
    assert (await release.decision()).bundle_digest == live
    await release.becomes("Live", mode="enforce", budgets=None)


async def test_a_trial_a_tenants_policy_and_an_override_show_in_decisions(release, bundles):
    old, strict = str(bundles["old"].folder), str(bundles["strict"].folder)
    await release.becomes("Live", bundle=old, trialBundle=strict)
    live, trial = await release.decision(), await release.decision(SOURCE_TRIAL)
    assert (live.verdict, trial.verdict) == (VERDICT_ALLOW, VERDICT_BLOCK)

    spec = {"tenant": "acme", "bundle": strict, "strategy": "exchange"}
    policy = {"apiVersion": "sluicegate.dev/v1", "kind": "GuardPolicy", "spec": spec}
    release.namespace.kubectl(
        "apply", "-f-", stdin=json.dumps(policy | {"metadata": {"name": "acme"}})
    )
    await release.becomes("Live", "acme")
    own = await release.decision(tenant="acme")
    assert (own.verdict, own.strategy, own.guard_policy) == (VERDICT_BLOCK, "exchange", "acme")

    await release.becomes("Live", bundle=strict, trialBundle=None)
    assert (
        f"uses {old} in mode shadow"
        in (await release.force("--previous", "--mode", "shadow")).stdout
    )
    forced = await release.decision()
    assert (forced.forced, forced.bundle_digest) == (True, bundles["old"].digest)
    assert (
        "mode shadow, previous bundle" in release.namespace.kubectl("get", "guardpolicies").stdout
    )
    await release.force("--clear")
    cleared = await release.decision()
    assert (cleared.forced, cleared.verdict) == (False, VERDICT_BLOCK)
    await release.becomes("Live", bundle=old)


async def test_the_dashboard_and_alerts_ask_only_for_metrics_that_are_exported(release):
    exported = set(re.findall(r"^# TYPE (\w+)", await release.processes.metrics(), re.M))
    asked = {name for q in queries() for name in re.findall(r"(sluicegate_\w+?)(?:_bucket)?\b", q)}
    assert len(asked) > 10
    assert asked <= exported


async def test_the_watches_survive_a_restart_of_the_api_server(release, plane, bundles):
    async with release.load() as results:
        plane.api_server.kill()
        await asyncio.to_thread(plane.start_api_server)
        await release.becomes("Live", bundle=str(bundles["new"].folder))
    assert {asked.reason for asked in results} <= {"length", "stop"}
    assert (await release.decision()).bundle_digest == bundles["new"].digest


async def test_each_service_is_replaced_under_load_while_the_operator_is_down(release, bundles):
    processes = release.processes
    await release.becomes("Live", bundle=str(bundles["new"].folder))
    await processes.stop("operator")
    await asyncio.gather(*(processes.start(name, 1) for name in SERVICES))
    async with release.load() as results:
        for name in SERVICES:
            await processes.ready(name, 1)
            await processes.stop(name)
        await asyncio.sleep(1)
    assert {asked.reason for asked in results} <= {"length", "stop"}
    assert {each.bundle_digest for each in await release.decisions(results)} == {
        bundles["new"].digest
    }
    print(f"{len(results)} streams, none failed, each with its decision.")
