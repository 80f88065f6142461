"""How many exchanges may be under way, in all and for each tenant."""

import uuid
from collections import Counter
from collections.abc import Callable, Mapping

from sluicegate.chat import DEFAULT_TENANT, MAX_ID_CHARACTERS, ids_fit
from sluicegate.errors import OverloadedError, RefusedError
from sluicegate.runtime import metrics
from sluicegate.v1.exchange_pb2 import Exchange


class Seats:
    def __init__(self, total: int, per_tenant: int, own: Mapping[str, int] | None = None) -> None:
        """`own` holds the limits that differ. Without one the default tenant may take every seat,
        since it is alone where none are named."""
        self._own = {DEFAULT_TENANT: total, **(own or {})}
        self._total = total
        self._per_tenant = per_tenant
        self._ids: set[tuple[str, int]] = set()
        self._taken: Counter[str] = Counter()

    def take(self, exchange: Exchange) -> Callable[[], None]:
        """Returns the function that frees the seat."""
        exchange.id = exchange.id or uuid.uuid4().hex
        name = exchange.id, exchange.choice
        tenant = exchange.tenant = exchange.tenant or DEFAULT_TENANT
        if not ids_fit(exchange):
            raise RefusedError(f"An id is over {MAX_ID_CHARACTERS} characters.", "invalid_value")
        if name in self._ids:
            raise RefusedError("An exchange with this id is under way.", "invalid_value", "id")
        if len(self._ids) >= self._total:
            raise _overloaded(f"All {self._total} streams")
        if self._taken[tenant] >= (limit := self._own.get(tenant, self._per_tenant)):
            raise _overloaded(f"All {limit} of this tenant's streams")
        self._ids.add(name)
        self._taken[tenant] += 1
        metrics.STREAMS.inc()

        def free() -> None:
            self._ids.remove(name)
            self._taken -= Counter([tenant])
            metrics.STREAMS.dec()

        return free


def _overloaded(streams: str) -> OverloadedError:
    metrics.OVERLOADS.inc()
    return OverloadedError(f"{streams} are in use. Try again shortly.")
