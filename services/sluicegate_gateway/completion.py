"""Fusion's releases as a chat completion, whole or in server-sent events."""

import json
import time
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Mapping, Sequence

from sluicegate.chat import call_of
from sluicegate.errors import SluicegateError, StageError
from sluicegate.runtime.http.errors import ApiError
from sluicegate.v1 import frames_pb2
from sluicegate.v1.exchange_pb2 import CHANNEL_REASONING
from sluicegate.v1.frames_pb2 import Finish, Logprob, Release
from sluicegate_gateway.request import ChatRequest

REASONS = {
    frames_pb2.FINISH_REASON_STOP: "stop",
    frames_pb2.FINISH_REASON_LENGTH: "length",
    frames_pb2.FINISH_REASON_CONTENT_FILTER: "content_filter",
    frames_pb2.FINISH_REASON_TOOL_CALLS: "tool_calls",
}
_encode = json.JSONEncoder(separators=(",", ":")).encode


class Completion:
    def __init__(
        self, exchange_id: str, request: ChatRequest, releases: AsyncIterator[Release]
    ) -> None:
        self._head = {"id": exchange_id, "created": int(time.time()), "model": request.model}
        self._request = request
        self._choices = range(request.n or 1)
        self._releases = releases
        self._finishes: dict[int, Finish] = {}

    async def whole(self) -> dict[str, object]:
        releases: list[list[Release]] = [[] for _ in self._choices]
        while release := await self._next():
            releases[release.choice].append(release)
        choices = [self._whole_choice(index, own) for index, own in enumerate(releases)]
        return {
            **self._head,
            "object": "chat.completion",
            "choices": choices,
            "usage": self._usage(),
        }

    async def events(self) -> AsyncGenerator[bytes]:
        """Raises only before its first event, while a failure can still be an HTTP status."""
        head = {**self._head, "object": "chat.completion.chunk"}
        if self._request.include_usage:
            head["usage"] = None

        def chunk(index: int, delta: Mapping[str, object], **rest: object) -> bytes:
            choice = {"index": index, "delta": delta, "logprobs": None, "finish_reason": None}
            return _event({**head, "choices": [choice | rest]})

        await self._next()
        yield b"".join(chunk(n, {"role": "assistant", "content": ""}) for n in self._choices)
        try:
            while release := await self._next():
                index = release.choice
                if not release.HasField("finish"):
                    delta = {_field(release): release.text.text}
                    yield chunk(index, delta, logprobs=_logprobs(release.logprobs or None))
                    continue
                calls = [
                    {"index": n, **call_of(c)} for n, c in enumerate(release.finish.tool_calls)
                ]
                ending = chunk(index, {}, finish_reason=REASONS[release.finish.reason])
                yield (chunk(index, {"tool_calls": calls}) if calls else b"") + ending
        except SluicegateError as error:
            yield _event(ApiError.of(error).body())
            return
        usage = _event({**head, "choices": [], "usage": self._usage()})
        yield (usage if self._request.include_usage else b"") + b"data: [DONE]\n\n"

    async def _next(self) -> Release | None:
        """None once every choice has finished."""
        if len(self._finishes) == len(self._choices):
            return None
        if (release := await anext(self._releases, None)) is None:
            raise StageError("Fusion stopped without its finish.")
        if release.HasField("finish"):
            self._finishes[release.choice] = release.finish
        return release

    def _whole_choice(self, index: int, releases: Sequence[Release]) -> dict[str, object]:
        content, reasoning = (
            "".join(each.text.text for each in releases if _field(each) == field)
            for field in ("content", "reasoning_content")
        )
        finish = self._finishes[index]
        message: dict[str, object] = {"role": "assistant", "content": content, "refusal": None}
        if reasoning:
            message["reasoning_content"] = reasoning
        if calls := list(map(call_of, finish.tool_calls)):
            message |= {"content": content or None, "tool_calls": calls}
        logprobs = (logprob for each in releases for logprob in each.logprobs)
        return {
            "index": index,
            "message": message,
            "logprobs": _logprobs(logprobs if self._request.logprobs else None),
            "finish_reason": REASONS[finish.reason],
        }

    def _usage(self) -> dict[str, object]:
        first, total = self._finishes[0], sum(f.completion_tokens for f in self._finishes.values())
        return {
            "prompt_tokens": first.prompt_tokens,
            "completion_tokens": total,
            "total_tokens": first.prompt_tokens + total,
            "prompt_tokens_details": {"cached_tokens": first.cached_tokens},
        }


def _field(release: Release) -> str:
    return "reasoning_content" if release.text.channel == CHANNEL_REASONING else "content"


def _logprobs(logprobs: Iterable[Logprob] | None) -> dict[str, object] | None:
    def entry(each: Logprob) -> dict[str, object]:
        return {"token": each.token, "logprob": each.logprob, "bytes": list(each.token.encode())}

    if logprobs is None:
        return None
    content = [{**entry(p), "top_logprobs": list(map(entry, p.alternatives))} for p in logprobs]
    return {"content": content, "refusal": None}


def _event(data: Mapping[str, object]) -> bytes:
    return f"data: {_encode(data)}\n\n".encode()
