"""The GuardPolicy resource. The chart's CRD is its schema, which the API server enforces."""

from typing import Any

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from sluicegate.choices import Mode, Strategy

RESOURCE: dict[str, Any] = {"group": "sluicegate.dev", "version": "v1", "plural": "guardpolicies"}


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, alias_generator=to_camel, validate_by_name=True)


class Budgets(_Part):
    escalation: float = 1
    refusal: float = 1


class Spec(_Part):
    bundle: str
    trial_bundle: str | None = None
    model: str | None = None
    tenant: str = ""
    strategy: Strategy = "probe-cascade"
    mode: Mode = "enforce"
    lookahead: int = 0
    budgets: Budgets = Budgets()


class Override(_Part):
    """It lives in the status, which no tool that syncs a spec writes."""

    mode: Mode | None = None
    previous: bool = False
    reason: str = ""

    @property
    def summary(self) -> str | None:
        forced = [f"mode {self.mode}"] * bool(self.mode) + ["previous bundle"] * self.previous
        return ", ".join(forced) or None


class Condition(_Part):
    type: str
    status: str
    reason: str
    message: str = ""
    observed_generation: int = 0
    last_transition_time: str = ""


class Status(_Part):
    override: Override = Override()
    live: dict[str, str] | None = None
    previous: dict[str, str] | None = None
    trial: dict[str, str] | None = None
    forced: str | None = None
    conditions: list[Condition] = []


class Metadata(_Part):
    name: str
    generation: int = 0
    creation_timestamp: str = ""


class GuardPolicy(_Part):
    metadata: Metadata
    spec: Spec
    status: Status = Status()
