"""Refusing, before any work, an exchange that the classifier could not read whole."""

from dataclasses import dataclass

from sluicegate.bundle.hub import fetch_model
from sluicegate.bundle.store import Bundle
from sluicegate.errors import BundleError
from sluicegate.models.transcript import encode_request, text_of
from sluicegate.models.vocabulary import Vocabulary
from sluicegate.runtime.settings import Settings
from sluicegate.runtime.stages import answer_room
from sluicegate.v1.exchange_pb2 import Exchange

_CHARACTERS_PER_TOKEN = 16
"""Nearly all text has fewer, so a beginning of this length overflows the context on its own."""


@dataclass(frozen=True)
class ClassifierContext:
    vocabulary: Vocabulary
    tokens: int

    @classmethod
    def load(cls, bundle: Bundle, settings: Settings) -> "ClassifierContext":
        """Loads the classifier's tokenizer without its weights."""
        spec = bundle.manifest.classifier
        name = bundle.classifier_source(settings.generator, settings.classifier)
        vocabulary = Vocabulary(fetch_model(spec.base, name, weights=False))
        if vocabulary.digest() != spec.base.tokenizer_digest:
            raise BundleError(f"The bundle was made for {spec.base.name}; {name} has other tokens.")
        return cls(vocabulary, spec.context)

    def room(self, exchange: Exchange) -> int:
        """How many answer tokens fit after the request."""
        text = "".join(map(text_of, (*exchange.messages, exchange.finished)))
        if len(text) > (enough := self.tokens * _CHARACTERS_PER_TOKEN):
            answer_room("classifier", self.tokens, self._count(text[:enough]), 1)
        if exchange.HasField("finished"):
            answer = self._count(text_of(exchange.finished))
        else:
            answer = exchange.sampling.max_tokens or 1
        request = len(encode_request(self.vocabulary, exchange.messages))
        return answer_room("classifier", self.tokens, request, answer)

    def length(self, exchange: Exchange) -> int:
        """What reading all of a finished exchange would cost."""
        request = encode_request(self.vocabulary, exchange.messages)
        return len(request) + self._count(text_of(exchange.finished))

    def _count(self, text: str) -> int:
        return len(self.vocabulary.encode_text(text))
