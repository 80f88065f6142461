import json
import re
from pathlib import Path

import yaml
from prometheus_client import metrics as kinds

from sluicegate.runtime import metrics
from tests.support.cluster import CHART, ROOT, queries, tool

BY_PROMETHEUS = {"namespace", "le"}


def test_the_alerts_fire_when_they_should_and_each_is_documented():
    tool("promtool", "test", "rules", Path(__file__).with_name("alerts.yaml"))
    (group,) = yaml.safe_load((CHART / "files/alerts.yaml").read_text())["groups"]
    documented = re.findall(
        r"^\| `(Sluicegate\w+)`", (ROOT / "docs/operations.md").read_text(), re.M
    )
    assert documented == [rule["alert"] for rule in group["rules"]]


def test_every_query_parses_and_uses_labels_that_its_metrics_have(tmp_path):
    own = (each for each in vars(metrics).values() if isinstance(each, kinds.MetricWrapperBase))
    labels = {each._name: set(each._labelnames) for each in own}
    for query in queries():
        names = re.findall(r"(sluicegate_\w+?)(?:_total|_bucket)?\b", query)
        used = re.findall(r"(\w+)=", query) + re.findall(
            r"\w+", " ".join(re.findall(r"by \((.*?)\)", query))
        )
        assert set(used) <= BY_PROMETHEUS.union(*(labels[name] for name in names)), query
    rules = [
        {"record": f"q{n}", "expr": q.replace("$__rate_interval", "1m")}
        for n, q in enumerate(queries())
    ]
    (tmp_path / "rules.json").write_text(json.dumps({"groups": [{"name": "all", "rules": rules}]}))
    tool("promtool", "check", "rules", tmp_path / "rules.json")
