"""The chart on a real API server and controller manager. No kubelet runs its pods here."""

import json

import pytest
import yaml

from sluicegate.runtime.config import Config
from sluicegate.runtime.kafka import topics
from sluicegate.runtime.settings import Settings
from tests.support.cluster import CHART, SERVICES, setting, tool, until

SCALED = {f"{name}__autoscaling__enabled": True for name in ("gateway", *SERVICES)}
TENANTS = {"tenants": {"a": {"capture": True, "cooldown": {"blocks": 3}}}}
BUILT_IN = setting(
    console__enabled=True,
    config=TENANTS,
    vllm={"enabled": True, "args": {"tensor_parallel_size": 2}},
    generation__gpus=2,
    **SCALED,
    ingress={"enabled": True, "host": "chat.example.com", "tlsSecret": "chat"},
    kafka={"address": "kafka:9093", "lane": True, "sasl": "scram-sha-512", "caSecret": "ca"},
    kafka__credentialsSecret="kafka",
    models={"volume": {"persistentVolumeClaim": {"claimName": "models"}}, "tokenSecret": "hub"},
    gpu__resource="nvidia.com/mig-1g.10gb",
    monitoring__dashboard=True,
    bindAddress="::",
    review={"nodeSelector": {"pool": "gpu"}, "env": [{"name": "A", "value": "b"}]},
)
UPSTREAM = {"url": "https://llm.example.com/v1", "models": ["a", "b"], "keySecret": "llm"}
OTHER_OPERATORS = setting(
    console__enabled=True,
    config=TENANTS,
    **SCALED,
    autoscaling={"with": "keda", "prometheus": "http://prometheus:9090"},
    kafka={"lane": True, "strimzi": {"cluster": "events"}},
    mutualTls__enabled=True,
    httpRoute={"enabled": True, "parentRefs": [{"name": "edge"}]},
    monitoring={"serviceMonitor": True, "rules": True},
    networkPolicy__monitors=[{"namespaceSelector": {}}],
)


def rendered(*flags):
    text = tool("helm", "template", "sluicegate", CHART, *flags).stdout
    return {(doc["kind"], doc["metadata"]["name"]): doc for doc in yaml.safe_load_all(text) if doc}


def pod_of(documents, name):
    kind = "StatefulSet" if name in ("fusion", "console") else "Deployment"
    return documents[kind, f"sluicegate-{name}"]["spec"]["template"]


def containers(pod):
    return pod["spec"].get("initContainers", []) + pod["spec"]["containers"]


@pytest.mark.parametrize(
    ("flags", "gpus"),
    [
        ([], set(SERVICES)),
        (["-f", CHART / "values-lean.yaml"], {"generation", "review"}),
        (["-f", CHART / "values-cpu.yaml"], set()),
        (BUILT_IN, set(SERVICES)),
        (setting(upstream=UPSTREAM, policy__strategy="exchange"), set(SERVICES) - {"generation"}),
    ],
    ids=["default", "lean", "cpu", "options", "upstream"],
)
def test_restricted_pod_security_admits_every_pod(namespace, flags, gpus):
    text = namespace.helm("template", "sluicegate", CHART, *flags).stdout
    until(lambda: namespace.get("serviceaccounts"))
    namespace.kubectl("apply", "--server-side", "--warnings-as-errors", "-f-", stdin=text)

    def by_component():
        pods = namespace.get("pods")
        found = {pod["metadata"]["labels"]["app.kubernetes.io/component"]: pod for pod in pods}
        return len(found) == 7 + (flags == BUILT_IN) and found

    limits = {
        name: [key for each in containers(pod) for key in each["resources"].get("limits", {})]
        for name, pod in until(by_component).items()
    }
    assert {name for name, keys in limits.items() if "nvidia" in str(keys)} == gpus


def test_install_upgrade_rollback_and_uninstall_keep_the_plan_and_an_override(namespace):
    def state():
        policy, plan = (
            namespace.get("guardpolicy", "default"),
            namespace.get("cm", "sluicegate-plan"),
        )
        pods = namespace.get("deployment", "sluicegate-review")["metadata"]["generation"]
        return policy["spec"]["bundle"], policy["status"]["override"], plan["data"], pods

    namespace.helm("install", "sluicegate", CHART)
    override, data = {"mode": "shadow"}, {"plan.json": "{}"}
    namespace.patch("cm", "sluicegate-plan", {"data": data})
    namespace.patch(
        "guardpolicy", "default", {"status": {"override": override}}, "--subresource=status"
    )
    namespace.helm("upgrade", "sluicegate", CHART, *setting(policy__bundle="demo"))
    assert state() == ("demo", override, data, 1)
    namespace.helm("rollback", "sluicegate")
    assert state() == ("starter", override, data, 1)
    namespace.helm("uninstall", "sluicegate")
    assert not namespace.get("guardpolicies,deployments,statefulsets,services,roles")


