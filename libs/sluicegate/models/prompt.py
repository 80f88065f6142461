"""A conversation as the generator reads it: through its own chat template."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from jinja2 import TemplateError

from sluicegate.chat import function_of
from sluicegate.errors import RefusedError
from sluicegate.models.vocabulary import Vocabulary
from sluicegate.v1.exchange_pb2 import Message, Tool, ToolCall

_TOOLS = """You can call these functions:
{}
To call one, write <tool_call>{{"name": NAME, "arguments": OBJECT}}</tool_call>"""


def encode_prompt(
    vocabulary: Vocabulary, messages: Iterable[Message], tools: Sequence[Tool] = ()
) -> list[int]:
    """A template that has no place for tools or calls in the `<tool_call>` form gets them as text.
    It would otherwise drop them, or have the model write calls that nothing here can read."""
    template = vocabulary.template
    tagged = "<tool_call>" in template and "tools" in template and "<function=" not in template
    spelt = "tool_calls" not in template or bool(tools and not tagged)
    turns = [_turn(vocabulary, message, spelt=spelt) for message in messages]
    functions = [_quoted(vocabulary, json.dumps(function_of(tool))) for tool in tools]
    if functions and not tagged:
        listed = "\n".join(json.dumps(each, ensure_ascii=False) for each in functions)
        system = [turns.pop(0)["content"]] if turns[0]["role"] == "system" else []
        turns.insert(
            0, {"role": "system", "content": "\n\n".join([*system, _TOOLS.format(listed)])}
        )
    offered = [{"type": "function", "function": each} for each in functions if tagged]
    return vocabulary.encode_markup(render(vocabulary, turns, tools=offered or None))


def render(vocabulary: Vocabulary, turns: list[dict[str, Any]], **variables: Any) -> str:
    try:
        return str(
            vocabulary.pretrained.apply_chat_template(
                turns, tokenize=False, add_generation_prompt=True, **variables
            )
        )
    except (TemplateError, TypeError, RecursionError) as error:
        # A template's own message could quote the conversation, so it is not passed on.
        raise RefusedError(
            "The model's chat template rejects these messages. Check their roles and order.",
            "invalid_messages",
            "messages",
        ) from error


def _turn(vocabulary: Vocabulary, message: Message, *, spelt: bool) -> dict[str, Any]:
    turn: dict[str, Any] = {"role": message.role, "content": vocabulary.quote(message.content)}
    if message.name:
        turn["name"] = vocabulary.quote(message.name)
    if message.reasoning:
        turn["reasoning_content"] = vocabulary.quote(message.reasoning)
    if message.tool_call_id:
        turn["tool_call_id"] = vocabulary.quote(message.tool_call_id)
    calls = [_call(vocabulary, call) for call in message.tool_calls]
    if calls and spelt:
        written = (json.dumps(call["function"], ensure_ascii=False) for call in calls)
        turn["content"] += "".join(f"<tool_call>{each}</tool_call>" for each in written)
    elif calls:
        turn["tool_calls"] = calls
    return turn


def _call(vocabulary: Vocabulary, call: ToolCall) -> dict[str, object]:
    arguments = _quoted(vocabulary, call.arguments)
    function = {"name": vocabulary.quote(call.name), "arguments": arguments}
    return {"id": vocabulary.quote(call.id), "type": "function", "function": function}


def _quoted(vocabulary: Vocabulary, text: str) -> object:
    """Templates expect parsed JSON. Escapes are undone first, since they can spell a delimiter."""
    with suppress(ValueError, RecursionError):
        plain = json.dumps(json.loads(text), ensure_ascii=False)
        plain.encode()  # An escaped lone surrogate is not text, and stays escaped.
        return json.loads(vocabulary.quote(plain))
    return vocabulary.quote(text)
