"""The side of a model that runs inside Triton's Python backend, which alone has its module."""

import asyncio
import json
import threading
from abc import ABC, abstractmethod
from collections.abc import Coroutine, Sequence
from contextlib import AsyncExitStack, aclosing
from typing import Any, Generic, TypeVar

import numpy as np
import triton_python_backend_utils as backend
from google.protobuf.json_format import MessageToJson

from sluicegate.bundle.store import Bundle, open_bundle
from sluicegate.errors import ModelError
from sluicegate.runtime import logs
from sluicegate.runtime.failures import explain, to_failure
from sluicegate.runtime.lifecycle import settle
from sluicegate.runtime.rpc.methods import Request, Response
from sluicegate.runtime.settings import Settings
from sluicegate.runtime.shelf import Shelf
from sluicegate.runtime.stages import FrameStage
from sluicegate.runtime.triton.models import GENERATION, INPUT, OUTPUT, SETTINGS, Model
from sluicegate.v1.exchange_pb2 import Exchange
from sluicegate.v1.frames_pb2 import Frame

Result = TypeVar("Result")
Stage = TypeVar("Stage")

_CANCEL_POLL_SECONDS = 0.25


class _Host(ABC, Generic[Request, Response, Stage]):
    """Triton calls `initialize`, `execute` and `finalize`. The stage runs on a loop of its own."""

    model: Model[Request, Response]

    async def prepare(self, base: Bundle) -> None:
        """Loads what all bundles share."""

    @abstractmethod
    async def load(self, bundle: Bundle) -> Stage:
        """Loads one bundle's part, and raises unless that gives a known answer."""

    def initialize(self, arguments: dict[str, str]) -> None:
        stored = json.loads(arguments["model_config"])["parameters"][SETTINGS]["string_value"]
        self.settings = Settings(**json.loads(stored))
        logs.configure(f"triton-{self.model.name}", self.settings.log_level)
        _require_numpy_1()
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self._resources = AsyncExitStack()
        self._wait(self._start())
        settle()

    async def _start(self) -> None:
        base = open_bundle(self.settings.bundle)
        self.dtype = base.calibration(self.settings.strategy).dtype
        await self.prepare(base)
        self.shelf = Shelf(self.model.name, self.settings, base, self.load)
        await self._resources.enter_async_context(self.shelf.following())

    def finalize(self) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)

    def _wait(self, work: Coroutine[Any, Any, Result]) -> Result:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def _parse(self, request: Any) -> Request:
        (body,) = backend.get_input_tensor_by_name(request, INPUT).as_numpy().flat
        return self.model.request.FromString(body)

    def _respond(self, result: Response | Exception) -> Any:
        if isinstance(result, Exception):
            failure = to_failure(explain(self.model.name.title(), result))
            return backend.InferenceResponse(error=backend.TritonError(MessageToJson(failure)))
        return backend.InferenceResponse([_tensor(result.SerializeToString())])


class BatchHost(_Host[Request, Response, Stage]):
    @abstractmethod
    async def answer(self, requests: Sequence[Request]) -> Sequence[Response]: ...

    def execute(self, requests: Sequence[Any]) -> list[Any]:
        try:
            return list(map(self._respond, self._wait(self.answer([*map(self._parse, requests)]))))
        except Exception as error:
            if len(requests) == 1:
                return [self._respond(error)]
        # One bad request must not fail those that shared its batch.
        return [response for request in requests for response in self.execute([request])]


class StreamHost(_Host[Exchange, Frame, FrameStage]):
    model = GENERATION

    def execute(self, requests: Sequence[Any]) -> None:
        for request in requests:
            sender = request.get_response_sender()
            try:
                work = self._stream(self._parse(request), sender)
            except Exception as error:
                sender.send(self._respond(error), backend.TRITONSERVER_RESPONSE_COMPLETE_FINAL)
            else:
                asyncio.run_coroutine_threadsafe(work, self._loop)

    async def _stream(self, exchange: Exchange, sender: Any) -> None:
        """Triton never interrupts a model, and frees a request only after its final flag."""
        relay = asyncio.create_task(self._relay(exchange, sender))
        while not relay.done():
            await asyncio.wait([relay], timeout=_CANCEL_POLL_SECONDS)
            if not relay.done() and sender.is_cancelled():
                relay.cancel()
        error = None if relay.cancelled() else relay.exception()
        last = self._respond(error) if isinstance(error, Exception) else None
        sender.send(last, backend.TRITONSERVER_RESPONSE_COMPLETE_FINAL)

    async def _relay(self, exchange: Exchange, sender: Any) -> None:
        async with aclosing(self.shelf[exchange.bundle_digest](exchange)) as frames:
            async for frame in frames:
                sender.send(self._respond(frame))


def _tensor(body: bytes) -> Any:
    return backend.Tensor(OUTPUT, np.array([[body]], dtype=object))


def _require_numpy_1() -> None:
    """Under NumPy 2 the backend garbles the arrays that it makes for a request. A model's own
    known answer cannot show that, since the backend hands an array that it was given straight back.
    """
    if not np.__version__.startswith("1."):
        raise ModelError(f"Triton garbles tensors under NumPy {np.__version__}. Give it NumPy 1.")
