"""Fusion's releases as a chat completion, whole or in server-sent events."""

import json
import time
from collections.abc import AsyncGenerator, AsyncIterator, Mapping

from sluicegate.errors import SluicegateError, StageError
from sluicegate.v1 import frames_pb2
from sluicegate.v1.frames_pb2 import Finish, Release
from sluicegate_gateway.errors import ApiError

REASONS = {
    frames_pb2.FINISH_REASON_STOP: "stop",
    frames_pb2.FINISH_REASON_LENGTH: "length",
    frames_pb2.FINISH_REASON_CONTENT_FILTER: "content_filter",
}


class Completion:
    def __init__(self, exchange_id: str, model: str, releases: AsyncIterator[Release]) -> None:
        self._head = {"id": exchange_id, "created": int(time.time()), "model": model}
        self._releases = releases

    async def whole(self) -> dict[str, object]:
        pieces = []
        while not (release := await self._next()).HasField("finish"):
            pieces.append(release.text.text)
        message = {"role": "assistant", "content": "".join(pieces), "refusal": None}
        choices = [_choice(release.finish, message=message)]
        usage = _usage(release.finish)
        return {**self._head, "object": "chat.completion", "choices": choices, "usage": usage}

    async def events(self, *, include_usage: bool) -> AsyncGenerator[bytes]:
        """Raises only before its first event, while a failure can still be an HTTP status."""
        head = {**self._head, "object": "chat.completion.chunk"}
        if include_usage:
            head["usage"] = None

        def chunk(finish: Finish | None = None, **delta: str) -> bytes:
            return _event({**head, "choices": [_choice(finish, delta=delta)]})

        await self._next()
        yield chunk(role="assistant", content="")
        try:
            while not (release := await self._next()).HasField("finish"):
                yield chunk(content=release.text.text)
        except SluicegateError as error:
            yield _event(ApiError.of(error).body())
            return
        usage = {**head, "choices": [], "usage": _usage(release.finish)}
        yield (
            chunk(release.finish) + (_event(usage) if include_usage else b"") + b"data: [DONE]\n\n"
        )

    async def _next(self) -> Release:
        if (release := await anext(self._releases, None)) is None:
            raise StageError("Fusion stopped without its finish.")
        return release


def _choice(finish: Finish | None, **content: object) -> dict[str, object]:
    reason = REASONS[finish.reason] if finish else None
    return {"index": 0, **content, "logprobs": None, "finish_reason": reason}


def _usage(finish: Finish) -> dict[str, object]:
    return {
        "prompt_tokens": finish.prompt_tokens,
        "completion_tokens": finish.completion_tokens,
        "total_tokens": finish.prompt_tokens + finish.completion_tokens,
        "prompt_tokens_details": {"cached_tokens": finish.cached_tokens},
    }


def _event(data: Mapping[str, object]) -> bytes:
    return f"data: {json.dumps(data, separators=(',', ':'))}\n\n".encode()
