"""The operator's loop. It keeps no state of its own, so it can be killed at any moment.

The plan is written against the version that was read, so two operators at once do no harm.
"""

import json
import logging
import signal
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from http import HTTPStatus

import urllib3
from kubernetes import client
from kubernetes.client.exceptions import ApiException
from pydantic import ValidationError

from sluicegate.bundle.store import open_bundle
from sluicegate.runtime import cluster, monitor
from sluicegate.runtime.cluster import REQUEST_SECONDS, Resource
from sluicegate.runtime.plan import KEY, Plan, Report
from sluicegate.runtime.settings import Settings
from sluicegate.runtime.telemetry import telemetry
from sluicegate_operator.policy import RESOURCE, GuardPolicy, Status
from sluicegate_operator.rollout import Pod, next_plan, without_conflicts
from sluicegate_operator.status import status_of
from sluicegate_operator.wishes import Wishes

_log = logging.getLogger(__name__)

_PLAN_LABEL, _SERVICE_LABEL = "sluicegate.dev/plan", "app.kubernetes.io/component"
_MONITOR_PORT = "monitor"
_BUSY_SECONDS, _IDLE_SECONDS = 0.25, 5
_REPORT_SECONDS = 0.5


def run(settings: Settings, plan: str) -> None:
    with telemetry("operator", settings):
        operator = _Operator(settings, plan)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            operator.run()


class _Operator:
    def __init__(self, settings: Settings, plan: str) -> None:
        base, api = open_bundle(settings.bundle), cluster.connect()
        self._namespace, _, self._name = plan.partition("/")
        self._core, self._custom = client.CoreV1Api(api), client.CustomObjectsApi(api)
        self._first_plan = Plan.of(settings, base)
        self._changed = threading.Event()
        self._wishes = Wishes(base, base.calibration(settings.strategy).dtype, self._changed.set)
        self._http = urllib3.PoolManager(retries=False, timeout=_REPORT_SECONDS)
        self._callers = ThreadPoolExecutor(32)
        self._seen: dict[str, list[Resource]] = {}
        where = {"namespace": self._namespace}
        cluster.mirror_plan(api, plan, self._noting("plans"))
        policies = self._custom.list_namespaced_custom_object
        cluster.mirror(policies, self._noting("policies"), **where, **RESOURCE)
        ours = f"{_PLAN_LABEL}={self._name}"
        cluster.mirror(
            self._core.list_namespaced_pod, self._noting("pods"), **where, label_selector=ours
        )

    def run(self) -> None:
        said = ""
        while True:
            self._changed.clear()
            settled, synced = False, self._seen.keys() == {"plans", "policies", "pods"}
            monitor.beat(ready=synced, report=Report())
            try:
                settled = synced and self._reconcile()
                said = ""
            except (ApiException, urllib3.exceptions.HTTPError, LookupError) as error:
                stale = isinstance(error, ApiException) and error.status == HTTPStatus.CONFLICT
                if not stale and said != (said := type(error).__name__):
                    _log.warning("Cannot reconcile, and retrying: %s", cluster.cause_of(error))
            self._changed.wait(_IDLE_SECONDS if settled else _BUSY_SECONDS)

    def _noting(self, kind: str) -> Callable[[list[Resource]], None]:
        def note(resources: list[Resource]) -> None:
            self._seen[kind] = resources
            self._changed.set()

        return note

    def _reconcile(self) -> bool:
        """Returns whether nothing is under way."""
        if not (maps := self._seen["plans"]):
            raise LookupError(f"There is no ConfigMap {self._name}. The chart makes it.")
        stored = self._read(maps[0])
        plan = stored or self._first_plan
        pods = list(self._callers.map(self._ask, self._seen["pods"]))
        pinned = {s.source: s.location for each in plan.assignments.values() for s in each.setups}
        policies = map(GuardPolicy.model_validate, self._seen["policies"])
        wishes = without_conflicts([self._wishes.of(policy, pinned) for policy in policies])
        if (plan := next_plan(plan, wishes, pods)) != stored:
            version = {"resourceVersion": maps[0]["metadata"]["resourceVersion"]}
            body = {"metadata": version, "data": {KEY: plan.model_dump_json()}}
            self._core.patch_namespaced_config_map(
                self._name, self._namespace, body, _request_timeout=REQUEST_SECONDS
            )
            _log.info("Wrote a plan.", extra={"plan": json.loads(body["data"][KEY])})
        now, reasons = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}", set()
        for wish in wishes:
            status = status_of(wish, plan, pods, now)
            reasons.add(status.conditions[0].reason)
            if status != wish.policy.status:
                self._write(wish.policy, status)
        return reasons <= {"Live", "Invalid"}

    def _read(self, stored: Resource) -> Plan | None:
        """A plan for another model is void."""
        with suppress(KeyError, ValidationError):
            plan = Plan.model_validate_json(stored["data"][KEY])
            return plan if plan.generator == self._first_plan.generator else None
        return None

    def _ask(self, pod: Resource) -> Pod:
        metadata, status, report = pod["metadata"], pod.get("status", {}), None
        ports = [port for each in pod["spec"]["containers"] for port in each.get("ports", ())]
        port = next((p["containerPort"] for p in ports if p.get("name") == _MONITOR_PORT), None)
        if port and (host := status.get("podIP")) and status.get("phase") == "Running":
            with suppress(urllib3.exceptions.HTTPError, ValidationError):
                url = f"http://{f'[{host}]' if ':' in host else host}:{port}/report"
                report = Report.model_validate_json(self._http.request("GET", url).data)
        conditions = {each["type"]: each["status"] for each in status.get("conditions", ())}
        return Pod(
            metadata["name"],
            metadata["labels"].get(_SERVICE_LABEL, ""),
            report,
            ready=conditions.get("Ready") == "True",
            leaving="deletionTimestamp" in metadata,
        )

    def _write(self, policy: GuardPolicy, status: Status) -> None:
        """A merge patch of the status alone, which leaves out the override."""
        self._custom.patch_namespaced_custom_object_status(
            **RESOURCE,
            namespace=self._namespace,
            name=policy.metadata.name,
            body={"status": status.model_dump(by_alias=True, exclude={"override"})},
            _request_timeout=REQUEST_SECONDS,
        )
