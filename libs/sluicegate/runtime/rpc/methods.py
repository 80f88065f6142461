"""The calls of `services.proto`, and what both ends of one agree on."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from google.protobuf.message import Message

from sluicegate.choices import Service
from sluicegate.runtime.settings import Settings
from sluicegate.v1 import services_pb2
from sluicegate.v1.capture_pb2 import Capture, Kept
from sluicegate.v1.exchange_pb2 import Exchange
from sluicegate.v1.frames_pb2 import Frame, Release
from sluicegate.v1.review_pb2 import ReviewRequest, ReviewResponse

Request = TypeVar("Request", bound=Message)
Response = TypeVar("Response", bound=Message)

FAILURE_KEY = "sluicegate-failure-bin"
_MESSAGE_BYTES = 32 * 2**20


@dataclass(frozen=True)
class Method(Generic[Request, Response]):
    service: Service
    callers: tuple[Service, ...]
    request: type[Request]
    response: type[Response]

    @property
    def service_name(self) -> str:
        return f"sluicegate.v1.{self.service.title()}Service"

    @property
    def name(self) -> str:
        services = services_pb2.DESCRIPTOR.services_by_name
        return str(services[f"{self.service.title()}Service"].methods[0].name)


GENERATE = Method("generation", ("probe",), Exchange, Frame)
SCREEN = Method("probe", ("fusion",), Exchange, Frame)
CLASSIFY = Method("review", ("fusion",), ReviewRequest, ReviewResponse)
ANSWER = Method("fusion", ("gateway", "console"), Exchange, Release)
KEEP = Method("console", ("fusion",), Capture, Kept)


def options(settings: Settings) -> list[tuple[str, int | str]]:
    """For channels and servers. A peer that stops answering pings fails its calls."""
    keepalive = int(1000 * settings.keepalive)
    return [
        ("grpc.keepalive_time_ms", keepalive),
        ("grpc.keepalive_timeout_ms", keepalive),
        ("grpc.http2.ping_timeout_ms", keepalive),
        ("grpc.http2.max_pings_without_data", 0),
        ("grpc.http2.min_ping_interval_without_data_ms", 500),
        ("grpc.initial_reconnect_backoff_ms", 100),
        ("grpc.max_reconnect_backoff_ms", 500),
        ("grpc.max_receive_message_length", max(_MESSAGE_BYTES, 4 * settings.max_body_bytes)),
        ("grpc.enable_http_proxy", 0),
        ("grpc.use_local_subchannel_pool", 1),
        # With port reuse, a second server on a busy port would silently take some of its calls.
        ("grpc.so_reuseport", 0),
    ]
