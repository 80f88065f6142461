"""The plan: which bundles every service loads, and what judges each tenant.

The operator writes it and the services follow it. It is also all that the operator remembers.
"""

from pydantic import BaseModel, ConfigDict

from sluicegate.bundle.store import Bundle
from sluicegate.choices import Mode, Strategy
from sluicegate.runtime.settings import Settings

KEY = "plan.json"
"""In the ConfigMap."""
EVERYONE = ""
"""The assignment of each tenant that has none of its own."""


class _Part(BaseModel):
    """Unknown fields are ignored, since an upgrade runs two versions side by side."""

    model_config = ConfigDict(frozen=True)


class Setup(_Part):
    source: str
    """The bundle as its policy names it."""
    location: str
    """The same, with a repository's commit, so that every pod opens the same files."""
    digest: str
    strategy: Strategy
    mode: Mode
    lookahead: int


class Assignment(_Part):
    name: str = ""
    """Of its GuardPolicy."""
    current: Setup
    previous: Setup | None = None
    trial: Setup | None = None
    coming: tuple[Setup, ...] = ()
    """Loading, and not in use yet."""
    forced_mode: Mode | None = None
    forced_previous: bool = False

    @property
    def forced(self) -> bool:
        return self.forced_mode is not None or self.forced_previous

    @property
    def effective(self) -> Setup:
        """Going back to the previous bundle does not bring back the mode that it ran in."""
        setup = (self.previous if self.forced_previous else None) or self.current
        return setup.model_copy(update={"mode": self.forced_mode or self.current.mode})

    @property
    def setups(self) -> list[Setup]:
        return [*filter(None, (self.current, self.previous, self.trial)), *self.coming]


class Plan(_Part):
    generator: str
    """The digest of its weights."""
    assignments: dict[str, Assignment]
    """By tenant."""
    bundles: dict[str, str]
    """Each one's location, by its digest. It keeps any that an open stream still uses."""

    @classmethod
    def of(cls, settings: Settings, base: Bundle) -> "Plan":
        """What holds where there is no operator, and until it has written another."""
        setup = Setup(
            source=settings.bundle,
            location=settings.bundle,
            digest=base.digest,
            strategy=settings.strategy,
            mode=settings.mode,
            lookahead=settings.lookahead,
        )
        return cls(
            generator=base.manifest.generator.weights_digest,
            assignments={EVERYONE: Assignment(current=setup)},
            bundles={base.digest: settings.bundle},
        )

    def assignment(self, tenant: str) -> Assignment:
        return self.assignments.get(tenant) or self.assignments[EVERYONE]

    @property
    def live(self) -> set[str]:
        return {assignment.effective.digest for assignment in self.assignments.values()}


class Report(_Part):
    """What one pod tells the operator."""

    loaded: frozenset[str] = frozenset()
    failures: dict[str, str] = {}
    in_use: frozenset[str] = frozenset()
    assigned: dict[str, Assignment] = {}
    """The assignments that it follows."""
