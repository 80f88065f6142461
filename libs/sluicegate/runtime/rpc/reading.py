"""Reading a gRPC stream without cancelling an operation in flight.

grpcio never frees one that was cancelled (grpc/grpc#43360), so each would leak a little memory.
"""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator

from sluicegate.runtime.rpc.methods import Response
from sluicegate.v1.frames_pb2 import Frame


async def read_all(responses: AsyncIterator[Response]) -> AsyncGenerator[Response]:
    """The caller must cancel the call when it leaves, which ends the last read.

    An end frame waits for the stream's close. Readers leave at that frame, and would cancel the
    server while it sends its status.
    """
    end = None
    while (response := await asyncio.shield(anext(responses, None))) is not None:
        if is_end(response):
            end = response
        else:
            yield response
    if end:
        yield end


def is_end(response: object) -> bool:
    return isinstance(response, Frame) and response.HasField("end")
