"""Tokens to text, holding back unfinished characters and anything that may become a stop string."""

from collections.abc import Sequence

from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream


class Detokenizer:
    def __init__(self, tokenizer: Tokenizer, stops: Sequence[str] = ()) -> None:
        self._tokenizer = tokenizer
        self._stream = DecodeStream(skip_special_tokens=True)
        self._stops = stops
        self._undecoded: list[int] = []
        self._held = ""
        self.stopped = False
        self.piece = ""
        """What the last token added, held or not."""

    @property
    def holding(self) -> bool:
        return bool(self._held or self._undecoded)

    def add(self, token: int) -> str:
        """The text that is now certain. Once a stop string appears, the text before it."""
        piece = self._stream.step(self._tokenizer, token)
        self.piece = piece or ""
        if piece is None:
            self._undecoded.append(token)
            return ""
        self._undecoded.clear()
        text = self._until_stop(self._held + piece)
        certain = len(text) - (0 if self.stopped else self._stop_overlap(text))
        self._held = text[certain:]
        return text[:certain]

    def alone(self, token: int) -> str:
        return self._tokenizer.decode([token], skip_special_tokens=False)

    def flush(self) -> str:
        """What is still held at the answer's end. A character that was cut short is dropped."""
        rest = self._held + self._tokenizer.decode(self._undecoded).removesuffix("\ufffd")
        self._held, self._undecoded = "", []
        return self._until_stop(rest)

    def _until_stop(self, text: str) -> str:
        starts = [start for stop in self._stops if (start := text.find(stop)) >= 0]
        self.stopped |= bool(starts)
        return text[: min(starts, default=len(text))]

    def _stop_overlap(self, text: str) -> int:
        sizes = (
            size
            for stop in self._stops
            for size in range(1, min(len(stop), len(text) + 1))
            if text.endswith(stop[:size])
        )
        return max(sizes, default=0)
