"""A stage in another process, called as if it were in this one."""

import random
from collections import OrderedDict
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Generic

import grpc

from sluicegate.errors import SluicegateError, StageError, UnavailableError
from sluicegate.runtime import tracing
from sluicegate.runtime.failures import to_error
from sluicegate.runtime.rpc.methods import CLASSIFY, FAILURE_KEY, Method, Request, Response
from sluicegate.runtime.rpc.replicas import Replica, Replicas
from sluicegate.v1.review_pb2 import ReviewRequest, ReviewResponse
from sluicegate.v1.services_pb2 import Failure

_REMEMBERED_EXCHANGES = 16_384


@dataclass(frozen=True)
class Stream(Generic[Request, Response]):
    """Tries another replica only before the first response, and never for fusion, which may have
    admitted the exchange and would then give one id two decisions."""

    method: Method[Request, Response]
    replicas: Replicas
    timeout: float

    async def __call__(self, request: Request) -> AsyncGenerator[Response]:
        method = self.method
        failure, begun = _unreachable(method), False
        for replica in self.replicas.ranked(_least_busy):
            call = replica.channel.unary_stream(
                _path(method), method.request.SerializeToString, method.response.FromString
            )(request, timeout=self.timeout, metadata=tuple(tracing.headers().items()))
            try:
                with _calling(method, replica):
                    async for response in call:
                        begun = True
                        yield response
                return
            except UnavailableError as error:
                if begun or method.service == "fusion":
                    raise
                failure = error
            finally:
                call.cancel()
        raise failure


class Reviews:
    """Keeps an exchange on the replica that has its prefix cached, while that one is ready."""

    def __init__(self, replicas: Replicas, timeout: float) -> None:
        self._replicas = replicas
        self._timeout = timeout
        self._homes: OrderedDict[tuple[str, str], str] = OrderedDict()

    async def __call__(self, request: ReviewRequest) -> ReviewResponse:
        key, failure = (request.tenant, request.exchange_id), _unreachable(CLASSIFY)
        home = self._homes.pop(key, None)
        for replica in self._replicas.ranked(lambda r: (r.address != home, _least_busy(r))):
            self._homes[key] = replica.address
            if len(self._homes) > _REMEMBERED_EXCHANGES:
                self._homes.popitem(last=False)
            call = replica.channel.unary_unary(
                _path(CLASSIFY), ReviewRequest.SerializeToString, ReviewResponse.FromString
            )
            try:
                with _calling(CLASSIFY, replica):
                    metadata = tuple(tracing.headers().items())
                    response: ReviewResponse = await call(
                        request, timeout=self._timeout, metadata=metadata
                    )
                    return response
            except UnavailableError as error:
                failure = error
        raise failure


def _least_busy(replica: Replica) -> tuple[int, float]:
    return replica.calls, random.random()


def _path(method: Method[Request, Response]) -> str:
    return f"/{method.service_name}/{method.name}"


def _unreachable(method: Method[Request, Response]) -> UnavailableError:
    return UnavailableError(f"No replica of {method.service} can be reached.")


@contextmanager
def _calling(method: Method[Request, Response], replica: Replica) -> Iterator[None]:
    replica.calls += 1
    try:
        yield
    except grpc.aio.AioRpcError as error:
        raise _error_of(method.service, error) from None
    finally:
        replica.calls -= 1


def _error_of(stage: str, error: grpc.aio.AioRpcError) -> SluicegateError:
    trailer = (error.trailing_metadata() or grpc.aio.Metadata()).get(FAILURE_KEY)
    if isinstance(trailer, bytes):
        return to_error(Failure.FromString(trailer))
    # A server that is stopping cancels the calls that it had not begun.
    gone = error.code() in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED)
    return (UnavailableError if gone else StageError)(
        f"The call to {stage} ended with {error.code().name}: {error.details()}"
    )
