"""An app whose every failure has OpenAI's shape, and reading a request's key and body."""

import asyncio
from importlib.metadata import version
from typing import Any, TypeVar

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import Response

from sluicegate.chat import describe
from sluicegate.errors import RefusedError, SluicegateError
from sluicegate.runtime.config import hash_key
from sluicegate.runtime.http.errors import ApiError, Failure
from sluicegate.runtime.settings import Settings

Form = TypeVar("Form", bound=BaseModel)


class App(FastAPI):
    def __init__(self, title: str) -> None:
        # FastAPI's own telemetry records the messages of exceptions, which could quote an exchange.
        silent: Any = dict.fromkeys(("tracing", "metrics", "logs", "auto_configure"), False)
        failure = {"model": Failure, "description": "A failure"}
        super().__init__(
            title=title,
            version=version("sluicegate"),
            docs_url=None,
            redoc_url=None,
            telemetry=silent,
            responses={"4XX": failure, "5XX": failure},
        )
        self._schemas: dict[str, object] = {}
        for kind in (SluicegateError, HTTPException, RequestValidationError, Exception):
            self.add_exception_handler(kind, _on_error)

    def takes(self, form: type[BaseModel]) -> dict[str, object]:
        """Describes a body that its route reads with `read_body`."""
        schema = form.model_json_schema(ref_template="#/components/schemas/{model}")
        self._schemas |= schema.pop("$defs", {})
        return {
            "requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}
        }

    def openapi(self) -> dict[str, Any]:
        described = super().openapi()
        described["components"]["schemas"] |= self._schemas
        described["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        return described | {"security": [{"key": []}, {}]}


def key_of(request: Request) -> str | None:
    """The hash of the key that it came with."""
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    key = token.strip() if scheme.lower() == "bearer" else request.headers.get("x-api-key")
    return hash_key(key) if key else None


async def read_body(request: Request, form: type[Form], settings: Settings) -> Form:
    """Unlike FastAPI's own reading, it has limits, and comes after the caller is known."""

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
    try:
        return form.model_validate_json(body)
    except ValidationError as error:
        field, message = describe(error)
        raise RefusedError(message, "invalid_value" if field else "invalid_json", field) from None


async def _on_error(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        message = f"{error.detail}: {request.method} {request.url.path}"
        response = ApiError(error.status_code, message).response()
        response.headers.update(error.headers or {})
        return response
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        field = str(first["loc"][-1])
        return ApiError(400, f"{field}: {first['msg']}", "invalid_value", field).response()
    return ApiError.of(error).response()
