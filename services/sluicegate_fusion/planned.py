"""The judge that the plan gives each tenant."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import cast

from sluicegate.bundle.store import Bundle
from sluicegate.choices import Mode, Strategy
from sluicegate.runtime import metrics
from sluicegate.runtime.plan import Assignment
from sluicegate.runtime.shelf import Shelf
from sluicegate.v1.exchange_pb2 import Exchange
from sluicegate_fusion.hearing import Stages
from sluicegate_fusion.judge import Judge
from sluicegate_fusion.policy import GuardPolicy


@dataclass(frozen=True)
class Loaded:
    """What fusion needs of one bundle."""

    bundle: Bundle
    room: Callable[[Exchange], int] | None


@dataclass(frozen=True)
class PlannedJudges:
    shelf: Shelf[Loaded]
    stages: Stages

    def __call__(self, tenant: str) -> Judge:
        assignment = self.shelf.plan.assignment(tenant)
        setup, trial = assignment.effective, assignment.trial
        judge = self._judge(assignment, setup.digest, setup.strategy, setup.mode)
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
        policy = GuardPolicy(model, digest, rules, mode, assignment.name, assignment.forced)
        return Judge(policy, self.stages, None if mode == "off" else loaded.room)
