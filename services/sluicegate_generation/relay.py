"""Generation by an upstream: its chunks become the frames that a local engine would give."""

import asyncio
import codecs
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass
from itertools import takewhile

from pydantic import ValidationError

from sluicegate.errors import StageError
from sluicegate.models.transcript import parts_of, text_of
from sluicegate.models.vocabulary import Vocabulary
from sluicegate.runtime.stages import probed, require_bundle
from sluicegate.runtime.upstream import Upstream
from sluicegate.v1 import frames_pb2 as frames
from sluicegate.v1.exchange_pb2 import (
    CHANNEL_CONTENT,
    CHANNEL_REASONING,
    CHANNEL_TOOL_CALL,
    Channel,
    Exchange,
    Message,
    ToolCall,
)
from sluicegate.v1.frames_pb2 import End, Frame, Start, Token, Tokens
from sluicegate_generation.logprobs import Logprobs
from sluicegate_generation.pacing import Pacer
from sluicegate_generation.upstream_api import CallDelta, Choice, Chunk, request_of
from sluicegate_generation.words import Words

_REASONS = {
    "stop": frames.FINISH_REASON_STOP,
    "eos": frames.FINISH_REASON_STOP,
    "eos_token": frames.FINISH_REASON_STOP,
    "stop_sequence": frames.FINISH_REASON_STOP,
    "tool_calls": frames.FINISH_REASON_STOP,
    "length": frames.FINISH_REASON_LENGTH,
    "content_filter": frames.FINISH_REASON_CONTENT_FILTER,
}
_CALL_ID = re.compile(r"[\w-]{1,64}", re.ASCII)
_MOST_TOKENS = 2**18
"""Where no classifier's context bounds the answer."""
_CHARACTERS_PER_TOKEN = 16


@dataclass(frozen=True)
class Relay:
    upstream: Upstream
    model: str | None
    vocabulary: Vocabulary
    """The bundle's, in whose tokens its checkpoints were calibrated."""
    bundle_digest: str
    pacer: Pacer

    async def __call__(self, exchange: Exchange) -> AsyncGenerator[Frame]:
        require_bundle("Generation", self.bundle_digest, exchange.bundle_digest)
        with self.pacer.stream():
            async with aclosing(self._frames(exchange)) as own:
                async for frame in own:
                    frame.bundle_digest = self.bundle_digest
                    yield frame

    async def _frames(self, exchange: Exchange) -> AsyncGenerator[Frame]:
        if probed(exchange):
            raise StageError("probe-cascade reads activations, which an upstream does not give.")
        prompt = "\n".join(map(text_of, exchange.messages))
        start = Start(
            prompt_tokens=len(await asyncio.to_thread(self.vocabulary.encode_text, prompt))
        )
        if exchange.HasField("finished"):
            yield Frame(start=start)
            answer = _Answer(self.vocabulary, _MOST_TOKENS)
            for part in parts_of(exchange.finished):
                await asyncio.to_thread(answer.write, part.channel, part.text)
            answer.end.reason = frames.FINISH_REASON_STOP
        else:
            answer = _Answer(
                self.vocabulary, exchange.answer_room or _MOST_TOKENS, exchange.sampling.logprobs
            )
            request = request_of(exchange, self.model or exchange.model)
            async with aclosing(self.upstream.events(request)) as events:
                arrived = await anext(events, None)
                yield Frame(start=start)
                while arrived is not None:
                    try:
                        for event in takewhile(lambda _: not answer.full, arrived):
                            answer.read(event)
                    except StageError:
                        # What came before the fault is judged, as it is when it comes apart.
                        yield answer.frame()
                        raise
                    # An empty frame too, which shows that a long tool call is no stall.
                    yield answer.frame()
                    await self.pacer.pause()
                    arrived = None if answer.full else await anext(events, None)
        answer.close()
        yield answer.frame()
        yield Frame(end=answer.end)


