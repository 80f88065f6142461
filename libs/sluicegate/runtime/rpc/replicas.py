"""The replicas of one service: finding them, watching their health, and choosing among them.

gRPC's own balancers look a name up again only when a connection breaks, so they would never find
a replica that was added, and they cannot take new certificates.
"""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

import grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from sluicegate.choices import Service
from sluicegate.errors import SluicegateError
from sluicegate.runtime.lifecycle import background
from sluicegate.runtime.rpc.methods import options
from sluicegate.runtime.rpc.tls import Certificates, Identity
from sluicegate.runtime.settings import Settings

_log = logging.getLogger(__name__)

LOOKUP_SECONDS = 2.0
_RETRY_SECONDS = 0.2


class Replica:
    def __init__(
        self, name: str, address: str, identity: Identity | None, settings: Settings
    ) -> None:
        self.address = address
        self.identity = identity
        if identity:
            host = ("grpc.ssl_target_name_override", name.rpartition(":")[0].strip("[]"))
            secured = [*options(settings), host]
            self.channel = grpc.aio.secure_channel(address, identity.for_channel(), secured)
        else:
            self.channel = grpc.aio.insecure_channel(address, options(settings))
        self.reachable = self.serving = False
        self.calls = 0
        self.tried = asyncio.Event()
        self._watcher = asyncio.create_task(self._watch())

    async def close(self) -> None:
        self._watcher.cancel()
        await self.channel.close()

    async def _watch(self) -> None:
        stub, complained = HealthStub(self.channel), False
        while True:
            try:
                async for report in stub.Watch(HealthCheckRequest()):  # type: ignore[attr-defined]
                    self.reachable, complained = True, False
                    self.serving = report.status == HealthCheckResponse.SERVING
                    self.tried.set()
            except grpc.aio.AioRpcError as error:
                # A socket that is not there yet is how every start looks.
                if not complained and (self.reachable or not self.address.startswith("unix:")):
                    _log.warning("Cannot reach %s: %s", self.address, error.details())
                complained = True
            self.reachable = self.serving = False
            self.tried.set()
            await asyncio.sleep(_RETRY_SECONDS)


class Replicas:
    def __init__(self, service: Service, settings: Settings) -> None:
        self._settings = settings
        self._names = settings.addresses(service)
        for name in self._names:
            if not name.startswith("unix:") and not name.rpartition(":")[2].isdigit():
                raise SluicegateError(
                    f"The {service} address {name} is not HOST:PORT or unix:PATH."
                )
        secured = settings.tls_dir and not all(name.startswith("unix:") for name in self._names)
        self._certificates = (
            Certificates(settings.tls_dir) if secured and settings.tls_dir else None
        )
        self._found: dict[str, list[str]] = {}
        self._replicas: dict[str, Replica] = {}
        self._retired: list[Replica] = []

    @asynccontextmanager
    async def watching(self) -> AsyncIterator["Replicas"]:
        try:
            await self._refresh()
            async with background(self._keep_refreshing()):
                yield self
        finally:
            for replica in (*self._replicas.values(), *self._retired):
                await replica.close()

    async def serving(self) -> bool:
        return any(replica.serving for replica in self._replicas.values())

    def ranked(self, order: Callable[[Replica], object]) -> list[Replica]:
        """One that is not ready comes last: it can often still serve, which beats an error."""
        reachable = [replica for replica in self._replicas.values() if replica.reachable]
        return sorted(reachable, key=lambda replica: (not replica.serving, order(replica)))

    async def _keep_refreshing(self) -> None:
        while True:
            await asyncio.sleep(LOOKUP_SECONDS)
            await self._refresh()

    async def _refresh(self) -> None:
        identity = self._certificates.current() if self._certificates else None
        wanted = {address: name for name in self._names for address in await self._look_up(name)}
        for address, name in wanted.items():
            own = None if address.startswith("unix:") else identity
            old = self._replicas.get(address)
            if old is None:
                self._replicas[address] = Replica(name, address, own, self._settings)
            elif old.identity != own:
                await self._renew(old, Replica(name, address, own, self._settings))
        self._retired += [self._replicas.pop(gone) for gone in self._replicas.keys() - wanted]
        for idle in [replica for replica in self._retired if not replica.calls]:
            self._retired.remove(idle)
            await idle.close()

    async def _renew(self, old: Replica, new: Replica) -> None:
        """The old connection serves until the other end accepts the new certificate."""
        with suppress(TimeoutError):
            await asyncio.wait_for(new.tried.wait(), LOOKUP_SECONDS)
        kept, dropped = (new, old) if new.reachable or not old.reachable else (old, new)
        self._replicas[old.address] = kept
        self._retired.append(dropped)

    async def _look_up(self, name: str) -> list[str]:
        """A failed lookup keeps the addresses from the last one that worked."""
        if name.startswith("unix:"):
            return [name]
        host, _, port = name.rpartition(":")
        try:
            loop = asyncio.get_running_loop()
            found = await loop.getaddrinfo(host.strip("[]"), None, type=socket.SOCK_STREAM)
        except OSError as error:
            if name not in self._found:
                _log.warning("Cannot look up %s: %s", host, error)
            return self._found.setdefault(name, [])
        hosts = (str(address[0]) for *_, address in found)
        self._found[name] = [f"[{ip}]:{port}" if ":" in ip else f"{ip}:{port}" for ip in hosts]
        return self._found[name]
