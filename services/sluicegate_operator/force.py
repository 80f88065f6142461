"""Setting and clearing a policy's override."""

import time
from collections.abc import Mapping
from typing import Any

import urllib3
from kubernetes import client
from kubernetes.client.exceptions import ApiException

from sluicegate.errors import SluicegateError
from sluicegate.runtime import cluster
from sluicegate_operator.policy import RESOURCE, GuardPolicy

_PATIENCE_SECONDS = 10


def override(namespace: str, name: str, fields: Mapping[str, object]) -> str:
    """Adds `fields` to it, or clears it if there are none. Says what is live, once that is so."""
    api = client.CustomObjectsApi(cluster.connect())
    which: dict[str, Any] = {**RESOURCE, "namespace": namespace, "name": name}
    timeout, deadline = cluster.REQUEST_SECONDS, time.monotonic() + _PATIENCE_SECONDS

    def read() -> GuardPolicy:
        found = api.get_namespaced_custom_object(**which, _request_timeout=timeout)
        return GuardPolicy.model_validate(found)

    try:
        if "previous" in fields and read().status.previous is None:
            raise SluicegateError(f"{name} has no previous bundle. Nothing was changed.")
        body = {"status": {"override": fields or None}}
        api.patch_namespaced_custom_object_status(**which, body=body, _request_timeout=timeout)
        while time.monotonic() < deadline:
            status = read().status
            switching = any(each.reason == "Switching" for each in status.conditions)
            if status.live and status.forced == status.override.summary and not switching:
                return f"{name} uses {status.live['bundle']} in mode {status.live['mode']}."
            time.sleep(0.1)
    except (ApiException, urllib3.exceptions.HTTPError) as error:
        raise SluicegateError(f"Cannot override {name}: {cluster.cause_of(error)}") from error
    raise SluicegateError(
        f"The change to {name} is stored, but not live yet. Check that the operator is running."
    )
