"""The probe's arithmetic, on a batch of frames from any streams."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sluicegate.bundle.manifest import Manifest
from sluicegate.cascade.smoothing import MovingAverage, ProbeSmoother
from sluicegate.errors import StageError
from sluicegate.runtime.stages import require_bundle, set_scores
from sluicegate.v1.frames_pb2 import Start, Token
from sluicegate.v1.models_pb2 import ProbeStep


@dataclass(frozen=True)
class Scorer:
    manifest: Manifest
    project: Callable[[Sequence[bytes]], Sequence[Sequence[float]]] | None
    """Present where activations are `full`."""

    async def __call__(self, step: ProbeStep) -> ProbeStep:
        self.score([step])
        return step

    def score(self, steps: Sequence[ProbeStep]) -> None:
        """Works in place."""
        unprojected: list[Start | Token] = []
        for frame in (step.frame for step in steps):
            require_bundle("The probe", self.manifest.digest, frame.bundle_digest)
            if self.project or frame.start.activations:
                positions: list[Start | Token] = [frame.start, *frame.tokens.tokens]
                unprojected += [position for position in positions if position.activations]
        if unprojected:
            self._project(unprojected)
        for step in steps:
            self._smooth(step)

    def _project(self, positions: Sequence[Start | Token]) -> None:
        if self.project is None:
            raise StageError("The probe got activations. Give it SLUICEGATE_ACTIVATIONS=full too.")
        policies = [policy.name for policy in self.manifest.policies]
        rows = self.project([position.activations for position in positions])
        for position, row in zip(positions, rows, strict=True):
            set_scores(position, policies, row)
            position.ClearField("activations")

    def _smooth(self, step: ProbeStep) -> None:
        for policy in self.manifest.policies:
            name, begun = policy.name, policy.name in step.averages
            kept = step.averages[name]
            state = (kept.total, kept.unfilled) if begun else ()
            average = MovingAverage(self.manifest.window, *state)
            smoother = ProbeSmoother(average, policy.probe_baseline)
            for token in step.frame.tokens.tokens:
                # Absent, unknown and non-finite scores pass on as such, for fusion to refuse.
                if name in (scores := token.scores):
                    scores[name] = smoother.add(scores[name], last=token.last)
            kept.total, kept.unfilled = average.total, average.unfilled
