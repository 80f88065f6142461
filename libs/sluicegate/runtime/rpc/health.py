"""gRPC's standard health service.

The one in grpcio stops telling every watcher once any of them has left. A caller would then go on
sending to a replica that is draining.
"""

import asyncio
from collections.abc import AsyncIterator, Collection
from typing import Any

import grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse

NAME = "grpc.health.v1.Health"


class Health:
    def __init__(self, services: Collection[str]) -> None:
        self._services = services
        self._serving = False
        self._changed = asyncio.Event()

    def report(self, *, serving: bool) -> None:
        self._serving = serving
        self._changed.set()
        self._changed = asyncio.Event()

    async def Check(  # noqa: N802
        self, request: HealthCheckRequest, context: grpc.aio.ServicerContext[Any, Any]
    ) -> HealthCheckResponse:
        if request.service not in self._services:
            await context.abort(grpc.StatusCode.NOT_FOUND, "There is no such service here.")
        return self._status(request)

    async def Watch(  # noqa: N802
        self, request: HealthCheckRequest, _: object
    ) -> AsyncIterator[HealthCheckResponse]:
        while True:
            changed = self._changed
            yield self._status(request)
            await changed.wait()

    def _status(self, request: HealthCheckRequest) -> HealthCheckResponse:
        if request.service not in self._services:
            return HealthCheckResponse(status="SERVICE_UNKNOWN")
        return HealthCheckResponse(status="SERVING" if self._serving else "NOT_SERVING")
