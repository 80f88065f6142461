"""The Kubernetes API, as far as the services and the operator share it."""

import json
import logging
import os
import threading
import time
from collections.abc import Callable
from typing import Any

from kubernetes import client, config, watch
from kubernetes.client.exceptions import ApiException

from sluicegate.errors import SluicegateError

_log = logging.getLogger(__name__)

Resource = dict[str, Any]
REQUEST_SECONDS = 10
_WATCH_SECONDS = 60
_RETRY_SECONDS = 0.5


def connect() -> client.ApiClient:
    """With a pod's own account, unless KUBECONFIG names another."""
    own = client.Configuration()
    try:
        if "KUBERNETES_SERVICE_HOST" in os.environ and "KUBECONFIG" not in os.environ:
            config.load_incluster_config(own)
        else:
            config.load_kube_config(os.environ.get("KUBECONFIG"), client_configuration=own)
    except config.ConfigException as error:
        raise SluicegateError(f"There are no credentials for Kubernetes: {error}") from error
    return client.ApiClient(own)


def cause_of(error: Exception) -> str:
    if isinstance(error, ApiException) and error.body and error.body[:1] in ("{", b"{"):
        return str(json.loads(error.body).get("message"))
    return str(error)


def mirror(
    lister: Callable[..., Any], on_change: Callable[[list[Resource]], object], **arguments: str
) -> threading.Event:
    """Calls back from a thread with the whole list, at first and at each change, until stopped.

    The client's watch does not list again after it expires, so every ending leads to a new list.
    """
    stop = threading.Event()

    def follow() -> None:
        raw = lister(**arguments, _preload_content=False, _request_timeout=REQUEST_SECONDS)
        listed = json.loads(raw.data)
        items = {item["metadata"]["name"]: item for item in listed["items"]}
        on_change(list(items.values()))
        events = watch.Watch(return_type="object").stream(
            lister,
            **arguments,
            resource_version=listed["metadata"]["resourceVersion"],
            timeout_seconds=_WATCH_SECONDS,
            _request_timeout=_WATCH_SECONDS + REQUEST_SECONDS,
        )
        for event in events:
            if stop.is_set():
                return
            item = event["raw_object"]
            items[item["metadata"]["name"]] = item
            if event["type"] == "DELETED":
                del items[item["metadata"]["name"]]
            on_change(list(items.values()))

    def supervise() -> None:
        said = ""
        while not stop.is_set():
            try:
                follow()
                said = ""
            except Exception as error:
                if type(error).__name__ != said and not stop.is_set():
                    _log.warning("Lost the watch on Kubernetes, and retrying: %s", cause_of(error))
                said = type(error).__name__
                time.sleep(_RETRY_SECONDS)

    threading.Thread(target=supervise, name="sluicegate-watch", daemon=True).start()
    return stop


def mirror_plan(
    api: client.ApiClient, name: str, on_change: Callable[[list[Resource]], object]
) -> threading.Event:
    """`name` is NAMESPACE/NAME. Selecting by name lets a role grant this one ConfigMap alone."""
    namespace, _, own = name.partition("/")
    lister = client.CoreV1Api(api).list_namespaced_config_map
    return mirror(lister, on_change, namespace=namespace, field_selector=f"metadata.name={own}")
