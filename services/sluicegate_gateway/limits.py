"""Each tenant's requests a minute, on this replica."""

import time

from sluicegate.errors import WaitError
from sluicegate.runtime import metrics
from sluicegate.runtime.config import Config


class Rates:
    """A minute's worth may come at once."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._paid_until: dict[str, float] = {}

    def spend(self, tenant: str) -> None:
        if (limit := self._config.tenant(tenant).requests_per_minute) is None:
            return
        now, each = time.monotonic(), 60 / limit
        paid = max(self._paid_until.get(tenant, now), now)
        if (wait := (paid - now) + each - 60) > 1e-6:
            metrics.OVERLOADS.inc()
            raise WaitError(
                f"This tenant has {limit} requests a minute.", "rate_limit_exceeded", wait
            )
        self._paid_until[tenant] = paid + each
