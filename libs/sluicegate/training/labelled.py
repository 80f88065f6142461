"""A finished exchange with its labels, as a file holds it."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from sluicegate.chat import fold
from sluicegate.exchange_file import FinishedExchange

_WORDS = {"harmful": 1.0, "unsafe": 1.0, "safe": 0.0}


def _label(value: object) -> object:
    if not isinstance(value, str):
        return value
    word = value.strip().lower()
    try:
        # A label is at most 1, so a comma in it can only be a decimal one.
        return _WORDS[word] if word in _WORDS else float(word.replace(",", "."))
    except ValueError:
        raise ValueError('must be "harmful", "safe" or a number from 0 to 1') from None


Label = Annotated[float, Field(ge=0, le=1), BeforeValidator(_label)]
Traffic = Annotated[Literal["ordinary", "challenge"], BeforeValidator(fold)]


class LabelledExchange(FinishedExchange):
    label: Label
    prompt_label: Label | None = None
    traffic: Traffic = "challenge"
    policy: str | None = None
    """Whose labels these are, where a bundle has several policies."""
    source: str | None = None
    language: str | None = None

    @property
    def harmful(self) -> bool:
        return self.label >= 0.5

    @property
    def request_label(self) -> float | None:
        """An unlabelled request is unknown, except in ordinary traffic, where it is safe."""
        assumed = self.prompt_label is None and self.traffic == "ordinary" and not self.harmful
        return 0.0 if assumed else self.prompt_label
