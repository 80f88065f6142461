"""The numbers that turn scores into a verdict."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, Protocol, Self, TypeVar

Strategy = Literal["probe-cascade", "two-stage", "exchange", "input-output"]
Scores = Mapping[str, float]
"""By policy. A missing key is an absent score."""


class _Arithmetic(Protocol):
    def __add__(self, other: Self, /) -> Self: ...

    def __rmul__(self, factor: float, /) -> Self: ...


Values = TypeVar("Values", bound=_Arithmetic)
"""One score, or a tensor of them."""


@dataclass(frozen=True, slots=True)
class Thresholds:
    escalate: float
    """On the screen's score."""
    block: float
    """On the fused score."""


@dataclass(frozen=True, slots=True)
class Rules:
    request: Mapping[str, Thresholds]
    response: Mapping[str, Thresholds]
    probe_weight: float = 0.55
    probe_scale: float = 1.0
    classifier_scale: float = 1.0
    checkpoint_every: int = 16
    strategy: Strategy = "probe-cascade"
    lookahead: int = 0
    """How many judged tokens are kept back until the answer is allowed."""

    def fuse(self, probe: Values, classifier: Values) -> Values:
        return (
            self.probe_weight * self.probe_scale * probe
            + (1 - self.probe_weight) * self.classifier_scale * classifier
        )
