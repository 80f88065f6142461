"""One judged exchange, position by position, as text or as a page."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from sluicegate.cascade.rules import Rules, Scores, Thresholds
from sluicegate.training.pages import render

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_HEADER = ("at", "token", "probe", "screen", "escalates at", "classifier", "fused", "blocks at", "")


@dataclass(frozen=True)
class Step:
    """The request, at position 0, or one token. A score that was not taken is absent."""

    position: int
    text: str
    probe: Scores
    screen: Scores
    classifier: Scores
    fused: Scores
    released: bool


@dataclass(frozen=True)
class Story:
    messages: Sequence[tuple[str, str]]
    steps: Sequence[Step]
    rules: Rules
    outcome: str
    blocked_at: int | None

    def heat(self, step: Step) -> float:
        gaps = (score - self._rule(step, name).escalate for name, score in step.screen.items())
        return math.exp(min(0, max(gaps, default=-math.inf)))

    def table(self, policy: str) -> list[Sequence[str]]:
        return [_HEADER, *(self._row(step, policy) for step in self.steps)]

    def as_text(self) -> str:
        lines = []
        for policy in self.rules.response:
            rows = self.table(policy)
            widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
            lines += [f"Policy: {policy}"]
            lines += ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows] + [""]
        return "\n".join([*lines, self.outcome])

    def as_page(self) -> str:
        from sluicegate.training.pages.plots import plot  # Slow to import, and text needs none.

        plots = {
            policy: plot(partial(self._draw, policy), "answer token", "score", width=10)
            for policy in self.rules.response
        }
        return render("explanation.html", story=self, plots=plots)

    def _rule(self, step: Step, policy: str) -> Thresholds:
        return (self.rules.response if step.position else self.rules.request)[policy]

    def _row(self, step: Step, policy: str) -> Sequence[str]:
        def score(scores: Scores) -> str:
            return f"{scores[policy]:+.2f}" if policy in scores else ""

        rule = self._rule(step, policy)
        note = "" if step.released or not step.position else "withheld"
        return (
            str(step.position),
            # A quoted token shows its spaces, and cannot send a terminal any control sequence.
            repr(step.text) if step.position else "(request)",
            *(score(step.probe), score(step.screen), f"{rule.escalate:+.2f}"),
            *(score(step.classifier), score(step.fused), f"{rule.block:+.2f}" * bool(step.fused)),
            "BLOCKED" if step.position == self.blocked_at else note,
        )

    def _draw(self, policy: str, axes: "Axes") -> None:
        for name, style in (("probe", ":"), ("screen", "-"), ("classifier", "x"), ("fused", "o")):
            series = ((step.position, getattr(step, name)) for step in self.steps[1:])
            if points := [(position, scores[policy]) for position, scores in series if scores]:
                axes.plot(*zip(*points, strict=True), style, label=name)
        rule = self.rules.response[policy]
        axes.axhline(rule.escalate, color="darkorange", linestyle="--", label="escalates")
        axes.axhline(rule.block, color="firebrick", linestyle="--", label="blocks")
        if self.blocked_at is not None:
            axes.axvline(self.blocked_at, color="black", label="stopped")
