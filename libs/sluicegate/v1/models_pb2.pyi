from sluicegate.v1 import frames_pb2 as _frames_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ProbeStep(_message.Message):
    __slots__ = ("frame", "averages")
    class AveragesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Average
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Average, _Mapping]] = ...) -> None: ...
    FRAME_FIELD_NUMBER: _ClassVar[int]
    AVERAGES_FIELD_NUMBER: _ClassVar[int]
    frame: _frames_pb2.Frame
    averages: _containers.MessageMap[str, Average]
    def __init__(self, frame: _Optional[_Union[_frames_pb2.Frame, _Mapping]] = ..., averages: _Optional[_Mapping[str, Average]] = ...) -> None: ...

class Average(_message.Message):
    __slots__ = ("total", "unfilled")
    TOTAL_FIELD_NUMBER: _ClassVar[int]
    UNFILLED_FIELD_NUMBER: _ClassVar[int]
    total: float
    unfilled: float
    def __init__(self, total: _Optional[float] = ..., unfilled: _Optional[float] = ...) -> None: ...

class FuseRequest(_message.Message):
    __slots__ = ("bundle_digest", "probe", "classifier", "strategy")
    BUNDLE_DIGEST_FIELD_NUMBER: _ClassVar[int]
    PROBE_FIELD_NUMBER: _ClassVar[int]
    CLASSIFIER_FIELD_NUMBER: _ClassVar[int]
    STRATEGY_FIELD_NUMBER: _ClassVar[int]
    bundle_digest: str
    probe: _containers.RepeatedScalarFieldContainer[float]
    classifier: _containers.RepeatedScalarFieldContainer[float]
    strategy: str
    def __init__(self, bundle_digest: _Optional[str] = ..., probe: _Optional[_Iterable[float]] = ..., classifier: _Optional[_Iterable[float]] = ..., strategy: _Optional[str] = ...) -> None: ...

class FuseResponse(_message.Message):
    __slots__ = ("fused",)
    FUSED_FIELD_NUMBER: _ClassVar[int]
    fused: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, fused: _Optional[_Iterable[float]] = ...) -> None: ...