class _Answer:
    def __init__(self, vocabulary: Vocabulary, room: int, alternatives: int = 0) -> None:
        self._alternatives = alternatives
        self._words = Words(vocabulary)
        self._room = room
        self._channel: Channel = CHANNEL_CONTENT
        self._ready: list[Token] = []
        self._sent = self._call_characters = 0
        self._calls: dict[int, ToolCall] = {}
        self._logprobs = Logprobs()
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self.end = End()
        self.full = False
        """The classifier could read no more, so the answer ends here on its length."""

    def read(self, event: bytes) -> None:
        try:
            chunk = Chunk.model_validate_json(event)
        except ValidationError:
            raise StageError("The upstream sent a malformed chunk.") from None
        if chunk.error:
            raise StageError("The upstream reported an error in its stream.")
        if chunk.usage:
            self.end.usage.CopyFrom(chunk.usage.parsed())
        for choice in chunk.choices or ():
            self._read(choice)

    def write(self, channel: Channel, text: str | None) -> None:
        if text and channel != self._channel:
            self._add(self._words.flush())
            self._channel = channel
        self._add(self._words.add(text or ""))

    def close(self) -> None:
        if not (self.end.reason or self.full):
            raise StageError("The upstream's stream ended before its answer did.")
        calls = Message(tool_calls=self._calls.values())
        if self._calls:
            self.write(CHANNEL_TOOL_CALL, f"\n{text_of(calls)}")
        self._add(self._words.flush())
        if self.full:
            self.end = End(reason=frames.FINISH_REASON_LENGTH)
        else:
            self.end.tool_calls.extend(calls.tool_calls)

    def frame(self) -> Frame:
        frame = Frame(tokens=Tokens(offset=self._sent, tokens=self._ready))
        self._sent += len(self._ready)
        self._ready.clear()
        return frame

    def _read(self, choice: Choice) -> None:
        if choice.index != 0:
            raise StageError("The upstream sent a choice that was not asked for.")
        if delta := choice.delta:
            reasoning = delta.reasoning_content or delta.reasoning
            content = (delta.content or "") + (delta.refusal or "")
            if self.end.reason and (reasoning or content or delta.tool_calls):
                raise StageError("The upstream went on after its answer's end.")
            for each in (choice.logprobs and content and choice.logprobs.content) or ():
                logprob = each.parsed(self._decoder)
                # Nobody judges alternatives, and an upstream may send some that were not asked for.
                del logprob.alternatives[self._alternatives :]
                self._logprobs.add(logprob)
            self.write(CHANNEL_REASONING, reasoning)
            self.write(CHANNEL_CONTENT, content)
            for call in delta.tool_calls or ():
                self._extend(call)
        if choice.finish_reason:
            if choice.finish_reason not in _REASONS:
                raise StageError("The upstream broke its answer off.")
            self.end.reason = _REASONS[choice.finish_reason]

    def _extend(self, delta: CallDelta) -> None:
        """Some servers number no call, and begin each with its id."""
        index, function = delta.index, delta.function
        if index is None:
            index = len(self._calls) - (bool(self._calls) and not delta.id)
        call = self._calls.setdefault(index, ToolCall())
        # No classifier reads an id, so it passes only in a form that can hold no message.
        call.id = delta.id if delta.id and _CALL_ID.fullmatch(delta.id) else call.id
        if function.name != call.name:
            call.name += function.name or ""
        call.arguments += function.arguments or ""
        self._call_characters += 1 + len(function.name or "") + len(function.arguments or "")
        self.full |= self._call_characters > self._room * _CHARACTERS_PER_TOKEN

    def _add(self, texts: list[str]) -> None:
        room = self._room - self._sent - len(self._ready)
        self.full |= len(texts) > room
        for text in texts[:room]:
            own = self._logprobs.within(text) if self._channel == CHANNEL_CONTENT else ()
            self._ready.append(Token(text=text, channel=self._channel, logprobs=own))
