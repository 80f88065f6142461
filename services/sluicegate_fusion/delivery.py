"""Cleared text in the parts that a client knows: reasoning, content and tool calls.

The cascade has judged all of it as the model wrote it, markup included. Calls wait for the finish,
so a block or an error lets out no part of one.
"""

import json
import re
import uuid
from collections.abc import Iterator

from pydantic import BaseModel, Json, JsonValue, TypeAdapter, ValidationError

from sluicegate.v1.exchange_pb2 import (
    CHANNEL_CONTENT,
    CHANNEL_REASONING,
    CHANNEL_TOOL_CALL,
    Channel,
    Exchange,
    ToolCall,
)
from sluicegate.v1.frames_pb2 import (
    FINISH_REASON_STOP,
    FINISH_REASON_TOOL_CALLS,
    Finish,
    Logprob,
    Markup,
    Release,
    Text,
)

_THINK, _THOUGHT, _CALL, _CALLED = "<think>", "</think>", "<tool_call>", "</tool_call>"
_SEAM = re.compile(rf"{_CALLED}\s*{_CALL}")
_Arguments = dict[str, JsonValue]


class _Call(BaseModel):
    name: str
    arguments: _Arguments | Json[_Arguments] = {}


_CALLS = TypeAdapter[_Call | list[_Call]](_Call | list[_Call])


class Delivery:
    def __init__(self, exchange: Exchange, markup: Markup) -> None:
        self._exchange = exchange
        self._markup = markup
        self._opening = markup.thinks and not markup.thinking
        self._thinking = markup.thinking
        self._calling = markup.bare_call
        self._held = ""
        self._logprobs: list[Logprob] = []

    def add(self, release: Release) -> Iterator[Release]:
        text = release.text
        if text.channel == CHANNEL_TOOL_CALL:
            return
        if text.channel != CHANNEL_CONTENT or not self._markup.ByteSize():
            yield release
            return
        self._held += text.text
        self._logprobs += release.logprobs
        yield from self._split()
        if self._logprobs and not self._held:
            yield Release(text=Text(channel=CHANNEL_CONTENT), logprobs=self._logprobs)
            self._logprobs = []

    def close(self, finish: Finish) -> Iterator[Release]:
        """For an answer that was not blocked. What is no call after all goes out as text."""
        rest = self._held
        if self._calling and (parsed := self._parse()):
            calls, rest = parsed
            finish.tool_calls.extend(
                calls[: 1 if self._exchange.sampling.tool_choice.single else None]
            )
        for call in finish.tool_calls:
            call.id = call.id or f"call_{uuid.uuid4().hex[:24]}"
        if finish.tool_calls and finish.reason == FINISH_REASON_STOP:
            finish.reason = FINISH_REASON_TOOL_CALLS
        if rest or self._logprobs:
            channel = CHANNEL_REASONING if self._thinking else CHANNEL_CONTENT
            yield Release(text=Text(channel=channel, text=rest), logprobs=self._logprobs)

    def _split(self) -> Iterator[Release]:
        if self._opening:
            if (start := self._held.lstrip()).startswith(_THINK):
                self._held, self._thinking = start.removeprefix(_THINK), True
            elif _THINK.startswith(start):
                return
            self._opening = False
        if self._thinking:
            yield from self._until(_THOUGHT, CHANNEL_REASONING)
            if not self._held.startswith(_THOUGHT):
                return
            self._held, self._thinking = self._held.removeprefix(_THOUGHT), False
        if not self._calling:
            yield from self._until(_CALL if self._markup.tagged_calls else "", CHANNEL_CONTENT)
            self._calling = self._held.startswith(_CALL)

    def _until(self, marker: str, channel: Channel) -> Iterator[Release]:
        """Gives out the text before the marker, or before what may become it."""
        held = self._held
        if (end := held.find(marker) if marker else len(held)) < 0:
            last = held.rfind("<")
            end = last if last >= 0 and marker.startswith(held[last:]) else len(held)
        self._held = held[end:]
        if end:
            yield Release(text=Text(channel=channel, text=held[:end]))

    def _parse(self) -> tuple[list[ToolCall], str] | None:
        bodies, rest = [self._held], ""
        if not self._markup.bare_call:
            inside, closed, after = self._held.removeprefix(_CALL).rpartition(_CALLED)
            bodies, rest = _SEAM.split(inside if closed else after), after if closed else ""
        try:
            found = [_CALLS.validate_json(body) for body in bodies]
            calls = [
                call for each in found for call in (each if isinstance(each, list) else [each])
            ]
            written = [json.dumps(c.arguments, ensure_ascii=False, allow_nan=False) for c in calls]
        except (ValidationError, ValueError):
            return None
        if not calls or not {c.name for c in calls} <= {tool.name for tool in self._exchange.tools}:
            return None
        pairs = zip(calls, written, strict=True)
        return [ToolCall(name=c.name, arguments=w) for c, w in pairs], rest if rest.strip() else ""
