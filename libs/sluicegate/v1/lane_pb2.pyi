from sluicegate.v1 import exchange_pb2 as _exchange_pb2
from sluicegate.v1 import frames_pb2 as _frames_pb2
from sluicegate.v1 import review_pb2 as _review_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Dossier(_message.Message):
    __slots__ = ("exchange", "frames", "review_request", "review", "error", "fingerprint")
    EXCHANGE_FIELD_NUMBER: _ClassVar[int]
    FRAMES_FIELD_NUMBER: _ClassVar[int]
    REVIEW_REQUEST_FIELD_NUMBER: _ClassVar[int]
    REVIEW_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    FINGERPRINT_FIELD_NUMBER: _ClassVar[int]
    exchange: _exchange_pb2.Exchange
    frames: _containers.RepeatedCompositeFieldContainer[_frames_pb2.Frame]
    review_request: _review_pb2.ReviewRequest
    review: _review_pb2.ReviewResponse
    error: str
    fingerprint: bytes
    def __init__(self, exchange: _Optional[_Union[_exchange_pb2.Exchange, _Mapping]] = ..., frames: _Optional[_Iterable[_Union[_frames_pb2.Frame, _Mapping]]] = ..., review_request: _Optional[_Union[_review_pb2.ReviewRequest, _Mapping]] = ..., review: _Optional[_Union[_review_pb2.ReviewResponse, _Mapping]] = ..., error: _Optional[str] = ..., fingerprint: _Optional[bytes] = ...) -> None: ...
