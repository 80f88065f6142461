"""The two HTTP servers, for the embedded server and the services alike."""

import socket
from collections.abc import Container, Mapping
from contextlib import AsyncExitStack, ExitStack, aclosing

from sluicegate.bundle.store import Bundle
from sluicegate.errors import SluicegateError
from sluicegate.runtime.catalog import Catalog
from sluicegate.runtime.http.server import bind, listening
from sluicegate.runtime.lifecycle import Ready
from sluicegate.runtime.rpc import client, methods
from sluicegate.runtime.rpc.replicas import Replicas
from sluicegate.runtime.settings import Settings
from sluicegate.runtime.stages import ReleaseStage
from sluicegate_cli.feed import following
from sluicegate_console.app import create_console
from sluicegate_console.index import REACH_SECONDS, Index
from sluicegate_console.store import Store
from sluicegate_gateway.app import create_app
from sluicegate_gateway.callers import Callers
from sluicegate_gateway.cooldown import Cooldowns


def bind_gateway(settings: Settings, stack: AsyncExitStack | ExitStack) -> socket.socket:
    listener = stack.enter_context(bind(settings.host, settings.port, settings.client_timeout))
    Callers(settings).require_known(listener.getsockname()[0])
    return listener


def bind_console(settings: Settings, stack: AsyncExitStack | ExitStack) -> socket.socket:
    if not settings.has_console:
        raise SluicegateError(
            "The console, which also holds captures, needs a key. Set SLUICEGATE_ADMIN_KEY, or "
            "admin_keys in --config."
        )
    address = settings.admin_host, settings.admin_port
    return stack.enter_context(bind(*address, settings.client_timeout, "SLUICEGATE_ADMIN_PORT"))


async def open_catalog(
    settings: Settings,
    base: Bundle,
    main: ReleaseStage,
    loaded: Mapping[str, ReleaseStage],
    stack: AsyncExitStack,
) -> Catalog:
    """`loaded` holds those of the config file's models that run in this process."""
    require_reachable(settings, loaded)
    own = settings.models or (() if settings.upstream else (base.manifest.generator.name,))
    if twice := settings.file.models.keys() & own:
        raise SluicegateError(
            f"Two models are named {min(twice)}. Rename one in {settings.config}."
        )
    named = {**dict.fromkeys(own, main), **loaded}
    for name in (name for name in settings.file.models if name not in loaded):
        replicas = Replicas("fusion", settings.for_model(name))
        await stack.enter_async_context(replicas.watching())
        named[name] = client.Stream(methods.ANSWER, replicas, settings.answer_timeout)
    if own:
        return Catalog(main, named)
    from sluicegate.runtime.upstream import Upstream  # Slow to import, and often not needed.

    upstream = await stack.enter_async_context(aclosing(Upstream(settings)))
    return Catalog(main, named, upstream.models)


def require_reachable(settings: Settings, loaded: Container[str] = ()) -> None:
    for name, model in settings.file.models.items():
        if not (model.fusion or name in loaded):
            raise SluicegateError(
                f"Only `serve` loads several models. Give {name} services of its own, and name "
                f"their fusion in {settings.config}."
            )


async def start_gateway(
    settings: Settings,
    listener: socket.socket,
    catalog: Catalog,
    ready: Ready,
    stack: AsyncExitStack,
) -> None:
    cooldowns = Cooldowns(settings.file)
    if cooldowns.reach:
        await stack.enter_async_context(following(settings, cooldowns.reach, cooldowns.take))
    app = create_app(settings, catalog, cooldowns, ready)
    await stack.enter_async_context(
        listening(app, listener, settings, "Serving on http://%s:%d/v1.")
    )


async def start_console(
    settings: Settings,
    listener: socket.socket,
    catalog: Catalog,
    store: Store,
    stack: AsyncExitStack,
) -> None:
    index = Index()
    await stack.enter_async_context(following(settings, REACH_SECONDS, index.take))
    app = create_console(settings, catalog, index, store)
    await stack.enter_async_context(
        listening(app, listener, settings, "The console is at http://%s:%d/.")
    )
