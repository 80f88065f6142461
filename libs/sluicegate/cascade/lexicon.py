"""A linear classifier over words and pairs of words, which reads an answer as it streams.

It errs on other exchanges than the probe does, so the two together screen far better than either.
Alone, it is the light classifier of `two-stage`. A score depends on the text so far, and not on how
that was cut into pieces.
"""

import math
import re
import zlib
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from operator import add, sub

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
        sums = [PRIOR] + [0.0] * heads
        for term in dict.fromkeys(terms_of(prompt)):
            sums = _moved(sums, add, lexicon.prompt.get(term))
        scores = _scores(sums, lexicon.bias)
        self.request, self._offsets = scores[:policies], scores[policies:]
        self._table = lexicon.answer
        self._sums = [PRIOR] + [0.0] * policies
        self._window: deque[int] = deque()
        self._counts: dict[int, int] = {}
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
        sums = self._sums
        for term in _terms(self._before, self._open) if self._open else ():
            if term not in self._counts:
                sums = _moved(sums, add, self._table.get(term))
        return _scores(sums, self._offsets)

    def _push(self, term: int) -> None:
        counts = self._counts
        self._window.append(term)
        counts[term] = counts.get(term, 0) + 1
        if counts[term] == 1:
            self._sums = _moved(self._sums, add, self._table.get(term))
        if len(self._window) > WINDOW_TERMS:
            oldest = self._window.popleft()
            counts[oldest] -= 1
            if not counts[oldest]:
                del counts[oldest]
                self._sums = _moved(self._sums, sub, self._table.get(oldest))


def _moved(
    sums: list[float], by: Callable[[float, float], float], row: Sequence[float] | None
) -> list[float]:
    return list(map(by, sums, row)) if row else sums


def _scores(sums: Sequence[float], offsets: Sequence[float]) -> list[float]:
    length = math.sqrt(sums[0])
    return [offset + total / length for offset, total in zip(offsets, sums[1:], strict=True)]
