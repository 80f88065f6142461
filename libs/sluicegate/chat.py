"""OpenAI's chat messages, parsed at the edge into the contract's `Message`."""

import json
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, Field, JsonValue, ValidationError, model_validator

from sluicegate.v1.exchange_pb2 import Exchange, Message, Tool, ToolCall

DEFAULT_TENANT = "default"
MAX_ID_CHARACTERS = 256
MEDIA = ("image_url", "input_audio", "file")
Id = Annotated[str, Field(max_length=MAX_ID_CHARACTERS)]


def ids_fit(exchange: Exchange) -> bool:
    """They go into its decision, and one that Kafka refused as too large would hold up the rest."""
    ids = (exchange.id, exchange.tenant, exchange.account, exchange.request_id, exchange.model)
    return max(map(len, ids)) <= MAX_ID_CHARACTERS


def fold(word: object) -> object:
    """Forgives the case of a keyword, and spaces around it."""
    return word.strip().lower() if isinstance(word, str) else word


def join_parts(content: object) -> object:
    if not isinstance(content, list):
        return content
    texts = []
    for part in content:
        kind = part.get("type") if isinstance(part, dict) else None
        if kind in MEDIA:
            raise ValueError(f"{kind} parts are not supported: the guard judges text only")
        if kind not in ("text", "refusal") or not isinstance(part.get(kind), str):
            raise ValueError('each part must have the form {"type": "text", "text": "..."}')
        texts.append(part[kind])
    return "\n".join(texts)


_Content = str | list[dict[str, JsonValue]] | None


class _Function(BaseModel):
    name: str
    arguments: str


class ChatToolCall(BaseModel):
    id: str | None = None
    function: _Function


class ChatMessage(BaseModel):
    role: Annotated[
        Literal["system", "developer", "user", "assistant", "tool"], BeforeValidator(fold)
    ]
    content: Annotated[str | None, BeforeValidator(join_parts, json_schema_input_type=_Content)] = (
        None
    )
    name: str | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    function_call: _Function | None = None
    tool_calls: list[ChatToolCall] | None = None
    tool_call_id: str | None = None

    @model_validator(mode="after")
    def _has_content(self) -> "ChatMessage":
        # A blocked turn comes back in the history as an assistant message without content.
        if self.content is None and self.role != "assistant":
            raise ValueError(f"a {self.role} message needs content")
        return self

    def to_message(self) -> Message:
        """Keeps the text of every field, under any spelling, so that all of it is judged."""
        calls = [*(self.tool_calls or ())]
        calls += [ChatToolCall(function=self.function_call)] if self.function_call else []
        return Message(
            role="system" if self.role == "developer" else self.role,
            content="\n".join(filter(None, (self.content, self.refusal))),
            name=self.name,
            reasoning="\n".join(
                filter(None, dict.fromkeys((self.reasoning_content, self.reasoning)))
            ),
            tool_call_id=self.tool_call_id,
            tool_calls=[
                ToolCall(id=call.id, name=call.function.name, arguments=call.function.arguments)
                for call in calls
            ],
        )


class _Definition(BaseModel):
    name: Annotated[str, Field(pattern=r"^[\w.:-]{1,128}$")]
    description: str | None = None
    parameters: dict[str, JsonValue] | None = None
    strict: bool | None = None


class ChatTool(BaseModel):
    type: Literal["function"] = "function"
    function: _Definition

    def to_tool(self) -> Tool:
        own = self.function
        schema = None if own.parameters is None else json.dumps(own.parameters, ensure_ascii=False)
        return Tool(
            name=own.name, description=own.description, parameters=schema, strict=own.strict
        )


def function_of(tool: Tool) -> dict[str, object]:
    """In OpenAI's form again."""
    schema = json.loads(tool.parameters) if tool.parameters else None
    fields = {"name": tool.name, "description": tool.description, "parameters": schema}
    return {name: value for name, value in {**fields, "strict": tool.strict}.items() if value}


def call_of(call: ToolCall) -> dict[str, object]:
    """In OpenAI's form again."""
    function = {"name": call.name, "arguments": call.arguments}
    return {"id": call.id, "type": "function", "function": function}


def describe(error: ValidationError) -> tuple[str | None, str]:
    """The first bad field, and a message that names it and the cause without quoting its value."""
    first = error.errors(include_input=False, include_url=False)[0]
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in first["loc"])
    field = path.removeprefix(".") or None
    cause = first["msg"].removeprefix("Value error, ")
    return field, f"{field}: {cause}" if field else cause
