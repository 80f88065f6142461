"""A model on Triton, called as if it were in this process."""

import asyncio
import math
import time
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import contextmanager
from typing import Any, Generic

import grpc
import numpy as np
from google.protobuf import json_format
from opentelemetry import trace
from tritonclient.grpc import InferInput
from tritonclient.grpc.aio import InferenceServerClient
from tritonclient.utils import InferenceServerException

from sluicegate.errors import StageError, UnavailableError
from sluicegate.runtime import tracing
from sluicegate.runtime.failures import to_error
from sluicegate.runtime.rpc.methods import Request, Response, options
from sluicegate.runtime.rpc.reading import is_end, read_all
from sluicegate.runtime.settings import Settings
from sluicegate.runtime.triton.models import INPUT, OUTPUT, Model
from sluicegate.v1.models_pb2 import ProbeStep
from sluicegate.v1.services_pb2 import Failure

_READY_SECONDS = 1


class TritonModel(Generic[Request, Response]):
    def __init__(self, model: Model[Request, Response], settings: Settings) -> None:
        self._model = model
        self._settings = settings
        self._client = InferenceServerClient(
            settings.triton_address, channel_args=options(settings)
        )
        self._ready, self._asked = False, -math.inf

    async def aclose(self) -> None:
        await self._client.close()

    async def ready(self) -> bool:
        if time.monotonic() - self._asked > _READY_SECONDS:
            try:
                self._ready = await self._client.is_model_ready(self._model.name, client_timeout=5)
            except InferenceServerException:
                self._ready = False
            self._asked = time.monotonic()
        return self._ready

    async def call(self, request: Request) -> Response:
        answer = self._client.infer(
            self._model.name,
            _inputs(request),
            client_timeout=self._settings.stage_timeout,
            headers=_headers(request),
        )
        with self._calling():
            # A hang-up often falls within the probe's call, and grpcio leaks a cancelled one.
            result = await asyncio.shield(answer)
        return self._parse(result)

    async def stream(self, request: Request) -> AsyncGenerator[Response]:
        """A gRPC stream of its own, since cancelling one ends every request on it."""

        async def requests() -> AsyncIterator[dict[str, object]]:
            yield {"model_name": self._model.name, "inputs": _inputs(request)}

        async def responses() -> AsyncIterator[Response]:
            async for result, error in call:
                if error:
                    raise error
                yield self._parse(result)

        response = None
        call = self._client.stream_infer(
            requests(), self._settings.answer_timeout, _headers(request)
        )
        try:
            with self._calling():
                async for response in read_all(responses()):
                    yield response
        finally:
            call.cancel()
        if not is_end(response):
            raise UnavailableError("Triton ended the stream without its end frame.")

    def _parse(self, result: Any) -> Response:
        return self._model.response.FromString(result.as_numpy(OUTPUT).item())

    @contextmanager
    def _calling(self) -> Iterator[None]:
        try:
            yield
        except grpc.aio.AioRpcError as error:
            raise self._lost(error.code().name) from None
        except InferenceServerException as error:
            try:
                failure = json_format.Parse(error.message(), Failure())
            except json_format.ParseError:
                raise self._lost(str(error)) from None
            raise to_error(failure) from None

    def _lost(self, cause: str) -> StageError:
        kind = StageError if "DEADLINE_EXCEEDED" in cause else UnavailableError
        return kind(f"The call to Triton's {self._model.name} model ended with {cause}")


def _inputs(request: Request) -> list[InferInput]:
    body = np.array([[request.SerializeToString()]], dtype=object)
    return [InferInput(INPUT, [1, 1], "BYTES").set_data_from_numpy(body)]


def _headers(request: Request) -> dict[str, str]:
    """Triton traces every call that has a parent, and the probe calls it for every frame."""
    per_frame = isinstance(request, ProbeStep) and not request.frame.HasField("start")
    sampled = trace.get_current_span().get_span_context().trace_flags.sampled
    return tracing.headers() if sampled and not per_frame else {}
