"""The models that one gateway serves, and the fusion that guards each."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass

from sluicegate.errors import RefusedError
from sluicegate.runtime.config import Tenant
from sluicegate.runtime.stages import ReleaseStage


@dataclass(frozen=True)
class Catalog:
    main: ReleaseStage
    named: Mapping[str, ReleaseStage]
    upstream_names: Callable[[], Awaitable[Sequence[str]]] | None = None
    """Present where `main` guards an upstream and takes any name, which the upstream checks."""

    async def names(self, tenant: Tenant) -> list[str]:
        listed = await self.upstream_names() if self.upstream_names else ()
        return [name for name in dict.fromkeys([*listed, *self.named]) if _allows(tenant, name)]

    def fusion(self, name: str, tenant: Tenant) -> ReleaseStage:
        if _allows(tenant, name) and (name in self.named or self.upstream_names):
            return self.named.get(name, self.main)
        known = " or ".join(repr(each) for each in self.named if _allows(tenant, each))
        raise RefusedError(
            f"The model {name!r} is not served here. Use {known or 'one from /v1/models'}.",
            "model_not_found",
            "model",
        )


def _allows(tenant: Tenant, name: str) -> bool:
    return tenant.models is None or name in tenant.models
