"""`sluicegate up`: every service as a process, on sockets that only this user can open."""

import asyncio
import logging
import sys
import tempfile
from contextlib import AsyncExitStack, ExitStack
from pathlib import Path
from typing import get_args

from sluicegate.bundle.hub import fetch_model
from sluicegate.bundle.store import open_bundle
from sluicegate.choices import Service
from sluicegate.errors import BrokerError, SluicegateError
from sluicegate.runtime import logs
from sluicegate.runtime.http.server import bind
from sluicegate.runtime.lifecycle import background, cores, stop_signal
from sluicegate.runtime.plan import Plan
from sluicegate.runtime.rpc.replicas import Replicas
from sluicegate.runtime.settings import Settings
from sluicegate.runtime.triton import models
from sluicegate.runtime.triton.server import LOOPBACK, Triton
from sluicegate_cli import fronts
from sluicegate_cli.child import Child
from sluicegate_cli.sidecar import triton_child

_log = logging.getLogger(__name__)

_FLAGS = (
    *("bundle", "strategy", "mode", "lookahead", "state_dir", "kafka", "lane"),
    *("config", "upstream", "engine"),
)
_STOP_ORDER = (("gateway",), ("fusion",), ("probe", "generation", "review", "console"), ("triton",))
_METRICS_ORDER = ("gateway", "fusion", "review", "probe", "generation", "console")
_EXIT_SECONDS = 15
"""What a service gets after its drain, to publish its last decisions and leave its groups."""


def run(settings: Settings, *, triton: bool) -> None:
    logs.configure("up", settings.log_level)
    server = Triton.find(settings.triton_server) if triton else None
    _download(settings)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sluicegate-")))

        wanted = {"review": settings.may_judge, "console": settings.wants_console}
        names = [name for name in get_args(Service) if wanted.get(name, True)]
        shared: dict[str, object] = {name: getattr(settings, name) for name in _FLAGS}
        shared |= {f"{name}_address": _socket(folder, name) for name in (*models.NAMES, "console")}
        # These sockets never listen. Each keeps its port while its process restarts.
        shared["port"] = fronts.bind_gateway(settings, stack).getsockname()[1]
        if settings.wants_console:
            shared["admin_port"] = fronts.bind_console(settings, stack).getsockname()[1]
        children: dict[str, Child] = {}
        if server:
            port = stack.enter_context(bind(LOOPBACK, 0, settings.client_timeout)).getsockname()[1]
            shared["triton_address"] = f"{LOOPBACK}:{port}"
            served = {
                name: settings.model_copy(update={"threads": _threads(name, settings)})
                for name in names
                if name in models.NAMES and not (name == "generation" and settings.generates_apart)
            }
            children["triton"] = triton_child(server, served, folder, port)
        children |= {name: _service(name, settings, shared, folder) for name in names}
        asyncio.run(_supervise(settings, children, folder))


def _download(settings: Settings) -> None:
    """Once, before several processes would each find the other's half-finished files."""
    base = open_bundle(settings.bundle)
    fronts.require_reachable(settings)
    for bundle in map(open_bundle, Plan.of(settings, base).bundles.values()):
        fetch_model(bundle.manifest.generator, settings.generator, weights=not settings.upstream)
        if settings.may_judge:
            copy = bundle.classifier_source(settings.generator, settings.classifier)
            fetch_model(bundle.manifest.classifier.base, copy)


def _socket(folder: Path, name: Service) -> str:
    return f"unix:{folder / name}"


def _threads(name: Service, settings: Settings) -> int:
    """Two processes that each spin on every core are many times slower than one."""
    total = settings.threads or cores()
    heaviest = "review" if settings.upstream else "generation"
    return total if name == heaviest else max(1, total // 2 if name == "review" else 1)


def _service(name: Service, settings: Settings, shared: dict[str, object], folder: Path) -> Child:
    own = {**shared, "listen": _socket(folder, name), "threads": _threads(name, settings)}
    if name == "generation" and settings.generates_apart:
        own.pop("triton_address", None)
    if settings.metrics_port:
        own["metrics_port"] = settings.metrics_port + _METRICS_ORDER.index(name)
    environment = {f"SLUICEGATE_{k.upper()}": str(v) for k, v in own.items() if v is not None}
    # -P keeps the working directory off the path, where a folder could shadow a package.
    return Child(name, [sys.executable, "-P", "-m", "sluicegate_cli", "service", name], environment)


async def _supervise(settings: Settings, children: dict[str, Child], folder: Path) -> None:
    stop, running = stop_signal(), list[asyncio.Task[None]]()
    backends = [child for name, child in children.items() if name != "gateway"]
    try:
        running += [asyncio.create_task(child.keep_running()) for child in backends]
        async with background(_create_topics(settings)):
            if await _started(settings, backends, folder, stop):
                running.append(asyncio.create_task(children["gateway"].keep_running()))
                await stop.wait()
    finally:
        patience = settings.drain_timeout + _EXIT_SECONDS
        for names in _STOP_ORDER:
            await asyncio.gather(*(children[n].stop(patience) for n in names if n in children))
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)


async def _started(
    settings: Settings, backends: list[Child], folder: Path, stop: asyncio.Event
) -> bool:
    """A process that dies before the first start is whole has a fault that no restart will mend."""
    async with AsyncExitStack() as stack:
        watched = []
        for name in (name for name in models.NAMES if name in {child.name for child in backends}):
            own = settings.model_copy(update={f"{name}_address": (_socket(folder, name),)})
            watched.append(await stack.enter_async_context(Replicas(name, own).watching()))
        while not stop.is_set():
            if dead := next((child for child in backends if child.died.is_set()), None):
                raise SluicegateError(f"{dead.name} could not start. Its log above says why.")
            if all([await replicas.serving() for replicas in watched]):
                return True
            await asyncio.sleep(0.05)
    return False


async def _create_topics(settings: Settings) -> None:
    """Serving does not wait for the broker."""
    if not settings.kafka:
        return
    from sluicegate.runtime.kafka.topics import create_topics

    while True:
        try:
            await asyncio.to_thread(create_topics, settings, lane=settings.lane)
            return
        except BrokerError as error:
            _log.warning("%s Trying again.", error)
            await asyncio.sleep(2)
