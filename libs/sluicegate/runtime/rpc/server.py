"""Serving one stage, with health, reflection, a list of callers, and a drain."""

import asyncio
import logging
import math
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager, suppress
from pathlib import Path
from typing import Any, Generic

import grpc
from grpc_health.v1 import health_pb2_grpc
from grpc_reflection.v1alpha import reflection
from opentelemetry.trace import Span, SpanKind

from sluicegate.errors import SluicegateError
from sluicegate.runtime import metrics, tracing
from sluicegate.runtime.failures import explain, to_failure
from sluicegate.runtime.lifecycle import Ready, background
from sluicegate.runtime.rpc import health
from sluicegate.runtime.rpc.methods import FAILURE_KEY, Method, Request, Response, options
from sluicegate.runtime.rpc.tls import Certificates
from sluicegate.runtime.settings import Settings
from sluicegate.v1.services_pb2 import FAILURE_KIND_OVERLOADED, FAILURE_KIND_REFUSED

_log = logging.getLogger(__name__)

_Context = grpc.aio.ServicerContext[Any, Any]
_ANYONE = "*"
_HEALTH_SECONDS = 0.25
_CODES = {
    FAILURE_KIND_REFUSED: grpc.StatusCode.INVALID_ARGUMENT,
    FAILURE_KIND_OVERLOADED: grpc.StatusCode.RESOURCE_EXHAUSTED,
}


class Server(Generic[Request, Response]):
    """Make it before the models load, so that a wrong address or certificate is found first."""

    def __init__(self, method: Method[Request, Response], settings: Settings) -> None:
        self._method = method
        self._settings = settings
        self._server = grpc.aio.server(options=options(settings))
        self._health = health.Health(("", method.service_name))
        self._callers: set[bytes] | None = None
        self._open = 0
        metrics.OPEN_CALLS.set_function(lambda: self._open)
        self._last_unary = -math.inf
        self.address = settings.listen or settings.socket(method.service)
        self._credentials = self._secure()

    def streams(self, stage: Callable[[Request], AsyncGenerator[Response]]) -> None:
        async def handle(request: Request, context: _Context) -> None:
            async with self._call(context), aclosing(stage(request)) as responses:
                async for response in responses:
                    try:
                        await context.write(response)
                    except grpc.aio.InternalError:
                        return  # The caller has gone, and the cancellation is on its way.

        self._add(grpc.unary_stream_rpc_method_handler, handle)

    def answers(self, stage: Callable[[Request], Awaitable[Response]]) -> None:
        async def handle(request: Request, context: _Context) -> Response:
            self._last_unary = time.monotonic()
            async with self._call(context):
                return await stage(request)

        self._add(grpc.unary_unary_rpc_method_handler, handle)

    @asynccontextmanager
    async def serving(self, ready: Ready) -> AsyncIterator[None]:
        """Leaving the block drains the server."""
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)  # type: ignore[arg-type]
        names = (self._method.service_name, health.NAME, reflection.SERVICE_NAME)
        reflection.enable_server_reflection(names, self._server)
        self._bind()
        await self._server.start()
        _log.info("Listening on %s.", self.address)
        try:
            async with background(self._watch(ready)):
                yield
            await self._drain()
        finally:
            await self._server.stop(None)

    def _secure(self) -> grpc.ServerCredentials | None:
        settings = self._settings
        if self.address.startswith("unix:"):
            return None
        if _ANYONE not in settings.callers:
            if settings.tls_dir is None:
                raise SluicegateError(
                    f"On {self.address}, {self._method.service} could not tell who calls it. Set "
                    "SLUICEGATE_TLS_DIR, or SLUICEGATE_CALLERS=* if a mesh checks callers for it."
                )
            names = settings.callers or [f"sluicegate-{name}" for name in self._method.callers]
            self._callers = {name.encode() for name in names}
        return Certificates(settings.tls_dir).for_server() if settings.tls_dir else None

    def _bind(self) -> None:
        try:
            if self.address.startswith("unix:"):
                _require_private(Path(self.address.removeprefix("unix:")).parent)
            if self._credentials:
                port = self._server.add_secure_port(self.address, self._credentials)
            else:
                port = self._server.add_insecure_port(self.address)
        except RuntimeError as error:
            raise SluicegateError(
                f"Cannot listen on {self.address}. Give a free HOST:PORT or a short unix:PATH "
                "as --listen."
            ) from error
        if self.address.endswith(":0"):
            self.address = f"{self.address[:-1]}{port}"

    def _add(self, kind: Callable[..., Any], handle: Callable[..., object]) -> None:
        method = self._method
        handler = kind(handle, method.request.FromString, method.response.SerializeToString)
        self._server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler(method.service_name, {method.name: handler})]
        )

    @asynccontextmanager
    async def _call(self, context: _Context) -> AsyncIterator[None]:
        if self._callers is not None and self._callers.isdisjoint(context.peer_identities() or ()):
            _log.warning("Refused a call from %s.", context.peer_identities())
            await context.abort(
                grpc.StatusCode.PERMISSION_DENIED, "Your certificate is not in SLUICEGATE_CALLERS."
            )
        self._open += 1
        try:
            with tracing.during(self._span(context)):
                yield
        except Exception as error:
            failure = to_failure(explain(self._method.service.title(), error))
            code = _CODES.get(failure.kind, grpc.StatusCode.INTERNAL)
            trailer = ((FAILURE_KEY, failure.SerializeToString()),)
            await context.abort(code, failure.message, trailer)
        finally:
            self._open -= 1

    def _span(self, context: _Context) -> Span:
        metadata = {k: v for k, v in context.invocation_metadata() or () if isinstance(v, str)}
        method = self._method
        about = {"rpc.system.name": "grpc", "rpc.method": f"{method.service_name}/{method.name}"}
        parent = tracing.parent_in(metadata)
        return tracing.start(f"sluicegate.{method.service}", SpanKind.SERVER, parent, about)

    async def _watch(self, ready: Ready) -> None:
        serving = False
        while True:
            if await ready() != serving:
                serving = not serving
                _log.info("Ready." if serving else "Not ready.")
                self._health.report(serving=serving)
            await asyncio.sleep(_HEALTH_SECONDS)

    async def _drain(self) -> None:
        """Callers need a moment to hear of it. Reviews are served for as long as they keep coming,
        since they belong to streams that are draining too."""
        delay = self._settings.drain_delay
        self._health.report(serving=False)
        with suppress(TimeoutError):
            async with asyncio.timeout(self._settings.drain_timeout):
                await asyncio.sleep(delay)
                while (wait := self._last_unary + 3 * delay - time.monotonic()) > 0:  # noqa: ASYNC110
                    await asyncio.sleep(wait)
                # This refuses new calls. It cannot be awaited, since watchers of health never end.
                stopping = asyncio.create_task(self._server.stop(self._settings.drain_timeout))
                while self._open and not stopping.done():  # noqa: ASYNC110
                    await asyncio.sleep(0.02)
                await asyncio.wait([stopping], timeout=0.2)


def _require_private(folder: Path) -> None:
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.stat().st_mode & 0o007:
        raise SluicegateError(f"Any user could call a socket in {folder}. Run chmod o= on it.")
