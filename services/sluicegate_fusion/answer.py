"""One answer's frames as they arrive, checked against the stream's contract."""

from collections.abc import Iterator
from itertools import groupby

from sluicegate.errors import StageError
from sluicegate.v1.frames_pb2 import End, Finish, FinishReason, Frame, Start, Text, Token, Tokens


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

    def text(self, after: int, through: int) -> Iterator[Text]:
        """The text between two positions, in one piece for each run on a channel."""
        for channel, run in groupby(self.tokens[after:through], lambda token: token.channel):
            if text := "".join(token.text for token in run):
                yield Text(channel=channel, text=text)

    def finish(self, reason: FinishReason) -> Finish:
        start = self.start or Start()
        return Finish(
            reason=reason,
            prompt_tokens=start.prompt_tokens,
            cached_tokens=start.cached_tokens,
            completion_tokens=len(self.tokens),
        )
