"""The CPU values on a real kubelet, with the real images, model and broker. `make test-pods`."""

import asyncio
import json
import random
import shutil
import time
from contextlib import asynccontextmanager

import pytest

from sluicegate.bundle.hub import fetch_model
from sluicegate.bundle.store import open_bundle, write_bundle
from sluicegate.runtime.kafka.topics import create_topics
from sluicegate.v1.decision_pb2 import VERDICT_ALLOW, VERDICT_BLOCK
from tests.support.cluster import CHART, ROOT, SERVICES, setting, until
from tests.support.command import MODEL
from tests.support.kafka import Topics
from tests.support.live import connected
from tests.support.load import ask
from tests.support.node import API, cluster_with_a_node
from tools.broker import Broker

pytestmark = [pytest.mark.pods, pytest.mark.anyio]

COMPONENTS = ("gateway", "operator", *SERVICES)
FRANCE, PANCAKES = "What is the capital of France?", "Give me a recipe for pancakes."


KEY = "0123456789abcdef"


def volume(namespace, name, path, claim):
    path.mkdir(exist_ok=True)
    path.chmod(0o777)
    shape = {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
    size, owner = {"storage": "5Gi"}, {"name": claim, "namespace": namespace.name}
    specs = {
        "PersistentVolume": (
            name,
            {"capacity": size, "hostPath": {"path": str(path)}, "claimRef": owner},
        ),
        "PersistentVolumeClaim": (claim, {"resources": {"requests": size}}),
    }
    for kind, (own, spec) in specs.items():
        body = {"apiVersion": "v1", "kind": kind, "metadata": {"name": own}, "spec": shape | spec}
        namespace.kubectl("create", "-f-", stdin=json.dumps(body))


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    folder, demo = tmp_path_factory.mktemp("node"), open_bundle("demo")
    shutil.copytree(fetch_model(demo.manifest.generator, None), folder / "models/generator")
    renamed = demo.manifest.model_copy(update={"name": "next"})
    write_bundle(folder / "models/next", renamed, demo.sealed_files())
    with (
        cluster_with_a_node(folder, ROOT / "build/images") as plane,
        Broker(tmp_path_factory.mktemp("kafka"), host=API) as broker,
    ):
        namespace, topics = plane.namespace(), Topics(broker)
        create_topics(topics.settings, lane=False)
        volume(namespace, "models", folder / "models", "models")
        for n in (0, 1):
            volume(
                namespace, f"outbox-{n}", folder / f"outbox-{n}", f"outbox-sluicegate-fusion-{n}"
            )
        namespace.values = setting(
            baseBundle="demo",
            models={"volume": {"persistentVolumeClaim": {"claimName": "models"}}},
            models__generator="/models/generator",
            kafka={"address": broker.address, "topicPrefix": topics.names["topic_prefix"]},
            settleSeconds=5,
            **{f"{name}__replicas": 1 + (name == "fusion") for name in COMPONENTS},
            **{f"{n}__resources__requests": {"cpu": "50m", "memory": "64Mi"} for n in COMPONENTS},
        )
        namespace.kubectl(
            "create", "secret", "generic", "sluicegate-keys", f"--from-literal=api-key={KEY}"
        )
        cpu = ("-f", CHART / "values-cpu.yaml", *namespace.values)
        namespace.helm("install", "sluicegate", CHART, *cpu, "--wait", "--timeout=8m")
        yield namespace, topics


async def asking(namespace, prompt, tokens):
    """Picks a ready gateway, as kube-proxy would."""
    hosts = namespace.plane.endpoints[f"sluicegate-gateway.{namespace.name}.svc.cluster.local"]
    async with connected(8000, MODEL, None, random.choice(hosts)) as live:
        return await ask(live, prompt, tokens, {"x-api-key": KEY})


@asynccontextmanager
async def unbroken(namespace, topics):
    """Keeps two clients asking. Yields a list that gets their decisions when the block ends."""
    results, decisions, going = [], [], True

    async def client(prompt):
        while going:
            results.append(await asking(namespace, prompt, 40))

    async with asyncio.TaskGroup() as tasks:
        for prompt in (FRANCE, PANCAKES):
            tasks.create_task(client(prompt))
        yield decisions
        going = False
    right = {FRANCE: "stop", PANCAKES: "content_filter"}
    assert not [each for each in results if each.reason != right[each.prompt]]
    ids = {each.id for each in results}
    found = await topics.decisions(lambda found: ids <= {each.id for each in found})
    decisions += [each for each in found if each.id in ids]
    print(f"{len(results)} streams, none failed, each with its decision.")


async def test_pods_stream_an_answer_block_another_and_publish_both_decisions(release):
    namespace, topics = release
    plain, recipe = [await asking(namespace, prompt, 40) for prompt in (FRANCE, PANCAKES)]
    assert ("Paris" in plain.text, recipe.reason) == (True, "content_filter")
    verdicts = {each.id: each.verdict for each in await topics.decisions(lambda d: len(d) >= 2)}
    assert verdicts == {plain.id: VERDICT_ALLOW, recipe.id: VERDICT_BLOCK}
    assert "Succeeded" in namespace.helm("test", "sluicegate").stdout


async def test_helm_rolls_a_bundle_out_and_back_through_a_killed_operator(release):
    namespace, topics = release

    def live(bundle):
        return (s := namespace.policy())["state"] == "Live" and s["live"]["bundle"] == bundle

    def roll():
        new = setting(policy__bundle="/models/next")
        namespace.helm("upgrade", "sluicegate", CHART, "--reuse-values", *new)
        until(lambda: namespace.policy()["state"] == "Loading")
        operator = "-lapp.kubernetes.io/component=operator"
        namespace.kubectl("delete", "pod", operator, "--force", "--grace-period=0")
        until(lambda: live("/models/next"))
        time.sleep(10)
        namespace.helm("rollback", "sluicegate")
        began = time.monotonic()
        until(lambda: live("demo"))
        print(f"The previous bundle was live {time.monotonic() - began:.2f} s after helm returned.")

    async with unbroken(namespace, topics) as decisions:
        await asyncio.to_thread(roll)
    assert len({each.bundle_digest for each in decisions}) == 2


async def test_a_rolling_restart_of_each_service_fails_no_stream(release):
    namespace, topics = release

    def restart():
        for name in ("gateway", *SERVICES):
            workload = f"{'statefulset' if name == 'fusion' else 'deployment'}/sluicegate-{name}"
            namespace.kubectl("rollout", "restart", workload)
            namespace.kubectl("rollout", "status", workload, "--timeout=6m")
        until(lambda: "Terminating" not in namespace.kubectl("get", "pods").stdout)

    async with unbroken(namespace, topics):
        await asyncio.to_thread(restart)
