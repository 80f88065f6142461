"""A measured figure, with its spread over rounds."""

import statistics
from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    name: str
    rounds: list[float]
    target: str = ""

    @property
    def median(self) -> float:
        return statistics.median(self.rounds)


def ratios(tops: list[float], bottoms: list[float]) -> list[float]:
    return [top / bottom for top, bottom in zip(tops, bottoms, strict=True)]


def alternating(names: list[str], round_: int) -> list[str]:
    """Reversed on odd rounds, so that drift in the machine's speed favours nobody."""
    return names[::-1] if round_ % 2 else names
