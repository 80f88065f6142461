from sluicegate.v1 import exchange_pb2 as _exchange_pb2
from sluicegate.v1 import frames_pb2 as _frames_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Segment(_message.Message):
    __slots__ = ("parts",)
    PARTS_FIELD_NUMBER: _ClassVar[int]
    parts: _containers.RepeatedCompositeFieldContainer[_frames_pb2.Text]
    def __init__(self, parts: _Optional[_Iterable[_Union[_frames_pb2.Text, _Mapping]]] = ...) -> None: ...

class ReviewRequest(_message.Message):
    __slots__ = ("exchange_id", "tenant", "choice", "bundle_digest", "messages", "segments", "first_checkpoint", "audit", "apart")
    EXCHANGE_ID_FIELD_NUMBER: _ClassVar[int]
    TENANT_FIELD_NUMBER: _ClassVar[int]
    CHOICE_FIELD_NUMBER: _ClassVar[int]
    BUNDLE_DIGEST_FIELD_NUMBER: _ClassVar[int]
    MESSAGES_FIELD_NUMBER: _ClassVar[int]
    SEGMENTS_FIELD_NUMBER: _ClassVar[int]
    FIRST_CHECKPOINT_FIELD_NUMBER: _ClassVar[int]
    AUDIT_FIELD_NUMBER: _ClassVar[int]
    APART_FIELD_NUMBER: _ClassVar[int]
    exchange_id: str
    tenant: str
    choice: int
    bundle_digest: str
    messages: _containers.RepeatedCompositeFieldContainer[_exchange_pb2.Message]
    segments: _containers.RepeatedCompositeFieldContainer[Segment]
    first_checkpoint: int
    audit: bool
    apart: bool
    def __init__(self, exchange_id: _Optional[str] = ..., tenant: _Optional[str] = ..., choice: _Optional[int] = ..., bundle_digest: _Optional[str] = ..., messages: _Optional[_Iterable[_Union[_exchange_pb2.Message, _Mapping]]] = ..., segments: _Optional[_Iterable[_Union[Segment, _Mapping]]] = ..., first_checkpoint: _Optional[int] = ..., audit: _Optional[bool] = ..., apart: _Optional[bool] = ...) -> None: ...

class Review(_message.Message):
    __slots__ = ("scores", "tokens")
    class ScoresEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    SCORES_FIELD_NUMBER: _ClassVar[int]
    TOKENS_FIELD_NUMBER: _ClassVar[int]
    scores: _containers.ScalarMap[str, float]
    tokens: int
    def __init__(self, scores: _Optional[_Mapping[str, float]] = ..., tokens: _Optional[int] = ...) -> None: ...

class ReviewResponse(_message.Message):
    __slots__ = ("bundle_digest", "reviews")
    BUNDLE_DIGEST_FIELD_NUMBER: _ClassVar[int]
    REVIEWS_FIELD_NUMBER: _ClassVar[int]
    bundle_digest: str
    reviews: _containers.RepeatedCompositeFieldContainer[Review]
    def __init__(self, bundle_digest: _Optional[str] = ..., reviews: _Optional[_Iterable[_Union[Review, _Mapping]]] = ...) -> None: ...
