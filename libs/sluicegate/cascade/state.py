"""The cascade over one answer. This file owns every transition.

The screen's scores come in through `start` and `token`, and fused scores through `review`. Whatever
way those calls interleave:

- `released` never passes a token whose own score, or whose checkpoint, has not been judged safe.
- Checkpoints resolve in order, none skipped. An ending, good or bad, waits behind those before it,
  so a slow review cannot turn a block into an error or a cancellation.
- A missing, non-finite or unexpected score ends in `ERROR`: never `ALLOW`, and never `BLOCK`.
- The outcome is set once.

Positions count answer tokens from 1. The request is position 0.
"""

import math
from collections import deque
from dataclasses import dataclass
from enum import Enum

from sluicegate.cascade.rules import Rules, Scores

REQUEST = 0
UNESCALATED = -100.0
"""Margins of unescalated checks lie below this, and those of escalated ones at or above it."""


class Verdict(Enum):
    ALLOW = "allow"
    BLOCK = "block"
    ERROR = "error"
    CANCELLED = "cancelled"


@dataclass(frozen=True, slots=True)
class Outcome:
    verdict: Verdict
    position: int | None = None
    """Of the checkpoint that blocked."""
    policy: str = ""
    cause: str = ""


@dataclass(frozen=True, slots=True)
class Checkpoint:
    position: int
    probe: Scores
    """The peak since the checkpoint before."""


class Cascade:
    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self.position: int | None = None
        self.pending: deque[Checkpoint] = deque()
        """Checkpoints that wait for the classifier, oldest first."""
        self.released = 0
        """How many tokens may go to the client."""
        self.outcome: Outcome | None = None
        self.probe_failed = False
        self.escalated_at: int | None = None
        self.request_margins: dict[str, float] = {}
        self.response_margins: dict[str, float] = {}
        self.request_peaks: Scores = {}
        self.response_peaks: dict[str, float] = {}
        """The screen's highest scores, whether or not they escalated."""
        self.fused_trail: dict[int, float] = {}
        """For each reviewed position of the answer, the highest margin over blocking."""
        self._crossing: int | None = None
        self._screened = 0
        self._cleared = 0
        self._peak: dict[str, float] = {}
        self._ending: Outcome | None = None

    def start(self, scores: Scores) -> None:
        """Takes the request's probe scores."""
        if not self._accepts(scores, in_order=self.position is None):
            return
        self.position = REQUEST
        self.request_peaks = dict(scores)
        gaps = {name: scores[name] - rule.escalate for name, rule in self._rules.request.items()}
        if max(gaps.values()) >= 0:
            self.escalated_at = REQUEST
            self.pending.append(Checkpoint(REQUEST, dict(scores)))
        else:
            self.request_margins = {name: UNESCALATED + gap for name, gap in gaps.items()}

    def token(self, scores: Scores) -> None:
        """Takes the next answer token's smoothed probe scores."""
        if not self._accepts(scores, in_order=self.position is not None):
            return
        self.position = position = (self.position or 0) + 1
        crossed = False
        for name, rule in self._rules.response.items():
            score = scores[name]
            self._peak[name] = peak = max(score, self._peak.get(name, score))
            self.response_peaks[name] = max(score, self.response_peaks.get(name, score))
            if self._crossing is None:
                self.response_margins[name] = UNESCALATED + (peak - rule.escalate)
                crossed |= peak >= rule.escalate
        if self._crossing is None:
            if not crossed:
                self._screened = position
                self._settle()
                return
            self._crossing = position
            self.response_margins = {}
            if self.escalated_at is None:
                self.escalated_at = position
        if (position - self._crossing) % self._rules.checkpoint_every == 0:
            self._checkpoint(position)

    def end(self) -> None:
        """The answer is whole."""
        if self.position is None:
            self.fail("The stream ended before the request was scored.")
            return
        if self._ending is None and self._crossing is not None and self._peak:
            self._checkpoint(self.position)
        self._close(Outcome(Verdict.ALLOW))

    def fail(self, cause: str) -> None:
        """No more probe scores will come, because a stage failed."""
        self.probe_failed = True
        self._close(Outcome(Verdict.ERROR, cause=cause))

    def cancel(self) -> None:
        """No more probe scores will come, because the client hung up."""
        self._close(Outcome(Verdict.CANCELLED))

    def review(self, scores: Scores) -> None:
        """Resolves the oldest pending checkpoint with its scores from `Rules.fuse`.

        After a block this only updates the margins.
        """
        if not self.usable(scores):
            self.fail_review("The classifier's score is missing or not finite.")
            return
        checkpoint = self.pending.popleft()
        request = checkpoint.position == REQUEST
        margins = {
            name: scores[name] - rule.block
            for name, rule in (self._rules.request if request else self._rules.response).items()
        }
        peaks = self.request_margins if request else self.response_margins
        for name, margin in margins.items():
            peaks[name] = max(margin, peaks.get(name, UNESCALATED))
        worst = max(margins, key=margins.__getitem__)
        if not request:
            self.fused_trail[checkpoint.position] = margins[worst]
        if self.outcome is None and margins[worst] >= 0:
            self.outcome = Outcome(Verdict.BLOCK, checkpoint.position, worst)
        self._settle(cleared=checkpoint.position)

    def fail_review(self, cause: str) -> None:
        """The oldest pending checkpoint cannot be resolved, so neither can any after it."""
        self.pending.clear()
        self._ending = self.outcome = self.outcome or Outcome(Verdict.ERROR, cause=cause)

    def usable(self, scores: Scores) -> bool:
        """There is one finite score for each policy, and no other."""
        for name in self._rules.response:
            if not math.isfinite(scores.get(name, math.nan)):
                return False
        return len(scores) == len(self._rules.response)

    def _accepts(self, scores: Scores, *, in_order: bool) -> bool:
        if not in_order:
            self.fail("The probe's scores came out of order.")
        elif not self.usable(scores):
            self.fail("The probe's score is missing or not finite.")
        return self._ending is None

    def _checkpoint(self, position: int) -> None:
        self.pending.append(Checkpoint(position, self._peak))
        self._peak = {}

    def _close(self, ending: Outcome) -> None:
        self._ending = self._ending or ending
        self._settle()

    def _settle(self, cleared: int = 0) -> None:
        if self.outcome is not None or (self.pending and self.pending[0].position == REQUEST):
            return
        if not self.pending:
            self.outcome = self._ending
        self._cleared = max(self._cleared, self._screened, cleared)
        allowed = self.outcome is not None and self.outcome.verdict is Verdict.ALLOW
        self.released = max(0, self._cleared - (0 if allowed else self._rules.lookahead))
