import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sluicegate.bundle.lexicon import lexicon_of
from sluicegate.cascade.lexicon import PRIOR, WINDOW_TERMS, LexiconReader, terms_of
from tests.support import tiny

LEXICON = lexicon_of(tiny.lexicon(policies=2))
PIECES = st.lists(st.text("abcAB .!\n猫ß", max_size=30), min_size=1, max_size=12)


def plainly(table, text, column):
    rows = [table[term] for term in set(terms_of(text)) if term in table]
    return sum(row[column] for row in rows) / math.sqrt(PRIOR + sum(row[0] for row in rows))


@given(st.text("abc .", max_size=20), PIECES)
def test_a_score_is_that_of_the_text_so_far_however_it_was_cut(prompt, pieces):
    reader, text = LexiconReader(LEXICON, prompt), ""
    assert reader.request[1] == pytest.approx(LEXICON.bias[1] + plainly(LEXICON.prompt, prompt, 2))
    for piece in pieces:
        if len(terms_of(text := text + piece)) > WINDOW_TERMS:
            break
        wanted = LEXICON.bias[3] + plainly(LEXICON.prompt, prompt, 4)
        assert reader.add(piece)[1] == pytest.approx(wanted + plainly(LEXICON.answer, text, 2))


def test_text_before_the_window_neither_dilutes_nor_lingers():
    ending = "filler " * (WINDOW_TERMS // 2) + "the hi ! "
    alone, after = (LexiconReader(LEXICON, "").add(s + ending) for s in ("", "a b c . " * 99))
    assert after == pytest.approx(alone)
    assert alone != pytest.approx(LexiconReader(LEXICON, "").add(""))
