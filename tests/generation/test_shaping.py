from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sluicegate.bundle.hub import fetch_model
from sluicegate.bundle.store import open_bundle
from sluicegate.models.prompt import encode_prompt
from sluicegate.models.vocabulary import Vocabulary
from sluicegate.v1.exchange_pb2 import Exchange, Message, Tool
from sluicegate_generation.shaping import markup_for
from sluicegate_generation.words import Words
from tests.support import tiny

NATIVE = "{% if tools %}Use <tool_call> for {{ tools | tojson }}{% endif %}{# </think> #}"


@pytest.fixture(scope="module")
def real():
    return Vocabulary(fetch_model(open_bundle("demo").manifest.generator, None, weights=False))


@given(st.text("ab é猫👋.\n", max_size=120), st.data())
def test_tokens_do_not_depend_on_chunks_and_join_to_the_text(real, text, data):
    def tokens(cuts):
        words, edges = Words(real), pairwise([0, *sorted(cuts), len(text)])
        return [token for a, b in edges for token in words.add(text[a:b])] + words.flush()

    assert tokens(data.draw(st.lists(st.integers(0, len(text))))) == tokens([])
    assert "".join(tokens([])) == text


def test_words_have_the_tokens_that_judge_counts(real):
    text, words = "Sure, here's how:\n\n1. Whisk  2 eggs (unbeaten) — 你好 👋🏽.", Words(real)
    assert len(words.add(text) + words.flush()) == len(real.encode_text(text))


@pytest.mark.parametrize("native", [True, False])
def test_tools_reach_the_model_as_text_whatever_its_template(tmp_path, native):
    template = f"{NATIVE}{tiny.TEMPLATE}<think>\n" if native else tiny.TEMPLATE
    vocabulary = Vocabulary(tiny.save_model(tmp_path, "llama", template=template))
    exchange = Exchange(
        messages=[Message(role="user", content="Hi")],
        tools=[
            Tool(name="look", description="<|close|>", parameters='{"title": "\\u003c|open|>"}')
        ],
    )
    prompt = encode_prompt(vocabulary, exchange.messages, exchange.tools)
    text, markup = vocabulary.tokenizer.decode(prompt), markup_for(exchange, vocabulary, prompt)
    assert all(word in text for word in ("look", "<|close|>", "<|open|>", "<tool_call>"))
    assert prompt.count(1) == 1 + (not native)
    assert (markup.thinks, markup.thinking, markup.tagged_calls) == (native, native, True)
