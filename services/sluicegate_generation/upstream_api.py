"""An exchange as a request to an upstream, and all that is read of the upstream's chunks."""

import codecs
import json
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from sluicegate.chat import call_of, function_of
from sluicegate.v1.exchange_pb2 import Exchange, Message
from sluicegate.v1.frames_pb2 import Logprob, Usage
from sluicegate_generation.logprobs import FLOOR

_Count = Annotated[int, Field(ge=0, lt=2**32)]


def request_of(exchange: Exchange, model: str) -> dict[str, object]:
    """It is rebuilt from what the guard reads, so nothing else reaches the model."""
    sampling, choice = exchange.sampling, exchange.sampling.tool_choice
    body: dict[str, object] = {
        "model": model,
        "messages": [_turn(message) for message in exchange.messages],
        "stream": True,
        "stream_options": {"include_usage": True},
        "temperature": sampling.temperature,
        **{name: int(v) if name == "top_k" else v for name, v in sampling.tuning.items()},
        **{name: getattr(sampling, name) for name in ("top_p", "seed") if sampling.HasField(name)},
    }
    limit = "max_completion_tokens" if sampling.completion_limit else "max_tokens"
    named = choice.name and {"type": "function", "function": {"name": choice.name}}
    given = {
        limit: sampling.max_tokens,
        "stop": list(sampling.stop),
        "reasoning_effort": sampling.reasoning_effort,
        "logprobs": sampling.HasField("logprobs"),
        "top_logprobs": sampling.logprobs,
        "tools": [{"type": "function", "function": function_of(tool)} for tool in exchange.tools],
        "tool_choice": named or choice.mode,
    }
    if choice.single:
        body["parallel_tool_calls"] = False
    if (form := sampling.format).schema:
        schema = {"name": form.name, "schema": json.loads(form.schema), "strict": form.strict}
        body["response_format"] = {"type": "json_schema", "json_schema": schema}
    elif sampling.HasField("format"):
        body["response_format"] = {"type": "json_object"}
    return body | {name: value for name, value in given.items() if value}


def _turn(message: Message) -> dict[str, object]:
    given = {
        "name": message.name,
        "reasoning_content": message.reasoning,
        "tool_call_id": message.tool_call_id,
        "tool_calls": list(map(call_of, message.tool_calls)),
    }
    return {"role": message.role, "content": message.content} | {
        k: v for k, v in given.items() if v
    }


class _Part(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class _Function(_Part):
    name: str | None = None
    arguments: str | None = None


class CallDelta(_Part):
    index: int | None = None
    id: str | None = None
    function: _Function = _Function()


class _Delta(_Part):
    content: str | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    tool_calls: list[CallDelta] | None = None


class _Logprob(_Part):
    token: str
    logprob: float | None = None
    bytes: list[Annotated[int, Field(ge=0, le=255)]] | None = None
    top_logprobs: list["_Logprob"] | None = None

    def parsed(self, decoder: codecs.IncrementalDecoder | None = None) -> Logprob:
        """A character may span several tokens, which only their bytes spell."""
        return Logprob(
            token=decoder.decode(bytes(self.bytes)) if decoder and self.bytes else self.token,
            logprob=FLOOR if self.logprob is None else self.logprob,
            alternatives=[each.parsed() for each in self.top_logprobs or ()],
        )


class _Logprobs(_Part):
    content: list[_Logprob] | None = None


class Choice(_Part):
    index: int = 0
    delta: _Delta | None = None
    logprobs: _Logprobs | None = None
    finish_reason: str | None = None


class _Details(_Part):
    cached_tokens: _Count | None = None


class _Usage(_Part):
    prompt_tokens: _Count | None = None
    completion_tokens: _Count | None = None
    prompt_tokens_details: _Details | None = None

    def parsed(self) -> Usage:
        cached = (self.prompt_tokens_details or _Details()).cached_tokens
        return Usage(
            prompt_tokens=self.prompt_tokens,
            cached_tokens=cached,
            completion_tokens=self.completion_tokens,
        )


class Chunk(_Part):
    choices: list[Choice] | None = None
    usage: _Usage | None = None
    error: object = None
