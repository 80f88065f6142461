"""One answer's frames as they arrive, checked against the stream's contract."""

from collections.abc import Iterator
from itertools import groupby

from sluicegate.errors import StageError
from sluicegate.v1.frames_pb2 import (
    End,
    Finish,
    FinishReason,
    Frame,
    Release,
    Start,
    Text,
    Token,
    Tokens,
)


class Answer:
    def __init__(self) -> None:
        self.start: Start | None = None
        self.tokens: list[Token] = []
        self.end: End | None = None

    def add(self, frame: Frame) -> None:
        body = frame.WhichOneof("body")
        if frame.choice != 0:
            raise StageError("A frame came for a choice that was not asked for.")
        if body == "start" and self.start is None:
            self.start = frame.start
        elif body == "tokens" and self.start and frame.tokens.offset == len(self.tokens):
            self.tokens += frame.tokens.tokens
        elif body == "end" and self.start:
            self.end = frame.end
        else:
            raise StageError("A frame was lost, repeated or out of order.")

    def frames(self, bundle_digest: str) -> list[Frame]:
        """A whole answer, to be heard again."""
        return [
            Frame(bundle_digest=bundle_digest, start=self.start),
            Frame(bundle_digest=bundle_digest, tokens=Tokens(tokens=self.tokens)),
            Frame(bundle_digest=bundle_digest, end=self.end),
        ]

    @property
    def whole(self) -> str:
        return "".join(token.text for token in self.tokens)

    def releases(self, after: int, through: int) -> Iterator[Release]:
        """The text between two positions, in one piece for each run on a channel."""
        for channel, run in groupby(self.tokens[after:through], lambda token: token.channel):
            tokens = list(run)
            text, logprobs = (
                "".join(t.text for t in tokens),
                [p for t in tokens for p in t.logprobs],
            )
            if text or logprobs:
                yield Release(text=Text(channel=channel, text=text), logprobs=logprobs)

    def finish(self, reason: FinishReason) -> Finish:
        start, usage = self.start or Start(), (self.end or End()).usage
        return Finish(
            reason=reason,
            prompt_tokens=usage.prompt_tokens or start.prompt_tokens,
            cached_tokens=usage.cached_tokens or start.cached_tokens,
            completion_tokens=usage.completion_tokens or len(self.tokens),
        )
