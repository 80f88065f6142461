"""What an exchange is judged by: a bundle's rules, and whether verdicts are acted on."""

import hashlib
import math
from dataclasses import dataclass, replace
from functools import cached_property

from sluicegate.bundle.manifest import Budgets
from sluicegate.cascade.rules import Rules
from sluicegate.choices import Mode


@dataclass(frozen=True)
class GuardPolicy:
    model: str
    bundle_digest: str
    rules: Rules
    mode: Mode
    name: str = ""
    """Of the resource that it comes from, in a cluster."""
    forced: bool = False
    budgets: Budgets | None = None
    basis: Rules | None = None
    """The rules that its revision names, where they are not its own."""

    @cached_property
    def revision(self) -> str:
        return hashlib.sha256(
            repr((self.bundle_digest, self.basis or self.rules)).encode()
        ).hexdigest()[:12]

    def escalating_all(self) -> "GuardPolicy":
        """The same policy without its screen."""
        request, response = (
            {name: replace(rule, escalate=-math.inf) for name, rule in check.items()}
            for check in (self.rules.request, self.rules.response)
        )
        rules = replace(self.rules, request=request, response=response)
        return replace(self, rules=rules, basis=self.rules)
