"""Text to tokens, such that a delimiter inside someone's text stays text."""

import hashlib
import json
import re
import secrets
from pathlib import Path

from tokenizers import Tokenizer

from sluicegate.errors import ModelError


class Vocabulary:
    def __init__(self, folder: Path) -> None:
        from transformers import AutoTokenizer  # Takes seconds, which a failing start should not.

        try:
            self.pretrained = AutoTokenizer.from_pretrained(folder)
        except (OSError, ValueError) as error:
            raise ModelError(f"{folder} holds no usable tokenizer: {error}") from error
        self.tokenizer: Tokenizer = self.pretrained.backend_tokenizer
        self.tokenizer.no_truncation()
        self.tokenizer.no_padding()
        self.template = str(self.pretrained.chat_template or "")
        delimiters = [
            re.escape(token.content)
            for token in self.tokenizer.get_added_tokens_decoder().values()
            if token.special or (token.content.strip() and token.content in self.template)
        ]
        self._delimiter_start = re.compile(f"(?=(?:{'|'.join(delimiters) or '(?!)'})).")
        self._cut = secrets.token_hex(16)

    def digest(self) -> str:
        """Covers the tokens and the chat template."""
        content = json.dumps([self.template, sorted(self.tokenizer.get_vocab().items())])
        return hashlib.sha256(content.encode()).hexdigest()

    def quote(self, text: str) -> str:
        """Marks a cut inside each delimiter, so that `encode_markup` never sees one whole."""
        return self._delimiter_start.sub(rf"\g<0>{self._cut}", text)

    def encode_markup(self, markup: str) -> list[int]:
        """Encodes trusted delimiters around quoted text."""
        # The batch call releases the GIL, so a long prompt does not hold up decoding.
        pieces = self.tokenizer.encode_batch_fast(markup.split(self._cut), add_special_tokens=False)
        return [token for piece in pieces for token in piece.ids]

    def encode_text(self, text: str) -> list[int]:
        return self.encode_markup(self.quote(text))
