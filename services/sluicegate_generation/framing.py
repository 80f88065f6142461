"""The engine's progress as frames: each token paired with the score that arrives a step later."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence

import torch
from torch import Tensor

from sluicegate.errors import StageError
from sluicegate.models.engine import Job, Progress
from sluicegate.models.sampling import Odds
from sluicegate.models.tap import Readings
from sluicegate.runtime.stages import set_scores
from sluicegate.v1.exchange_pb2 import CHANNEL_CONTENT, Channel
from sluicegate.v1.frames_pb2 import (
    FINISH_REASON_LENGTH,
    FINISH_REASON_STOP,
    End,
    Frame,
    Logprob,
    Markup,
    Start,
    Token,
    Tokens,
)
from sluicegate_generation.logprobs import FLOOR, Logprobs
from sluicegate_generation.text import Detokenizer

_FRAME_BYTES = 2**20
"""A frame holds about this much of activations at most."""

_Reading = list[float] | bytes
"""One position's request scores and then its response scores, or else its activations."""


def _readings(tapped: Readings | None) -> list[_Reading]:
    if not isinstance(tapped, Tensor):
        return [*(tapped or ())]
    return [row.tobytes() for row in tapped.view(torch.uint8).numpy()]


class Framer:
    def __init__(
        self,
        job: Job,
        policies: Sequence[str],
        text: Detokenizer,
        finished: Iterable[tuple[int, Channel]] | None,
        markup: Markup | None,
    ) -> None:
        self._job = job
        self._policies = policies
        self._text = text
        self._generated = finished is None
        self._unscored: deque[tuple[int, Channel, Odds | None]] = deque(
            (token, channel, None) for token, channel in finished or ()
        )
        self._markup = markup
        self._logprobs = None if job.sampler.alternatives is None else Logprobs()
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
                self._unscored.append((step.token, CHANNEL_CONTENT, step.odds))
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
        job = self._job
        start = Start(
            prompt_tokens=job.prompt_tokens, cached_tokens=job.cached_tokens, markup=self._markup
        )
        self._attach(start, row)
        return Frame(start=start)

    def _add_token(self, row: _Reading) -> None:
        token, channel, odds = self._unscored.popleft()
        self._ready.append(own := Token(text=self._text.add(token), channel=channel))
        self._attach(own, row)
        if self._logprobs and odds:
            others = [
                Logprob(token=self._text.alone(t), logprob=max(p, FLOOR)) for t, p in odds.others
            ]
            chosen = max(odds.chosen, FLOOR)
            self._logprobs.add(Logprob(token=self._text.piece, logprob=chosen, alternatives=others))
            own.logprobs.extend(self._logprobs.within(own.text))

    def _attach(self, position: Start | Token, row: _Reading) -> None:
        if isinstance(row, bytes):
            position.activations = row
        elif row:
            set_scores(position, self._policies, row)

    def _end(self) -> None:
        self.ended = True
        if (constraint := self._job.sampler.constraint) and constraint.failed:
            raise StageError("The schema took too much work to keep.")
        if self._ready:
            last, rest = self._ready[-1], self._text.flush()
            last.text, last.last = last.text + rest, True
            last.logprobs.extend(self._logprobs.within(rest) if self._logprobs else ())
