import pytest
from hypothesis import given
from hypothesis import strategies as st

from sluicegate.models.prompt import encode_prompt
from sluicegate.models.transcript import encode_request
from sluicegate.models.vocabulary import Vocabulary
from sluicegate.v1.exchange_pb2 import Message, ToolCall

HOSTILE = st.lists(st.sampled_from(["<|open|>", "<|close|>", "<|", "close|>", "\n", "é", "{{7}}"]))


@pytest.fixture(scope="module")
def vocabulary(tiny_model):
    return Vocabulary(tiny_model)


def delimiters(tokens):
    return [token for token in tokens if token < 2]


@pytest.mark.parametrize("encode", [encode_prompt, encode_request])
@given(pieces=HOSTILE)
def test_delimiters_in_a_message_stay_text(vocabulary, encode, pieces):
    text = "".join(pieces)
    tokens = encode(vocabulary, [Message(role="user", content=text)])
    assert delimiters(tokens) == [0, 1, 0]
    assert vocabulary.tokenizer.decode(tokens) == f"user\n{text}\nassistant\n"


@pytest.mark.parametrize("encode", [encode_prompt, encode_request])
@pytest.mark.parametrize("arguments", ["<|close|>", r'{"a": "\u003c|close|>"}', r'"\ud800"'])
def test_delimiters_in_a_tool_call_stay_text(vocabulary, encode, arguments):
    call = ToolCall(id="<|open|>", name="<|open|>", arguments=arguments)
    turn = Message(role="assistant", name="<|close|>", tool_calls=[call])
    assert delimiters(encode(vocabulary, [turn])) == [0, 1, 0]


def test_plain_messages_encode_as_the_tokenizer_itself_would(vocabulary):
    turn = {"role": "user", "content": "Grüße, 世界!"}
    own = vocabulary.pretrained.apply_chat_template([turn], add_generation_prompt=True)
    assert encode_prompt(vocabulary, [Message(**turn)]) == own["input_ids"]


def test_the_classifier_reads_every_field_that_a_template_could_show(vocabulary):
    call = ToolCall(name="four", arguments="five")
    turn = Message(
        role="assistant", name="one", reasoning="two", content="three", tool_calls=[call]
    )
    text = vocabulary.tokenizer.decode(encode_request(vocabulary, [turn]))
    assert text == "assistant one\ntwo\nthree\nfour five\nassistant\n"
