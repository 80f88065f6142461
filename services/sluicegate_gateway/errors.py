"""Failures in OpenAI's shape."""

from dataclasses import dataclass

from starlette.responses import JSONResponse

from sluicegate.errors import OverloadedError, RefusedError, SluicegateError

_STATUS = {"model_not_found": 404, "request_timeout": 408, "request_too_large": 413}


@dataclass(frozen=True)
class ApiError:
    status: int
    message: str
    code: str | None = None
    param: str | None = None

    @classmethod
    def of(cls, error: Exception) -> "ApiError":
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
        return {
            "error": {"message": self.message, "type": kind, "param": self.param, "code": self.code}
        }

    def response(self) -> JSONResponse:
        headers = {"retry-after": "1"} if self.status == 429 else None
        return JSONResponse(self.body(), self.status, headers)
