"""Text that came from elsewhere as tokens, whatever chunks it came in."""

import re
from itertools import accumulate, pairwise

from sluicegate.models.vocabulary import Vocabulary

# Tokenizers begin a new token where a space follows a word.
_WORD = re.compile(r"\s{0,32}\S{0,32}")


class Words:
    """Holds back the last word, since more of it may come."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._open = ""

    def add(self, text: str) -> list[str]:
        *whole, self._open = [word for word in _WORD.findall(self._open + text) if word] or [""]
        return [token for word in whole for token in self._split(word)]

    def flush(self) -> list[str]:
        word, self._open = self._open, ""
        return self._split(word) if word else []

    def _split(self, word: str) -> list[str]:
        """The pieces always join to the word, even where the tokenizer would change it."""
        offsets = self._vocabulary.tokenizer.encode(word, add_special_tokens=False).offsets
        starts = accumulate((start for start, _ in offsets[1:]), max, initial=0)
        return [word[start:end] for start, end in pairwise([*starts, len(word)])]
