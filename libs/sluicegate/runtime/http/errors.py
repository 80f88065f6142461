"""Failures in OpenAI's shape."""

import math
from dataclasses import dataclass

from pydantic import BaseModel
from starlette.responses import JSONResponse

from sluicegate.errors import OverloadedError, RefusedError, SluicegateError, WaitError

_STATUS = {
    "invalid_api_key": 401,
    "forbidden": 403,
    "model_not_found": 404,
    "not_found": 404,
    "request_timeout": 408,
    "no_verdict": 409,
    "unknown_call": 409,
    "request_too_large": 413,
}


class _Cause(BaseModel):
    message: str
    type: str
    param: str | None
    code: str | None


class Failure(BaseModel):
    error: _Cause


@dataclass(frozen=True)
class ApiError:
    status: int
    message: str
    code: str | None = None
    param: str | None = None
    wait: float = 1

    @classmethod
    def of(cls, error: Exception) -> "ApiError":
        if isinstance(error, WaitError):
            return cls(429, str(error), error.code, wait=error.seconds)
        if isinstance(error, RefusedError):
            return cls(_STATUS.get(error.code, 400), str(error), error.code, error.param)
        if isinstance(error, OverloadedError):
            return cls(429, str(error), "rate_limit_exceeded")
        if isinstance(error, SluicegateError):
            # The cause would tell whether the exchange was escalated. It is in the decision.
            return cls(503, "The answer could not be generated and judged.", "guard_unavailable")
        return cls(500, "The server failed.", "internal_error")

    def body(self) -> dict[str, object]:
        kind = "server_error" if self.status >= 500 else "invalid_request_error"
        kind = "rate_limit_error" if self.status == 429 else kind
        cause = _Cause(message=self.message, type=kind, param=self.param, code=self.code)
        return Failure(error=cause).model_dump()

    def response(self) -> JSONResponse:
        headers = {"www-authenticate": "Bearer"} if self.status == 401 else {}
        if self.status == 429:
            headers["retry-after"] = str(math.ceil(self.wait))
        if self.status == 409 or self.code == "account_paused":
            # OpenAI's clients would otherwise try again at once.
            headers["x-should-retry"] = "false"
        return JSONResponse(self.body(), self.status, headers)
