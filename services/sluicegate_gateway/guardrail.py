"""LiteLLM's generic guardrail API. An answer comes without its request, which fusion remembers."""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, Field, JsonValue
from pydantic_core import to_json

from sluicegate.chat import MAX_ID_CHARACTERS, MEDIA, ChatMessage, ChatToolCall, Id
from sluicegate.errors import RefusedError
from sluicegate.v1.exchange_pb2 import Exchange, Inquiry, Message, Tool
from sluicegate.v1.frames_pb2 import Ruling

PATH = "/beta/litellm_basic_guardrail_api"


class _Turn(ChatMessage):
    """An image is no error here, since in shadow it must not end the call."""

    media: bool = False


def _text_apart(turn: object) -> object:
    if not (isinstance(turn, dict) and isinstance(parts := turn.get("content"), list)):
        return turn
    text = [part for part in parts if not (isinstance(part, dict) and part.get("type") in MEDIA)]
    return turn | {"content": text, "media": len(text) < len(parts)}


class _Caller(BaseModel):
    user_api_key_end_user_id: str | None = None


class GuardrailRequest(BaseModel):
    input_type: Literal["request", "response"]
    litellm_call_id: Id | None = None
    texts: Annotated[list[str], Field(max_length=10_000)] | None = None
    structured_messages: (
        Annotated[list[Annotated[_Turn, BeforeValidator(_text_apart)]], Field(max_length=10_000)]
        | None
    ) = None
    tools: Annotated[list[dict[str, JsonValue]], Field(max_length=512)] | None = None
    tool_calls: list[ChatToolCall] | None = None
    images: list[str] | None = None
    request_data: _Caller = _Caller()

    @property
    def account(self) -> str:
        return (self.request_data.user_api_key_end_user_id or "")[:MAX_ID_CHARACTERS]

    def exchanges(self) -> list[Exchange]:
        turns = self.structured_messages or []
        media = bool(self.images) or any(turn.media for turn in turns)
        inquiry = Inquiry(call_id=self.litellm_call_id, unreadable=media)
        own = Exchange(request_id=self.litellm_call_id, account=self.account, inquiry=inquiry)
        calls = ChatMessage(role="assistant", tool_calls=self.tool_calls).to_message()
        if self.input_type == "request":
            plain = [Message(role="user", content=text) for text in self.texts or [""]]
            own.messages.extend([turn.to_message() for turn in turns] or plain)
            own.messages.extend([calls] if self.tool_calls and not turns else ())
            own.tools.extend(Tool(parameters=_json(tool)) for tool in self.tools or ())
            return [_with(own, Message(role="assistant"))]
        if not self.litellm_call_id:
            raise RefusedError(
                "A response needs the litellm_call_id of its request.",
                "invalid_value",
                "litellm_call_id",
            )
        # Each text is one choice, and LiteLLM does not say which of them made the calls.
        answers = [Message(role="assistant", content=text) for text in self.texts or [""]]
        answers[-1].tool_calls.extend(calls.tool_calls)
        return [_with(own, answer) for answer in answers]


def _json(tool: dict[str, JsonValue]) -> str:
    return to_json(tool.get("function") or tool).decode()


def _with(exchange: Exchange, answer: Message) -> Exchange:
    own = Exchange(finished=answer)
    own.MergeFrom(exchange)
    return own


class GuardrailReply(BaseModel):
    action: Literal["NONE", "BLOCKED"]
    blocked_reason: str | None = None


def reply(rulings: Sequence[Ruling | None]) -> GuardrailReply:
    if any(ruling and ruling.enforced and ruling.policy for ruling in rulings):
        return GuardrailReply(action="BLOCKED", blocked_reason="Blocked by the content filter.")
    return GuardrailReply(action="NONE")
