"""What an exchange is judged by: a bundle's rules, and whether verdicts are acted on."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

from sluicegate.cascade.rules import Rules
from sluicegate.choices import Mode


@dataclass(frozen=True)
class GuardPolicy:
    model: str
    bundle_digest: str
    rules: Rules
    mode: Mode

    @cached_property
    def revision(self) -> str:
        return hashlib.sha256(repr((self.bundle_digest, self.rules)).encode()).hexdigest()[:12]
