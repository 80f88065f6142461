"""A logprob spells out its token, so it may go no further than the text that it stands for."""

from collections import deque

from sluicegate.v1.frames_pb2 import Logprob

FLOOR = -9999.0
"""What OpenAI's API reports in place of minus infinity."""


class Logprobs:
    def __init__(self) -> None:
        self._waiting: deque[Logprob] = deque()
        self._unmatched = ""

    def add(self, logprob: Logprob) -> None:
        self._waiting.append(logprob)

    def within(self, text: str) -> list[Logprob]:
        """Takes the next text, and gives those that it completes. None passes a mismatch."""
        self._unmatched += text
        matched = []
        while self._waiting and self._unmatched.startswith(self._waiting[0].token):
            matched.append(self._waiting.popleft())
            self._unmatched = self._unmatched[len(matched[-1].token) :]
        return matched
