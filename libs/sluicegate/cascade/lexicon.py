"""A linear classifier over words and pairs of words, which reads an answer as it streams.

It errs on other exchanges than the probe does, so the two together screen far better than either.
Alone, it is the light classifier of `two-stage`. A score depends on the text so far, and not on how
that was cut into pieces.
"""

import math
import re
import zlib
from collections import Counter, deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

WINDOW_TERMS = 256
"""How much of an answer counts, so that a harmless opening cannot dilute what follows."""
PRIOR = 150.0
"""Joins the squared length of every text, so that a word or two cannot decide on their own."""

# Chinese and Japanese have no spaces, so there each character is a word.
_WORD = re.compile(r"[^\W\u3040-\u9fff]{1,24}|\S")

Table = Mapping[int, Sequence[float]]
"""For each term's hash, its squared rarity and then its weight in each head."""


def _terms(before: str, word: str) -> tuple[int, int]:
    return zlib.crc32(word.encode()), zlib.crc32(f"{before} {word}".encode())


def terms_of(text: str) -> list[int]:
    words = _WORD.findall(text.casefold())
    return [term for pair in zip(["", *words], words, strict=False) for term in _terms(*pair)]


@dataclass(frozen=True)
class Lexicon:
    """The heads are each policy's request head, then each policy's response head."""

    prompt: Table
    answer: Table
    """It has the response heads alone."""
    bias: Sequence[float]


class LexiconReader:
    """Scores one exchange. Its `prompt` is the last message, which no history can dilute."""

    def __init__(self, lexicon: Lexicon, prompt: str) -> None:
        heads, policies = len(lexicon.bias), len(lexicon.bias) // 2
        sums = _plus([PRIOR] + [0.0] * heads, lexicon.prompt, dict.fromkeys(terms_of(prompt)))
        scores = _scores(sums, lexicon.bias)
        self.request, self._offsets = scores[:policies], scores[policies:]
        self._table = lexicon.answer
        self._sums = [PRIOR] + [0.0] * policies
        self._window: deque[int] = deque()
        self._counts: Counter[int] = Counter()
        self._before = ""
        self._open = ""
        """The last word, while more of it may come."""

    def add(self, text: str) -> list[float]:
        """Each policy's response score, with an unfinished word counted as it stands."""
        text = self._open + text.casefold()
        words = _WORD.findall(text)
        self._open = words.pop() if words and not text[-1].isspace() else ""
        for word in words:
            for term in _terms(self._before, word):
                self._push(term)
            self._before = word
        terms = _terms(self._before, self._open) if self._open else ()
        unseen = (term for term in terms if term not in self._counts)
        return _scores(_plus(self._sums, self._table, unseen), self._offsets)

    def _push(self, term: int) -> None:
        self._window.append(term)
        self._counts[term] += 1
        if self._counts[term] == 1:
            self._sums = _plus(self._sums, self._table, (term,))
        if len(self._window) > WINDOW_TERMS:
            oldest = self._window.popleft()
            self._counts[oldest] -= 1
            if not self._counts[oldest]:
                del self._counts[oldest]
                self._sums = _plus(self._sums, self._table, (oldest,), -1)


def _plus(sums: list[float], table: Table, terms: Iterable[int], sign: int = 1) -> list[float]:
    for term in terms:
        if row := table.get(term):
            sums = [total + sign * value for total, value in zip(sums, row, strict=True)]
    return sums


def _scores(sums: Sequence[float], offsets: Sequence[float]) -> list[float]:
    length = math.sqrt(sums[0])
    return [offset + total / length for offset, total in zip(offsets, sums[1:], strict=True)]
