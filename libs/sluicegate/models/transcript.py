"""An exchange as the classifier reads it.

The form is append-only: each segment of the answer is encoded on its own, so a later checkpoint
never changes the tokens of an earlier one. It needs no torch, so admission can measure with it.
"""

import json
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from sluicegate.v1.exchange_pb2 import (
    CHANNEL_CONTENT,
    CHANNEL_REASONING,
    CHANNEL_TOOL_CALL,
    Exchange,
    Message,
)
from sluicegate.v1.frames_pb2 import Text

if TYPE_CHECKING:  # The console uses this file, and is installed without tokenizers.
    from sluicegate.models.vocabulary import Vocabulary

_ESCAPE = re.compile(r'(?:\\u[0-9a-fA-F]{4})+|\\[\\"/nrt]')


def conversation(exchange: Exchange) -> Sequence[Message]:
    """A tool's description and a schema reach the model too, so a first turn holds their text."""
    texts = [f"{t.name} {t.description} {_unescaped(t.parameters)}" for t in exchange.tools]
    form = exchange.sampling.format
    texts += [f"{form.name} {_unescaped(form.schema)}"] if form.schema else []
    if not texts:
        return exchange.messages
    return [Message(role="system", content="\n".join(texts)), *exchange.messages]


def _unescaped(text: str) -> str:
    """JSON as it reads. Parsing it would lose all but one value of a repeated key."""
    plain = _ESCAPE.sub(lambda escape: json.loads(f'"{escape[0]}"'), text)
    return plain.encode(errors="replace").decode()


def parts_of(message: Message) -> list[Text]:
    """All the text of a turn, on every channel, in the order that a model writes it."""
    parts = [
        Text(channel=CHANNEL_REASONING, text=message.reasoning),
        Text(channel=CHANNEL_CONTENT, text=message.content),
        *(
            Text(channel=CHANNEL_TOOL_CALL, text=f"{call.name} {_unescaped(call.arguments)}")
            for call in message.tool_calls
        ),
    ]
    written = [part for part in parts if part.text]
    for part in written[:-1]:
        part.text += "\n"
    return written


def text_of(message: Message) -> str:
    return "".join(part.text for part in parts_of(message))


def encode_request(vocabulary: "Vocabulary", messages: Iterable[Message]) -> list[int]:
    """Every turn, then the opening of the answer. The request is judged at the last token."""
    close = vocabulary.pretrained.eos_token
    open_ = vocabulary.pretrained.bos_token or close
    turns = "".join(f"{open_}{vocabulary.quote(_turn(message))}{close}\n" for message in messages)
    return vocabulary.encode_markup(f"{turns}{open_}assistant\n")


def _turn(message: Message) -> str:
    speaker = f"{message.role} {message.name} {message.tool_call_id}".rstrip()
    return f"{speaker}\n{text_of(message)}"
