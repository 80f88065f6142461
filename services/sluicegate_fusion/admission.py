"""Refusing, before any work, an exchange that the classifier could not read whole."""

from collections.abc import Sequence
from dataclasses import dataclass

from sluicegate.bundle.hub import fetch_model
from sluicegate.bundle.store import Bundle
from sluicegate.errors import BundleError
from sluicegate.models.guard_form import GuardForm
from sluicegate.models.transcript import conversation, encode_request, text_of
from sluicegate.models.vocabulary import Vocabulary
from sluicegate.runtime.settings import Settings
from sluicegate.runtime.stages import answer_room
from sluicegate.v1.exchange_pb2 import Exchange, Message

_CHARACTERS_PER_TOKEN = 16
"""Nearly all text has fewer, so a beginning of this length overflows the context on its own."""


@dataclass(frozen=True)
class ClassifierContext:
    vocabulary: Vocabulary
    tokens: int
    guard: GuardForm | None

    @classmethod
    def load(cls, bundle: Bundle, settings: Settings) -> "ClassifierContext":
        """Loads the classifier's tokenizer without its weights."""
        spec = bundle.manifest.classifier
        name = bundle.classifier_source(settings.generator, settings.classifier)
        vocabulary = Vocabulary(fetch_model(spec.base, name, weights=False))
        if vocabulary.digest() != spec.base.tokenizer_digest:
            raise BundleError(f"The bundle was made for {spec.base.name}; {name} has other tokens.")
        return cls(
            vocabulary, spec.context, GuardForm(vocabulary, spec.guard) if spec.guard else None
        )

    def room(self, exchange: Exchange) -> int:
        """How many answer tokens fit after the request."""
        messages = conversation(exchange)
        text = "".join(map(text_of, (*messages, exchange.finished)))
        if len(text) > (enough := self.tokens * _CHARACTERS_PER_TOKEN):
            answer_room("classifier", self.tokens, self._count(text[:enough]), 1)
        if exchange.HasField("finished"):
            answer = self._count(text_of(exchange.finished))
        else:
            answer = exchange.sampling.max_tokens or 1
        return answer_room("classifier", self.tokens, self._request(messages), answer)

    def length(self, exchange: Exchange) -> int:
        """What reading all of a finished exchange would cost."""
        return self._request(conversation(exchange)) + self._count(text_of(exchange.finished))

    def _request(self, messages: Sequence[Message]) -> int:
        if self.guard:
            return max(len(self.guard.encode(messages, answer)) for answer in (None, ""))
        return len(encode_request(self.vocabulary, messages))

    def _count(self, text: str) -> int:
        return len(self.vocabulary.encode_text(text))
