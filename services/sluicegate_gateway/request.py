"""The body of `POST /v1/chat/completions`, parsed into an exchange."""

from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from sluicegate.chat import ChatMessage, Id, describe
from sluicegate.errors import RefusedError
from sluicegate.v1.exchange_pb2 import Exchange, Sampling

MAX_MESSAGES = 10_000

# Fields of OpenAI's API, and common extensions of it, that would change the answer. Each is
# accepted only as null or with a value that changes nothing. Any other field has no effect.
_UNSUPPORTED: dict[str, tuple[object, ...]] = {
    "n": (1,),
    "frequency_penalty": (0,),
    "presence_penalty": (0,),
    "logit_bias": ({},),
    "logprobs": (False,),
    "top_logprobs": (0,),
    "tools": ([],),
    "tool_choice": ("none", "auto"),
    "functions": ([],),
    "function_call": ("none", "auto"),
    "response_format": ({"type": "text"},),
    "modalities": (["text"],),
    "reasoning_effort": ("none",),
    "verbosity": ("medium",),
    "top_k": (0, -1),
    "min_p": (0,),
    "typical_p": (1,),
    "repetition_penalty": (1,),
    "length_penalty": (1,),
    "min_tokens": (0,),
    "best_of": (1,),
    "stop_token_ids": ([],),
    "bad_words": ([],),
    "chat_template_kwargs": ({},),
    "add_generation_prompt": (True,),
    "skip_special_tokens": (True,),
    **dict.fromkeys(
        (
            "echo",
            "ignore_eos",
            "use_beam_search",
            "continue_final_message",
            "include_stop_str_in_output",
        ),
        (False,),
    ),
    **dict.fromkeys(
        (
            "audio",
            "prediction",
            "web_search_options",
            "chat_template",
            "documents",
            "truncate_prompt_tokens",
        ),
        (),
    ),
    **dict.fromkeys(
        ("structured_outputs", "guided_json", "guided_regex", "guided_choice", "guided_grammar"), ()
    ),
}

_Limit = Annotated[int, Field(ge=1, lt=2**32)]
_Stops = Annotated[
    list[Annotated[str, Field(min_length=1, max_length=256)]],
    Field(max_length=16),
    BeforeValidator(lambda stop: [stop] if isinstance(stop, str) else stop),
]


class _StreamOptions(BaseModel):
    include_usage: bool | None = None


class ChatRequest(BaseModel):
    model_config = ConfigDict(extra="allow", strict=True, allow_inf_nan=False)

    model: Annotated[str, Field(max_length=1024)]
    messages: Annotated[
        list[ChatMessage], Field(min_length=1, max_length=MAX_MESSAGES, fail_fast=True)
    ]
    stream: bool | None = None
    stream_options: _StreamOptions | None = None
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    top_p: Annotated[float, Field(ge=0, le=1)] | None = None
    seed: Annotated[int, Field(ge=-(2**63), lt=2**63)] | None = None
    stop: _Stops | None = None
    max_tokens: _Limit | None = None
    max_completion_tokens: _Limit | None = None
    user: Id | None = None
    safety_identifier: Id | None = None

    @property
    def include_usage(self) -> bool:
        return bool(self.stream_options and self.stream_options.include_usage)

    def to_exchange(self, exchange_id: str, tenant: str, request_id: str) -> Exchange:
        return Exchange(
            id=exchange_id,
            tenant=tenant,
            request_id=request_id,
            account=self.safety_identifier or self.user,
            messages=[message.to_message() for message in self.messages],
            sampling=Sampling(
                temperature=1 if self.temperature is None else self.temperature,
                top_p=self.top_p,
                seed=self.seed,
                max_tokens=self.max_completion_tokens or self.max_tokens,
                stop=self.stop,
            ),
        )


def parse_request(body: bytes | bytearray) -> ChatRequest:
    try:
        request = ChatRequest.model_validate_json(body)
    except ValidationError as error:
        field, message = describe(error)
        raise RefusedError(message, "invalid_value" if field else "invalid_json", field) from None
    for field, value in (request.model_extra or {}).items():
        if field in _UNSUPPORTED and value is not None and value not in _UNSUPPORTED[field]:
            raise RefusedError(
                f"{field} is not supported yet. Leave it out.", "unsupported_parameter", field
            )
    return request