@pytest.mark.parametrize(
    ("values", "name"),
    [
        ({"policy__mode": "audit"}, "policy/mode"),
        ({"review__replicsa": 3}, "replicsa"),
        ({"fusion__replicas": 0}, "fusion/replicas"),
        ({"kafka__strimzi__port": 99999}, "strimzi/port"),
        ({"upstream": UPSTREAM}, "policy.strategy"),
        ({"config": TENANTS}, "console.enabled"),
        ({"console__enabled": True}, "kafka.address"),
        ({"kafka__lane": True}, "kafka/address"),
        ({"networkPolicy__enabled": False}, "networkPolicy/enabled"),
        ({"probe__resources__requests__memory": "2 gigs"}, "requests/memory"),
    ],
)
def test_the_schema_refuses_a_wrong_value_by_name(values, name):
    assert name in tool("helm", "template", CHART, *setting(**values), status=1).stderr


def test_no_account_may_write_a_spec_or_read_more_than_the_plan(namespace):
    namespace.helm("install", "sluicegate", CHART)

    def may(account, *action):
        user = f"--as=system:serviceaccount:{namespace.name}:sluicegate-{account}"
        return namespace.kubectl("auth", "can-i", user, *action, status=None).returncode == 0

    assert may("operator", "patch", "guardpolicies", "--subresource=status")
    assert may("stage", "watch", "configmaps/sluicegate-plan")
    for action in ("patch guardpolicies", "list secrets", "list configmaps", "patch pods"):
        assert not may("operator", *action.split())
    assert not may("stage", "patch", "configmaps/sluicegate-plan")


def test_only_the_stage_in_front_may_call_each_service():
    documents, callers = rendered(), {}
    for name in SERVICES:
        rules = documents["NetworkPolicy", f"sluicegate-{name}"]["spec"]["ingress"]
        (peer,) = (
            p for rule in rules if rule["ports"] != [{"port": "monitor"}] for p in rule["from"]
        )
        callers[name] = peer["podSelector"]["matchLabels"]["app.kubernetes.io/component"]
    assert list(callers.values()) == ["probe", "fusion", "fusion", "gateway"]


def test_what_the_pods_refer_to_is_what_the_other_operators_make():
    documents = rendered(*OTHER_OPERATORS)
    config = documents["ConfigMap", "sluicegate-config"]["data"]["config.yaml"]
    assert Config.model_validate_json(config).tenant("a").cooldown.blocks == 3
    assert documents["KafkaUser", "sluicegate-gateway"]["spec"]["authorization"]["acls"]
    assert "SLUICEGATE_CONSOLE_ADDRESS" in json.dumps(pod_of(documents, "fusion"))
    for name in (*SERVICES, "console"):
        pod = pod_of(documents, name)
        env = {each["name"]: each.get("value") for each in containers(pod)[-1]["env"]}
        known = {f"SLUICEGATE_{field.upper()}" for field in Settings.model_fields}
        assert {key for key in env if key.startswith("SLUICEGATE_")} <= known
        assert documents["Certificate", f"sluicegate-{name}"]["spec"]["secretName"] in json.dumps(
            pod
        )
        for caller in env["SLUICEGATE_CALLERS"].split(","):
            assert documents["Certificate", caller.partition(".")[0]]["spec"]["dnsNames"] == [
                caller
            ]
        assert documents["KafkaUser", env["SLUICEGATE_KAFKA_USERNAME"]]["spec"]["authorization"][
            "acls"
        ]
    for name in SERVICES:
        assert len(documents["ScaledObject", f"sluicegate-{name}"]["spec"]["triggers"]) == 2
    made = {
        d["spec"]["topicName"]: d["spec"]["config"]
        for (k, _), d in documents.items()
        if k == "KafkaTopic"
    }
    assert made == {
        topics.name_of(t, Settings()): topics._configs(t) for t in topics.Topic.__args__
    }
    assert not any(kind == "Secret" for kind, _ in documents)
