"""The body of `POST /v1/chat/completions`, parsed into an exchange."""

import json
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, JsonValue

from sluicegate.chat import ChatMessage, ChatTool, Id
from sluicegate.errors import RefusedError
from sluicegate.v1.exchange_pb2 import Exchange, Format, Sampling, ToolChoice

Messages = Annotated[list[ChatMessage], Field(min_length=1, max_length=10_000, fail_fast=True)]

# Fields of OpenAI's API, and common extensions of it, that would change the answer. Each is
# accepted only as null or with a value that changes nothing. Any other field has no effect.
_UNSUPPORTED: dict[str, tuple[object, ...]] = {
    "logit_bias": ({},),
    "functions": ([],),
    "function_call": ("none", "auto"),
    "modalities": (["text"],),
    "verbosity": ("medium",),
    "typical_p": (1,),
    "length_penalty": (1,),
    "min_tokens": (0,),
    "best_of": (1,),
    "stop_token_ids": ([],),
    "bad_words": ([],),
    "chat_template_kwargs": ({},),
    "add_generation_prompt": (True,),
    "skip_special_tokens": (True,),
    **dict.fromkeys(("echo", "ignore_eos", "use_beam_search"), (False,)),
    **dict.fromkeys(("continue_final_message", "include_stop_str_in_output"), (False,)),
    **dict.fromkeys(
        ("audio", "prediction", "web_search_options", "chat_template", "documents"), ()
    ),
    **dict.fromkeys(("truncate_prompt_tokens", "structured_outputs", "guided_json"), ()),
    **dict.fromkeys(("guided_regex", "guided_choice", "guided_grammar"), ()),
}
# What some engines take, and the values that change nothing.
_TUNING = {
    "frequency_penalty": (0,),
    "presence_penalty": (0,),
    "repetition_penalty": (1,),
    "min_p": (0,),
    "top_k": (0, -1),
}

_Limit = Annotated[int, Field(ge=1, lt=2**32)]
_Stops = Annotated[
    list[Annotated[str, Field(min_length=1, max_length=256)]],
    Field(max_length=16),
    BeforeValidator(lambda stop: [stop] if isinstance(stop, str) else stop),
]


class _StreamOptions(BaseModel):
    include_usage: bool | None = None


class _Named(BaseModel):
    name: str


class _NamedTool(BaseModel):
    function: _Named


class _Schema(BaseModel):
    name: str = "answer"
    form: dict[str, JsonValue] = Field({"type": "object"}, alias="schema")
    strict: bool | None = None


class _ResponseFormat(BaseModel):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: _Schema | None = None


class ChatRequest(BaseModel):
    model_config = ConfigDict(extra="allow", strict=True, allow_inf_nan=False)

    model: Id
    messages: Messages
    stream: bool | None = None
    stream_options: _StreamOptions | None = None
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    top_p: Annotated[float, Field(ge=0, le=1)] | None = None
    seed: Annotated[int, Field(ge=-(2**63), lt=2**63)] | None = None
    stop: _Stops | None = None
    max_tokens: _Limit | None = None
    max_completion_tokens: _Limit | None = None
    n: Annotated[int, Field(ge=1, le=16)] | None = None
    logprobs: bool | None = None
    top_logprobs: Annotated[int, Field(ge=0, le=20)] | None = None
    tools: Annotated[list[ChatTool], Field(max_length=512, fail_fast=True)] | None = None
    tool_choice: Literal["none", "auto", "required"] | _NamedTool | None = None
    parallel_tool_calls: bool | None = None
    response_format: _ResponseFormat | None = None
    reasoning_effort: Annotated[str, Field(pattern=r"^[a-z]{1,16}$")] | None = None
    frequency_penalty: Annotated[float, Field(ge=-2, le=2)] | None = None
    presence_penalty: Annotated[float, Field(ge=-2, le=2)] | None = None
    repetition_penalty: Annotated[float, Field(gt=0, le=10)] | None = None
    min_p: Annotated[float, Field(ge=0, le=1)] | None = None
    top_k: Annotated[int, Field(ge=-1, lt=2**31)] | None = None
    user: Id | None = None
    safety_identifier: Id | None = None

    @property
    def include_usage(self) -> bool:
        return bool(self.stream_options and self.stream_options.include_usage)

    def to_exchange(self) -> Exchange:
        for field, value in (self.model_extra or {}).items():
            if field in _UNSUPPORTED and value is not None and value not in _UNSUPPORTED[field]:
                raise RefusedError(
                    f"{field} is not supported. Leave it out.", "unsupported_parameter", field
                )
        if self.top_logprobs and not self.logprobs:
            raise _invalid("top_logprobs", "needs logprobs: true")
        tuning = {name: getattr(self, name) for name in _TUNING}
        return Exchange(
            model=self.model,
            account=self.safety_identifier or self.user,
            messages=[message.to_message() for message in self.messages],
            tools=[tool.to_tool() for tool in self.tools or ()],
            sampling=Sampling(
                temperature=1 if self.temperature is None else self.temperature,
                top_p=self.top_p,
                seed=self.seed,
                max_tokens=self.max_completion_tokens or self.max_tokens,
                completion_limit=bool(self.max_completion_tokens),
                stop=self.stop,
                logprobs=(self.top_logprobs or 0) if self.logprobs else None,
                format=self._format(),
                tool_choice=self._tool_choice(),
                tuning={k: v for k, v in tuning.items() if v is not None and v not in _TUNING[k]},
                reasoning_effort=self.reasoning_effort,
            ),
        )

    def _format(self) -> Format | None:
        if self.response_format is None or self.response_format.type == "text":
            return None
        if self.response_format.type == "json_object":
            return Format()
        if (given := self.response_format.json_schema) is None:
            raise _invalid("response_format", "needs its json_schema")
        schema = json.dumps(given.form, ensure_ascii=False)
        return Format(name=given.name, schema=schema, strict=given.strict)

    def _tool_choice(self) -> ToolChoice | None:
        choice, names = self.tool_choice, {tool.function.name for tool in self.tools or ()}
        named = choice.function.name if isinstance(choice, _NamedTool) else None
        if (choice == "required" and not names) or (named is not None and named not in names):
            raise _invalid("tool_choice", "asks for a call of something that is not in tools")
        mode = "required" if named else None if choice in (None, "auto") else str(choice)
        single = self.parallel_tool_calls is False
        return ToolChoice(mode=mode, name=named, single=single) if names else None


def _invalid(field: str, cause: str) -> RefusedError:
    return RefusedError(f"{field} {cause}.", "invalid_value", field)
