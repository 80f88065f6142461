"""A finished exchange as it is submitted to the event lane: one JSON object in a record."""

from sluicegate.chat import DEFAULT_TENANT, Id
from sluicegate.exchange_file import FinishedExchange
from sluicegate.v1.exchange_pb2 import Exchange

MAX_SUBMISSION_BYTES = 2**20


class Submission(FinishedExchange):
    id: Id | None = None
    tenant: Id | None = None
    account: Id | None = None
    request_id: Id | None = None

    def to_exchange(self) -> Exchange:
        exchange = super().to_exchange()
        exchange.MergeFrom(
            Exchange(
                tenant=self.tenant or DEFAULT_TENANT,
                account=self.account,
                request_id=self.request_id,
            )
        )
        return exchange
