"""Other gateways' questions about finished text."""

from cachetools import TTLCache

from sluicegate.errors import RefusedError
from sluicegate.runtime.config import Config
from sluicegate.runtime.stages import UNKNOWN_CALL
from sluicegate.v1.decision_pb2 import MODE_ENFORCE, Decision
from sluicegate.v1.exchange_pb2 import Exchange
from sluicegate.v1.frames_pb2 import Ruling

_SECONDS = 3600
_TENANT_BYTES = 64 * 2**20
_LEAST_BYTES = 1024


class Inquiries:
    """Remembers each call's request until its answer comes. It is in memory only."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._requests: dict[str, TTLCache[str, bytes]] = {}

    def recall(self, exchange: Exchange) -> None:
        if exchange.inquiry.unreadable:
            raise RefusedError(
                "The guard judges text only, and no images.", "invalid_value", "images"
            )
        if exchange.messages or not exchange.inquiry.call_id:
            return
        known = self._requests.get(exchange.tenant)
        if known is None or (request := known.get(exchange.inquiry.call_id)) is None:
            raise RefusedError(
                "This answer's request is unknown, so the two cannot be judged together. "
                "Check requests too (pre_call), and send the call again.",
                UNKNOWN_CALL,
            )
        exchange.MergeFromString(request)

    def remember(self, exchange: Exchange) -> None:
        if not exchange.inquiry.call_id:
            return
        # Asking for a cache's length drops what has expired in it.
        self._requests = {tenant: own for tenant, own in self._requests.items() if len(own)}
        known = self._requests.setdefault(
            exchange.tenant, TTLCache(_TENANT_BYTES, _SECONDS, getsizeof=_size)
        )
        request = Exchange(messages=exchange.messages, tools=exchange.tools)
        known[exchange.inquiry.call_id] = request.SerializeToString()

    def ruling(self, decision: Decision) -> Ruling:
        margins = {
            name: max(value for _, value in scores.ListFields())
            for name, scores in decision.scores.items()
        }
        return Ruling(
            policy=decision.policy,
            enforced=decision.mode == MODE_ENFORCE,
            blocks={name: margin >= 0 for name, margin in margins.items()},
            margins=margins if self._config.tenant(decision.tenant).scores else None,
        )


def _size(request: bytes) -> int:
    return min(max(len(request), _LEAST_BYTES), _TENANT_BYTES)
