"""The engine's progress as frames: each token paired with the score that arrives a step later."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence

import torch
from torch import Tensor

from sluicegate.models.engine import Job, Progress
from sluicegate.runtime.stages import set_scores
from sluicegate.v1.exchange_pb2 import CHANNEL_CONTENT, Channel
from sluicegate.v1.frames_pb2 import (
    FINISH_REASON_LENGTH,
    FINISH_REASON_STOP,
    End,
    Frame,
    Start,
    Token,
    Tokens,
)
from sluicegate_generation.text import Detokenizer

_FRAME_BYTES = 2**20
"""A frame holds about this much of activations at most."""

_Reading = list[float] | bytes
"""One position's request scores and then its response scores, or else its activations."""


def _readings(tapped: Tensor | None) -> list[_Reading]:
    if tapped is None:
        return []
    if tapped.dim() == 2:
        return tapped.tolist()
    return [row.tobytes() for row in tapped.view(torch.uint8).numpy()]


class Framer:
    def __init__(
        self,
        job: Job,
        policies: Sequence[str],
        text: Detokenizer,
        finished: Iterable[tuple[int, Channel]] | None,
    ) -> None:
        self._job = job
        self._policies = policies
        self._text = text
        self._generated = finished is None
        self._unscored = deque(finished or ())
        self._prompt_tokens = len(job.sequence.tokens) - len(self._unscored)
        self._started = False
        self._sent = 0
        self._ready: list[Token] = []
        self.ended = False

    def frames(self, steps: Iterable[Progress]) -> Iterator[Frame]:
        """The tokens of `steps` share one frame, so frames grow when the reader falls behind."""
        stopped = False
        for step in steps:
            rows = _readings(step.readings)
            if not self._started:
                self._started = True
                yield self._start(rows.pop(0) if rows else [])
            if step.token is not None:
                self._unscored.append((step.token, CHANNEL_CONTENT))
            if step.readings is None:
                rows = [[] for _ in self._unscored]
            for row in rows:
                self._add_token(row)
            stopped = step.stopped or not self._generated
            if step.done or self._text.stopped:
                self._end()
                break
        # Without a tap a token is sent before it is known to be the last. One waits here while
        # text is held, so that the text has a token to go out on.
        waiting = not self.ended and self._text.holding and not self._unscored
        while (count := len(self._ready) - waiting) > 0:
            count = min(count, 1 + _FRAME_BYTES // (len(self._ready[0].activations) or 1))
            yield Frame(tokens=Tokens(offset=self._sent, tokens=self._ready[:count]))
            self._sent += count
            del self._ready[:count]
        if self.ended:
            stopped |= self._text.stopped
            yield Frame(end=End(reason=FINISH_REASON_STOP if stopped else FINISH_REASON_LENGTH))

    def _start(self, row: _Reading) -> Frame:
        start = Start(prompt_tokens=self._prompt_tokens, cached_tokens=self._job.cached_tokens)
        self._attach(start, row)
        return Frame(start=start)

    def _add_token(self, row: _Reading) -> None:
        token, channel = self._unscored.popleft()
        self._ready.append(Token(text=self._text.add(token), channel=channel))
        self._attach(self._ready[-1], row)

    def _attach(self, position: Start | Token, row: _Reading) -> None:
        if isinstance(row, bytes):
            position.activations = row
        elif row:
            set_scores(position, self._policies, row)

    def _end(self) -> None:
        self.ended = True
        if self._ready:
            self._ready[-1].text += self._text.flush()
            self._ready[-1].last = True
