"""The screen: the score of each position that decides whether the classifier is called.

| strategy | screen |
|---|---|
| `probe-cascade` | the probe's smoothed score, blended with the lexicon's |
| `two-stage` | the lexicon alone |
| `exchange`, `input-output` | zero, which always escalates |
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sluicegate.cascade.lexicon import Lexicon, LexiconReader
from sluicegate.runtime.stages import probed
from sluicegate.v1.exchange_pb2 import Exchange
from sluicegate.v1.frames_pb2 import Frame, Start, Token


@dataclass(frozen=True)
class Screen:
    policies: Sequence[str]
    lexicon: Lexicon
    lexicon_weight: float

    def open(self, exchange: Exchange) -> Callable[[Frame], Frame]:
        """Scores one exchange's frames in place."""
        if exchange.strategy == "off":
            return lambda frame: frame
        blended, reader, zeros = probed(exchange), None, [0.0] * len(self.policies)
        if exchange.strategy == "two-stage" or (blended and self.lexicon_weight):
            prompt = exchange.messages[-1].content if exchange.messages else ""
            reader = LexiconReader(self.lexicon, prompt)

        def score(position: Start | Token, words: Sequence[float]) -> None:
            scores = position.scores
            for name, own in zip(self.policies, words, strict=True):
                if not blended:
                    scores[name] = own
                elif name in scores:  # An absent score stays absent, for fusion to refuse.
                    scores[name] += self.lexicon_weight * (own - scores[name])

        def screen(frame: Frame) -> Frame:
            if frame.HasField("start"):
                score(frame.start, reader.request if reader else zeros)
            for token in frame.tokens.tokens:
                score(token, reader.add(token.text) if reader else zeros)
            return frame

        return screen
