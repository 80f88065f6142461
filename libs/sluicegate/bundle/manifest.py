"""The manifest: everything in a bundle that is not a tensor or a policy's text."""

from collections.abc import Mapping
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from sluicegate.cascade.rules import Rules, Thresholds
from sluicegate.choices import Dtype, Guard, Strategy

FORMAT_VERSION = 1

Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[int, Field(gt=0)]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class ModelIdentity(Record):
    """Where a model comes from, and digests that tell whether a copy is the same model."""

    name: str
    revision: str | None
    weights_digest: str
    tokenizer_digest: str

    @property
    def digests(self) -> tuple[str, str]:
        return self.weights_digest, self.tokenizer_digest


class ClassifierSpec(Record):
    base: ModelIdentity
    layers: Positive
    context: Positive
    window: Positive
    """Of the moving average over its logits."""
    guard: Guard | None = None
    """A stock guard model is used whole, with no adapter and no average."""


class PolicySpec(Record):
    name: Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9_-]*$")]
    probe_baseline: float
    """The probe's mean score on ordinary answers, which smoothing starts from."""


class FusionSpec(Record):
    lexicon_weight: Share = 0.4
    """The lexicon's share of the screen under `probe-cascade`. The probe has the rest."""
    probe_weight: Share = 0.55
    """The screen's share of the fused score. The classifier has the rest."""
    probe_scale: Annotated[float, Field(gt=0)] = 1.0
    classifier_scale: Annotated[float, Field(gt=0)] = 1.0


class Budgets(Record):
    """The shares of ordinary traffic that may be escalated and refused."""

    escalation: Share
    refusal: Share


class KnownAnswer(Record):
    """The request scores of a fixed greeting, which a model on Triton must reproduce."""

    probe: dict[str, float]
    """Empty under a strategy that reads no activations."""
    classifier: dict[str, float]


class Calibration(Record):
    dtype: Dtype
    budgets: Budgets
    exchanges: Positive
    escalated: int
    refused: int
    escalation_interval: tuple[Share, Share]
    refusal_interval: tuple[Share, Share]
    """At 95%, for new traffic of the same kind."""
    request: dict[str, Thresholds]
    response: dict[str, Thresholds]
    known_answer: KnownAnswer | None = None


class Manifest(Record):
    format_version: int = FORMAT_VERSION
    name: str
    generator: ModelIdentity
    classifier: ClassifierSpec
    policies: Annotated[tuple[PolicySpec, ...], Field(min_length=1)]
    window: Positive = 16
    checkpoint_every: Positive = 16
    fusion: FusionSpec = FusionSpec()
    calibrations: dict[Strategy, Calibration] = {}
    moderation: Calibration | None = None
    """For texts that come alone, under `two-stage`. They score lower than whole exchanges do."""
    files: dict[str, str] = {}
    """The SHA-256 of each file, by its path in the bundle."""
    digest: str = ""
    """The SHA-256 of every other field. It names the bundle in frames and decisions."""

    def rules(
        self,
        strategy: Strategy,
        request: Mapping[str, Thresholds],
        response: Mapping[str, Thresholds],
        lookahead: int = 0,
    ) -> Rules:
        """Under every strategy but `probe-cascade`, the classifier decides alone."""
        return Rules(
            request,
            response,
            self.fusion.probe_weight if strategy == "probe-cascade" else 0,
            self.fusion.probe_scale,
            self.fusion.classifier_scale,
            self.checkpoint_every,
            strategy,
            lookahead,
        )
