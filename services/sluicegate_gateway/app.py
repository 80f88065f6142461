"""The routes."""

import asyncio
import time
import uuid
from collections.abc import Awaitable, Callable

from fastapi import FastAPI, Request
from fastapi.telemetry import TelemetryConfig
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse, Response

from sluicegate.chat import MAX_ID_CHARACTERS
from sluicegate.errors import RefusedError, SluicegateError
from sluicegate.runtime.settings import Settings
from sluicegate.runtime.stages import ReleaseStage
from sluicegate_gateway.errors import ApiError
from sluicegate_gateway.observe import observed
from sluicegate_gateway.request import parse_request
from sluicegate_gateway.response import ChatResponse
from sluicegate_gateway.tenants import tenant_of


def create_app(
    settings: Settings, model: str, fusion: ReleaseStage, ready: Callable[[], Awaitable[bool]]
) -> FastAPI:
    # FastAPI's own telemetry records the messages of exceptions, which could quote an exchange.
    silent = TelemetryConfig(tracing=False, metrics=False, logs=False, auto_configure=False)
    app = FastAPI(title="Sluicegate", openapi_url=None, telemetry=silent)
    card = {"id": model, "object": "model", "created": int(time.time()), "owned_by": "sluicegate"}

    def require_model(name: str) -> None:
        if name != model:
            raise RefusedError(
                f"The model {name!r} is not served here. Use {model!r}.", "model_not_found", "model"
            )

    @app.post("/v1/chat/completions")
    async def chat(request: Request) -> Response:
        tenant = tenant_of(request, settings)
        body = parse_request(await _read_body(request, settings))
        require_model(body.model)
        request_id = request.headers.get("x-request-id", "")
        if len(request_id) > MAX_ID_CHARACTERS:
            raise RefusedError(
                f"X-Request-Id is longer than {MAX_ID_CHARACTERS} characters.", "invalid_value"
            )
        exchange = body.to_exchange(f"chatcmpl-{uuid.uuid4().hex}", tenant, request_id)
        releases = observed(fusion, exchange, model, request.headers)
        return ChatResponse(body, exchange.id, releases, settings.client_timeout)

    @app.get("/v1/models")
    async def models() -> Response:
        return JSONResponse({"object": "list", "data": [card]})

    @app.get("/v1/models/{name:path}")
    async def one_model(name: str) -> Response:
        require_model(name)
        return JSONResponse(card)

    @app.get("/healthz")
    async def alive() -> Response:
        return JSONResponse({"status": "alive"})

    @app.get("/readyz")
    async def readiness() -> Response:
        if await ready():
            return JSONResponse({"status": "ready"})
        return ApiError(503, "A stage is failing or making no progress.", "not_ready").response()

    for kind in (SluicegateError, HTTPException, Exception):
        app.add_exception_handler(kind, _on_error)
    return app


async def _on_error(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        message = f"{error.detail}: {request.method} {request.url.path}"
        return ApiError(error.status_code, message).response()
    return ApiError.of(error).response()


async def _read_body(request: Request, settings: Settings) -> bytearray:
    def require_size(size: int) -> None:
        if size > settings.max_body_bytes:
            raise RefusedError(
                f"The request body is over the limit of {settings.max_body_bytes} bytes.",
                "request_too_large",
            )

    require_size(int(request.headers.get("content-length", 0)))
    body = bytearray()
    try:
        async with asyncio.timeout(settings.client_timeout):
            async for chunk in request.stream():
                body += chunk
                require_size(len(body))
    except (TimeoutError, ClientDisconnect):
        raise RefusedError("The request body did not arrive whole.", "request_timeout") from None
    return body
