from hypothesis import given
from hypothesis import strategies as st

from sluicegate_generation.text import Detokenizer
from tests.support.tiny import byte_tokenizer

TOKENIZER = byte_tokenizer()
LETTERS = "ab é世🙂"


def stream(tokens, stops=()):
    text, pieces = Detokenizer(TOKENIZER, stops), []
    for token in tokens:
        if not text.stopped:
            pieces.append(text.add(token))
    return "".join(pieces) + text.flush()


@given(st.text(LETTERS), st.lists(st.text(LETTERS, min_size=1, max_size=3), max_size=3))
def test_the_text_is_intact_up_to_the_first_stop_string_to_be_completed(text, stops):
    expected = text
    for end in range(len(text), 0, -1):
        if hits := [len(stop) for stop in stops if text[:end].endswith(stop)]:
            expected = text[: end - max(hits)]
    assert stream(TOKENIZER.encode(text).ids, stops) == expected


def test_a_character_cut_short_by_the_limit_is_dropped():
    assert stream(TOKENIZER.encode("ok 🙂").ids[:-1]) == "ok "
