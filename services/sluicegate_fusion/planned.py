"""The judge that the plan gives each tenant."""

from dataclasses import dataclass, replace
from typing import Generic, TypeVar, cast

from sluicegate.bundle.store import Bundle
from sluicegate.choices import Mode, Strategy
from sluicegate.runtime import metrics
from sluicegate.runtime.plan import Assignment
from sluicegate.runtime.shelf import Shelf
from sluicegate.runtime.stages import FusionModel
from sluicegate.v1.exchange_pb2 import Exchange
from sluicegate.v1.models_pb2 import FuseRequest, FuseResponse
from sluicegate_fusion.admission import ClassifierContext
from sluicegate_fusion.hearing import Stages
from sluicegate_fusion.judge import Judge
from sluicegate_fusion.model import fuse
from sluicegate_fusion.policy import GuardPolicy


@dataclass(frozen=True)
class Loaded:
    """What fusion needs of one bundle. There is no classifier where the mode is `off`."""

    bundle: Bundle
    context: ClassifierContext | None


Item = TypeVar("Item", bound=Loaded)


def fusing(shelf: Shelf[Item]) -> FusionModel:
    async def in_process(request: FuseRequest) -> FuseResponse:
        bundle = shelf[request.bundle_digest].bundle
        return await fuse(bundle.manifest.rules(cast(Strategy, request.strategy), {}, {}), request)

    return in_process


@dataclass(frozen=True)
class PlannedJudges(Generic[Item]):
    shelf: Shelf[Item]
    stages: Stages

    def __call__(self, exchange: Exchange) -> Judge:
        assignment = self.shelf.plan.assignment(exchange.tenant)
        setup, trial = assignment.effective, assignment.trial
        judge = self._judge(assignment, setup.digest, setup.strategy, setup.mode)
        manifest = self.shelf[setup.digest].bundle.manifest
        if exchange.inquiry.alone and (own := manifest.moderation):
            rules = manifest.rules("two-stage", own.request, own.response)
            return replace(judge, policy=replace(judge.policy, rules=rules, budgets=own.budgets))
        if trial is None or trial.digest not in self.shelf:
            return judge
        return replace(judge, trial=self._judge(assignment, trial.digest, trial.strategy, "shadow"))

    def as_pinned(self, exchange: Exchange) -> Judge:
        """On the event lane an earlier stage has pinned it, perhaps under an earlier plan."""
        assignment = self.shelf.plan.assignment(exchange.tenant)
        mode: Mode = "enforce" if assignment.effective.mode == "enforce" else "shadow"
        strategy = cast(Strategy, exchange.strategy or "probe-cascade")
        return self._judge(assignment, exchange.bundle_digest, strategy, mode)

    def export_metrics(self) -> None:
        def budget(kind: str) -> float:
            setup = self.shelf.plan.assignment("").effective
            if setup.digest not in self.shelf:
                return float("nan")
            budgets = self.shelf[setup.digest].bundle.calibration(setup.strategy).budgets
            return float(getattr(budgets, kind))

        metrics.BUDGET.labels("escalation").set_function(lambda: budget("escalation"))
        metrics.BUDGET.labels("refusal").set_function(lambda: budget("refusal"))
        metrics.FORCED.set_function(
            lambda: sum(each.forced for each in self.shelf.plan.assignments.values())
        )

    def _judge(self, assignment: Assignment, digest: str, strategy: Strategy, mode: Mode) -> Judge:
        loaded = self.shelf[digest]
        rules = loaded.bundle.rules(strategy, assignment.effective.lookahead)
        model = loaded.bundle.manifest.generator.name
        name, budgets = assignment.name, loaded.bundle.calibration(strategy).budgets
        policy = GuardPolicy(model, digest, rules, mode, name, assignment.forced, budgets)
        room = loaded.context.room if loaded.context and mode != "off" else None
        return Judge(policy, self.stages, room)
