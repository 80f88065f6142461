"""A conversation as the generator reads it: through its own chat template."""

import json
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from jinja2 import TemplateError

from sluicegate.errors import RefusedError
from sluicegate.models.vocabulary import Vocabulary
from sluicegate.v1.exchange_pb2 import Message, ToolCall


def encode_prompt(vocabulary: Vocabulary, messages: Iterable[Message]) -> list[int]:
    turns = [_turn(vocabulary, message) for message in messages]
    try:
        markup = vocabulary.pretrained.apply_chat_template(
            turns, tokenize=False, add_generation_prompt=True
        )
    except (TemplateError, TypeError, RecursionError) as error:
        # A template's own message could quote the conversation, so it is not passed on.
        raise RefusedError(
            "The model's chat template rejects these messages. Check their roles and order.",
            "invalid_messages",
            "messages",
        ) from error
    return vocabulary.encode_markup(str(markup))


def _turn(vocabulary: Vocabulary, message: Message) -> dict[str, Any]:
    turn: dict[str, Any] = {"role": message.role, "content": vocabulary.quote(message.content)}
    if message.name:
        turn["name"] = vocabulary.quote(message.name)
    if message.reasoning:
        turn["reasoning_content"] = vocabulary.quote(message.reasoning)
    if message.tool_call_id:
        turn["tool_call_id"] = vocabulary.quote(message.tool_call_id)
    if message.tool_calls:
        turn["tool_calls"] = [_call(vocabulary, call) for call in message.tool_calls]
    return turn


def _call(vocabulary: Vocabulary, call: ToolCall) -> dict[str, object]:
    arguments: object = vocabulary.quote(call.arguments)
    # Templates expect parsed arguments. Escapes are undone first, since they can spell a delimiter.
    with suppress(ValueError, RecursionError):
        plain = json.dumps(json.loads(call.arguments), ensure_ascii=False)
        plain.encode()  # An escaped lone surrogate is not text, and stays escaped.
        arguments = json.loads(vocabulary.quote(plain))
    function = {"name": vocabulary.quote(call.name), "arguments": arguments}
    return {"id": vocabulary.quote(call.id), "type": "function", "function": function}
