"""The plan: which bundles every service loads, and what judges each tenant.

The operator writes it and the services follow it. It is also all that the operator remembers.
"""

from pydantic import BaseModel, ConfigDict

from sluicegate.bundle.store import Bundle, open_bundle
from sluicegate.choices import Mode, Strategy
from sluicegate.errors import BundleError, SluicegateError
from sluicegate.runtime.config import Tenant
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
        opened = {settings.bundle: base}
        setups = {EVERYONE: _setup(settings, Tenant(), opened)}
        for name, tenant in settings.file.tenants.items():
            if tenant.has_policy and settings.plan:
                raise SluicegateError(
                    f"Under the operator, a GuardPolicy sets the bundle, strategy, mode and "
                    f"lookahead of the tenant {name}. Take them out of {settings.config}."
                )
            if tenant.has_policy:
                setups[name] = _setup(settings, tenant, opened)
        return cls(
            generator=base.manifest.generator.weights_digest,
            assignments={name: Assignment(current=setup) for name, setup in setups.items()},
            bundles={setup.digest: setup.location for setup in setups.values()},
        )

    def assignment(self, tenant: str) -> Assignment:
        return self.assignments.get(tenant) or self.assignments[EVERYONE]

    @property
    def live(self) -> set[str]:
        return {assignment.effective.digest for assignment in self.assignments.values()}


def _setup(settings: Settings, tenant: Tenant, opened: dict[str, Bundle]) -> Setup:
    base, source = opened[settings.bundle], tenant.bundle or settings.bundle
    if isinstance(source, dict):
        names = settings.models or ("*" if settings.upstream else base.manifest.generator.name,)
        source = next((source[name] for name in names if name in source), settings.bundle)
    bundle = opened[source] = opened.get(source) or open_bundle(source)
    strategy = tenant.strategy or settings.strategy
    if settings.upstream and strategy == "probe-cascade":
        raise SluicegateError(
            "probe-cascade reads activations, which an upstream does not give. "
            "Use two-stage, exchange or input-output."
        )
    if bundle.calibration(strategy).dtype != base.calibration(settings.strategy).dtype:
        raise BundleError(f"{source} and {settings.bundle} are calibrated in different dtypes.")
    return Setup(
        source=source,
        location=source,
        digest=bundle.digest,
        strategy=strategy,
        mode=tenant.mode or settings.mode,
        lookahead=settings.lookahead if tenant.lookahead is None else tenant.lookahead,
    )


class Report(_Part):
    """What one pod tells the operator."""

    loaded: frozenset[str] = frozenset()
    failures: dict[str, str] = {}
    in_use: frozenset[str] = frozenset()
    assigned: dict[str, Assignment] = {}
    """The assignments that it follows."""
