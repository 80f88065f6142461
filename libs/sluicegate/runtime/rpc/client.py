"""A stage in another process, called as if it were in this one."""

import hashlib
import random
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Generic

import grpc
from cachetools import TTLCache

from sluicegate.errors import RefusedError, SluicegateError, StageError, UnavailableError
from sluicegate.runtime import tracing
from sluicegate.runtime.failures import to_error
from sluicegate.runtime.rpc.methods import CLASSIFY, FAILURE_KEY, Method, Request, Response
from sluicegate.runtime.rpc.reading import read_all
from sluicegate.runtime.rpc.replicas import Replica, Replicas
from sluicegate.runtime.stages import UNKNOWN_CALL
from sluicegate.v1.exchange_pb2 import Exchange
from sluicegate.v1.review_pb2 import ReviewRequest, ReviewResponse
from sluicegate.v1.services_pb2 import Failure

_REMEMBERED_EXCHANGES, _REMEMBERED_SECONDS = 16_384, 60


@dataclass(frozen=True)
class Stream(Generic[Request, Response]):
    """Tries another replica only before the first response, and never for fusion, which may have
    admitted the exchange and would then give one id two decisions.

    The inquiries about one call go to one replica, from whichever gateway they come.
    """

    method: Method[Request, Response]
    replicas: Replicas
    timeout: float

    async def __call__(self, request: Request) -> AsyncGenerator[Response]:
        method = self.method
        failure: SluicegateError = _unreachable(method)
        begun, order = False, _least_busy
        if isinstance(request, Exchange) and request.inquiry.call_id and method.service == "fusion":
            order = partial(_home_first, request.inquiry.call_id)
        for replica in self.replicas.ranked(order):
            call = replica.channel.unary_stream(
                _path(method), method.request.SerializeToString, method.response.FromString
            )(request, timeout=self.timeout, metadata=tuple(tracing.headers().items()))
            try:
                with _calling(method, replica):
                    async for response in read_all(aiter(call)):
                        begun = True
                        yield response
                return
            except UnavailableError as error:
                if begun or method.service == "fusion":
                    raise
                failure = error
            except RefusedError as error:
                if error.code != UNKNOWN_CALL:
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
        self._homes: TTLCache[tuple[str, str], str] = TTLCache(
            _REMEMBERED_EXCHANGES, _REMEMBERED_SECONDS
        )

    async def __call__(self, request: ReviewRequest) -> ReviewResponse:
        key, failure = (request.tenant, request.exchange_id), _unreachable(CLASSIFY)
        home = self._homes.pop(key, None)
        for replica in self._replicas.ranked(lambda r: (r.address != home, _least_busy(r))):
            self._homes[key] = replica.address
            try:
                return await _call(CLASSIFY, replica, request, self._timeout)
            except UnavailableError as error:
                failure = error
        raise failure


@dataclass(frozen=True)
class Unary(Generic[Request, Response]):
    method: Method[Request, Response]
    replicas: Replicas
    timeout: float

    async def __call__(self, request: Request) -> Response:
        for replica in self.replicas.ranked(_least_busy):
            return await _call(self.method, replica, request, self.timeout)
        raise _unreachable(self.method)


async def _call(
    method: Method[Request, Response], replica: Replica, request: Request, seconds: float
) -> Response:
    call = replica.channel.unary_unary(
        _path(method), method.request.SerializeToString, method.response.FromString
    )
    with _calling(method, replica):
        metadata = tuple(tracing.headers().items())
        response: Response = await call(request, timeout=seconds, metadata=metadata)
        return response


def _home_first(key: str, replica: Replica) -> tuple[int, float]:
    return int.from_bytes(hashlib.sha256(f"{key} {replica.address}".encode()).digest()), 0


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
