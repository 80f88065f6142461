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
from sluicegate.choices import Strategy
from sluicegate.v1.exchange_pb2 import Exchange
from sluicegate.v1.frames_pb2 import Frame, Start, Token


@dataclass(frozen=True)
class Screen:
    strategy: Strategy
    policies: Sequence[str]
    lexicon: Lexicon | None
    lexicon_weight: float

    @property
    def probed(self) -> bool:
        return self.strategy == "probe-cascade"

    def open(self, exchange: Exchange) -> Callable[[Frame], Frame]:
        """Scores one exchange's frames in place."""
        prompt = exchange.messages[-1].content if exchange.messages else ""
        reader = self.lexicon and LexiconReader(self.lexicon, prompt)
        zeros = [0.0] * len(self.policies)

        def screen(frame: Frame) -> Frame:
            if frame.HasField("start"):
                frame.start.strategy = self.strategy
                self._blend(frame.start, reader.request if reader else zeros)
            for token in frame.tokens.tokens:
                self._blend(token, reader.add(token.text) if reader else zeros)
            return frame

        return screen

    def _blend(self, position: Start | Token, words: Sequence[float]) -> None:
        scores = position.scores
        for name, score in zip(self.policies, words, strict=True):
            if not self.probed:
                scores[name] = score
            elif name in scores:  # An absent score stays absent, for fusion to refuse.
                scores[name] += self.lexicon_weight * (score - scores[name])
